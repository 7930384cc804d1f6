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

from batch_assets_tests.chaos.commands import Forked, WithDagster
from batch_assets_tests.chaos.pipelines import SABOTAGES
from batch_assets_tests.chaos.shaking import FAULTS, Shaker, deal
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.forks import ForkServer
from batch_assets_tests.support.servers import MariaDbServer, PostgresServer

SERVERS = {"postgres": PostgresServer, "mariadb": MariaDbServer, "sqlite": None}


@click.command()
@click.option("--faults", "count", default=200, type=click.IntRange(1), show_default=True, help="This many in all.")
@click.option("--seed", default=1, show_default=True, help="Fixes the kinds and order of the faults.")
@click.option("--database", "databases", multiple=True, default=list(SERVERS), type=click.Choice(list(SERVERS)))
@click.option("--only", "chosen", multiple=True, default=FAULTS, type=click.Choice(FAULTS), help="A kind of fault.")
@click.option("--dagster/--no-dagster", default=True, help="Without it the engine's processes are forked: far quicker.")
@click.option("--sabotage", type=click.Choice(list(SABOTAGES)), help="Break this part, to see the check fail.")
def main(count, seed, databases, chosen, dagster, sabotage):
    """Kill processes, lose commits and alter tables while loads write to a table that has no unique key."""
    began, command = time.monotonic(), WithDagster if dagster else Forked

    def shake(database):
        with ExitStack() as stack:
            folder, kind = stack.enter_context(tempfile.TemporaryDirectory()), SERVERS[database]
            server = kind and stack.enter_context(kind(**kind.unsynced))
            forks = None if dagster else stack.enter_context(closing(ForkServer()))
            random = Random(f"{seed} {database}")
            faults = deal(-(-count // len(databases)), random, database, chosen)
            score = Shaker(server, partial(command, folder, forks), faults, random, sabotage).shake_loads(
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
    for name in ("lost", "repeated", "changed"):
        print(f"{name} rows: {wrong[name]}")
    print(f"loads with wrong counts: {wrong['miscounted']}")
    print(f"commands that gave up: {sum(each.given_up for each in scores)}")
    sys.exit(1 if wrong else 0)


main()
