import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from random import Random
from uuid import uuid4

import click

from batch_assets_tests.chaos.shaking import Score, shake_loads
from batch_assets_tests.support.db import Db
from batch_assets_tests.support.servers import MariaDbServer, PostgresServer

SERVERS = {"postgres": PostgresServer, "mariadb": MariaDbServer, "sqlite": nullcontext}


@click.command()
@click.option("--kills", default=200, type=click.IntRange(1), show_default=True, help="At least this many in all.")
@click.option("--seed", default=1, show_default=True, help="Fixes the kinds and order of the kills.")
@click.option("--database", "kinds", multiple=True, default=list(SERVERS), type=click.Choice(list(SERVERS)))
@click.option("--sabotage", is_flag=True, help="Commit rows apart from their checkpoint, to see this check fail.")
def main(kills, seed, kinds, sabotage):
    """Kill workers, runs and database servers while loads write to a table that has no unique key."""
    score, began = Score(), time.monotonic()
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder, SERVERS[kind]() as server:

            def new_db(folder=folder, server=server):
                return Db(server.new_database() if server else f"sqlite:///{folder}/{uuid4().hex}.db")

            count, random = -(-kills // len(kinds)), Random(f"{seed} {kind}")
            shake_loads(Path(folder), new_db, server, count, random, score, sabotage=sabotage)
        print(f"{kind} is done, at {score.kills.total()} kills and {time.monotonic() - began:.0f} s", flush=True)
    by_kind = ", ".join(f"{kind} {count}" for kind, count in score.kills.most_common())
    print(f"kills: {score.kills.total()} ({by_kind}), over {score.loads} loads, seed {seed}")
    print(f"lost rows: {score.lost}\nrepeated rows: {score.repeated}")
    print(f"loads with wrong counts: {score.miscounted}\ncommands that gave up: {score.given_up}")
    sys.exit(1 if score.lost or score.repeated or score.miscounted else 0)


main()
