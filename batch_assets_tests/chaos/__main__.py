import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from random import Random
from uuid import uuid4

import click

from batch_assets_tests.chaos.backfill import BackfillShaker
from batch_assets_tests.chaos.commands import Forked, WithDagster
from batch_assets_tests.chaos.migration import MigrationShaker
from batch_assets_tests.chaos.orders import CHECKS
from batch_assets_tests.chaos.pipelines import SABOTAGES
from batch_assets_tests.chaos.shaking import FAULTS, Shaker, deal
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.forks import ForkServer
from batch_assets_tests.support.pooler import Pooler
from batch_assets_tests.support.servers import MariaDbServer, PostgresServer

SERVERS = {"postgres": PostgresServer, "mariadb": MariaDbServer, "sqlite": None}


@click.command()
@click.option("--faults", "count", default=200, type=click.IntRange(0), show_default=True, help="This many in all.")
@click.option(
    "--backfill-kills", "kills", default=5, type=click.IntRange(0), show_default=True, help="In each backfill."
)
@click.option(
    "--migration-faults", default=60, type=click.IntRange(0), show_default=True, help="Under documents and deltas."
)
@click.option("--seed", default=1, show_default=True, help="Fixes the kinds and order of the faults.")
@click.option("--database", "databases", multiple=True, default=list(SERVERS), type=click.Choice(list(SERVERS)))
@click.option("--only", "chosen", multiple=True, default=FAULTS, type=click.Choice(FAULTS), help="A kind of fault.")
@click.option("--dagster/--no-dagster", default=True, help="Without it the engine's processes are forked: far quicker.")
@click.option("--sabotage", type=click.Choice(list(SABOTAGES)), help="Break this part, to see the check fail.")
def main(count, kills, migration_faults, seed, databases, chosen, dagster, sabotage):
    """Kill processes, lose commits and alter tables while loads write to a table that has no unique key.

    Then kill processes of backfills beside a busy application, directly and through PgBouncer. Then do
    the same as at first to loads of documents with new keys, and to their deltas.
    """
    wrong = count and shake_loads(count, seed, databases, chosen, dagster, sabotage)
    harmed = kills and shake_backfills(kills, seed, databases, dagster, sabotage)
    broken = migration_faults and shake_migrations(migration_faults, seed, databases, chosen, dagster, sabotage)
    sys.exit(1 if wrong or harmed or broken else 0)


def shake_backfills(kills, seed, databases, dagster, sabotage):
    command = WithDagster if dagster else Forked

    def shake(place):
        with ExitStack() as stack:
            folder, kind = stack.enter_context(tempfile.TemporaryDirectory()), SERVERS.get(place, PostgresServer)
            server = kind and stack.enter_context(kind())
            pooler = place == "pooler" and stack.enter_context(Pooler(server))
            forks = None if dagster else stack.enter_context(closing(ForkServer()))

            def new_db():
                db = Db(server.new_database() if server else f"sqlite:///{folder}/{uuid4().hex}.db")
                return pooler.before(db) if pooler else db

            shaker = BackfillShaker(server, partial(command, folder, forks), [], Random(f"{seed} {place}"), sabotage)
            return *shaker.shake_backfills(new_db, command.rows // 3, kills), shaker.score

    places = [*databases, *["pooler"] * ("postgres" in databases)]
    with ThreadPoolExecutor(2) as threads:
        damages, commits, scores = zip(*(map if dagster else threads.map)(shake, places), strict=True)
    print(
        f"backfills: {sum(each.loads for each in scores)} on {', '.join(places)}, with "
        f"{sum(each.faults.total() for each in scores)} kills and {sum(commits):,} commits of the application"
    )
    for name in damages[0]:
        print(f"{name}: {sum(each[name] for each in damages)}")
    return any(each.total() for each in damages)


def shake_each(count, seed, databases, chosen, dagster, sabotage, kind_of_shaker):
    """Gives what was wrong on all databases, and how many commands gave up."""
    began, command = time.monotonic(), WithDagster if dagster else Forked

    def shake(database):
        with ExitStack() as stack:
            folder, kind = stack.enter_context(tempfile.TemporaryDirectory()), SERVERS[database]
            server = kind and stack.enter_context(kind(**kind.unsynced))
            forks = None if dagster else stack.enter_context(closing(ForkServer()))
            random = Random(f"{seed} {database}")
            faults = deal(-(-count // len(databases)), random, database, chosen)
            score = kind_of_shaker(server, partial(command, folder, forks), faults, random, sabotage).shake_loads(
                lambda: Db(server.new_database() if server else f"sqlite:///{folder}/{uuid4().hex}.db"), command.rows
            )
        print(
            f"{database} is done, with {score.faults.total()} faults, at {time.monotonic() - began:.0f} s", flush=True
        )
        return score

    with ThreadPoolExecutor() as threads:  # forked loads mostly wait, and can do that side by side
        scores = list((map if dagster else threads.map)(shake, databases))
    faults, wrong = sum((each.faults for each in scores), Counter()), sum((each.wrong for each in scores), Counter())
    by_kind = ", ".join(f"{kind} {faults[kind]}" for kind in FAULTS if faults[kind])
    print(f"faults: {faults.total()} ({by_kind}), over {sum(each.loads for each in scores)} loads, seed {seed}")
    return wrong, sum(each.given_up for each in scores)


def shake_migrations(count, seed, databases, chosen, *how):
    kinds = [kind for kind in chosen if kind != "alter"] or ["worker"]
    wrong, given_up = shake_each(count, seed, databases, kinds, *how, MigrationShaker)
    for name in CHECKS:
        print(f"{name}: {wrong[name]}")
    print(f"commands that gave up: {given_up}")
    return wrong


def shake_loads(*how):
    wrong, given_up = shake_each(*how, Shaker)
    for name in ("lost", "repeated", "changed"):
        print(f"{name} rows: {wrong[name]}")
    print(f"loads with wrong counts: {wrong['miscounted']}")
    print(f"commands that gave up: {given_up}")
    return wrong


main()
