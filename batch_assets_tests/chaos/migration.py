"""Breaks things under a load of documents and under its delta, and looks at the target after each fault."""

from batch_assets_tests.chaos.orders import DELTA, FIRST, Orders
from batch_assets_tests.chaos.shaking import Shaker

FAULTS_IN_A_LOAD = 8


class MigrationShaker(Shaker):
    def shake_loads(self, new_db, rows):
        waiting = self.faults
        while waiting:
            self.tables = Orders(new_db(), rows // 3)
            for version, most in ((FIRST, min(FAULTS_IN_A_LOAD, len(waiting) // 2)), (DELTA, FAULTS_IN_A_LOAD)):
                options = {"documents": True, "lineage": self.tables.prepare(version)}
                self.faults, waiting = waiting[:most], waiting[most:]
                self._shake(options | {"shaken": True, "sabotage": self.sabotage})
                waiting += self.faults
                with self.launch(self.tables.db, True, options) as command:
                    summary = command.summary()
                    assert summary["status"] == "COMPLETED", f"{summary}\n{command.log}"
                self._note(self.tables.wrong_in_the_end(summary), f"at the end of {version}")
                self.score.loads += 1
            if self.server:
                self.server.drop_database(self.tables.db.url)
        return self.score

    def _strike(self, fault, workers):
        came_about = super()._strike(fault, workers)
        self._note(self.tables.wrong_now(), f"after a fault ({fault})")
        return came_about

    def _note(self, wrong, when):
        if wrong:
            print(f"A migration on {self.tables.db.kind} is wrong {when}: {dict(wrong)}", flush=True)
        self.score.wrong += wrong
