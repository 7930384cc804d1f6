"""Kills processes of a backfill, beside an application that updates, inserts and deletes throughout."""

from collections import Counter
from types import SimpleNamespace

from batch_assets_tests.chaos.shaking import Shaker
from batch_assets_tests.live.backfills import DOUBLING
from batch_assets_tests.support.application import Application, accounts

# A fault of the server would give the application errors that are not of our making.
KILLS = ["worker", "worker", "worker", "run", "process tree"]


class BackfillShaker(Shaker):
    def shake_backfills(self, new_db, rows, kills):
        """One on each path, with so many kills each. Gives the damage, and the application's commits."""
        damage, commits = Counter(), 0
        for processor in DOUBLING:
            db, mode = new_db(), self.random.choice(["update", "upsert"])
            accounts(db, rows)
            self.tables, self.faults = SimpleNamespace(db=db), self.random.choices(KILLS, k=kills)
            options = {"processor": processor, "backfill": mode, "sabotage": self.sabotage}
            with Application(db, rows, pause=0.005 if db.kind == "sqlite" else 0.001) as application:
                self._shake(options | {"shaken": True})
                with self.launch(db, True, options) as command:
                    summary = command.summary()
                    assert summary["status"] == "COMPLETED", f"{summary}\n{command.log}"
            found = application.damage() | {"rejected rows": summary["rows"]["rejected"]}
            if any(found.values()):
                print(f"A backfill on {db.url} through {processor} did harm: {found} {application.errors}", flush=True)
            damage.update(found)
            commits += application.commits
            self.score.loads += 1
        return damage, commits
