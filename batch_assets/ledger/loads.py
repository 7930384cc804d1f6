"""Loads: who drives each, and how far it is."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

import sqlalchemy as sa

from batch_assets.errors import Fenced
from batch_assets.ledger.schema import loads
from batch_assets.ledger.store import Store, storable
from batch_assets.limits import MAX_MESSAGE_CHARS
from batch_assets.model.status import LOAD_CHANGES, BatchKind, Driver, Status


@dataclass(frozen=True)
class StoredPlan:
    """What holds for all batches of a load."""

    layout: Mapping[str, Any]
    method: str
    columns: Sequence[str]
    source_rows: int
    """As far as they could be counted ahead."""
    out_of_scope: int
    totals: Mapping[str, str]
    table: str | None
    where: str | None
    target: str | None
    """The target's name, if it is a table."""
    baseline: Mapping[str, Any] | None
    """The target's rows and totals that no load of this ledger wrote."""
    seconds: float


@dataclass(frozen=True)
class Iteration:
    ranges: Sequence[Sequence[int]]
    """The first and last BATCHID for each process."""
    parallel: int
    delay: float
    single_run: bool


@dataclass(frozen=True)
class Load:
    id: int
    uid: str
    """Unique across ledgers."""
    pipeline: str
    load_key: str
    status: Status
    error: str | None
    halt: Status | None
    """How it was asked to end, while its batches run on to their next chunk boundary."""
    plan: StoredPlan | None
    target_id: str | None
    archive: str | None
    driver: Driver
    holder: str | None
    """The process that drives it, where that is known."""
    run_id: str | None
    replaying: bool
    reducer_open: bool
    iteration: Iteration | None
    epoch: int
    """Counts the starts. Whatever belongs to an earlier one is fenced."""
    turn: int
    """Counts the runs that have ended, well or not."""
    iterations: int
    pointer: int
    recoveries: int
    next_start_at: float | None
    started_at: float
    seen_at: float
    ended_at: float | None

    def __str__(self) -> str:
        return f"Load {self.load_key} of {self.pipeline}"

    @property
    def ticket(self) -> str:
        """Names the present turn. It is spent when that ends, or when the load is started anew."""
        return f"{self.load_key}:{self.uid}:{self.epoch}:{self.turn}"

    @property
    def kind_at_work(self) -> BatchKind | None:
        """A replay works on its own batches only. Any other start works on all."""
        return BatchKind.REPLAY if self.replaying else None

    @property
    def planned(self) -> StoredPlan:
        assert self.plan is not None
        return self.plan


class Loads(Store):
    def _select(self, *conditions: sa.ColumnElement[bool], lock: bool = False) -> list[Load]:
        query = sa.select(loads).where(*conditions).order_by(loads.c.id)
        return [_load(dict(row)) for row in self.execute(query.with_for_update() if lock else query).mappings()]

    def latest(self, pipeline: str, key: str) -> Load | None:
        """A key names several loads once it was planned again."""
        found = self._select(loads.c.pipeline == pipeline, loads.c.load_key == key)
        return found[-1] if found else None

    def all(self, pipeline: str | None = None) -> list[Load]:
        """The latest load of each key, oldest first."""
        found = self._select(*([] if pipeline is None else [loads.c.pipeline == pipeline]))
        return sorted({(load.pipeline, load.load_key): load for load in found}.values(), key=lambda load: load.id)

    def running(self, pipeline: str) -> list[Load]:
        return self._select(loads.c.pipeline == pipeline, loads.c.status == Status.RUNNING)

    def into(self, target_id: str) -> list[Load]:
        return self._select(loads.c.target_id == target_id)

    def get(self, load_id: int, *, lock: bool = False) -> Load | None:
        return next(iter(self._select(loads.c.id == load_id, lock=lock)), None)

    def refresh(self, load: Load) -> Load:
        return self.get(load.id) or load

    def hold(self, load: Load) -> Load:
        """Lock the load until the transaction ends, provided that it is still in the same turn."""
        current = self.get(load.id, lock=True)
        if current is None or current.ticket != load.ticket:
            raise Fenced(f"{load} has moved on without this process.")
        return current

    def create(self, pipeline: str, key: str, driver: Driver) -> Load:
        values = {"uid": uuid4().hex, "pipeline": pipeline, "load_key": key, "status": Status.RUNNING, "driver": driver}
        self.execute(loads.insert().values(**values, started_at=self.now, seen_at=self.now))
        return self._select(loads.c.pipeline == pipeline, loads.c.uid == values["uid"])[0]

    def change(self, load: Load, **values: Any) -> Load:
        """Call it with the load locked."""
        if "status" in values:
            assert values["status"] in LOAD_CHANGES[load.status], f"{load.status} cannot become {values['status']}"
            values["ended_at"] = None if values["status"] is Status.RUNNING else self.now
        for name in ("plan", "iteration"):
            if values.get(name) is not None:
                values[name] = vars(values[name])
        if values.get("error"):
            values["error"] = storable(values["error"], 2 * MAX_MESSAGE_CHARS)
        self.execute(loads.update().where(loads.c.id == load.id).values(**values, seen_at=self.now))
        return self.refresh(load)

    def request_stop(self, load: Load, status: Status, reason: str) -> None:
        """The first reason stands, except that a failure outranks a stop."""
        unasked = loads.c.halt.is_(None) | ((loads.c.halt == Status.STOPPED) & sa.literal(status is Status.FAILED))
        update = loads.update().where(self._is_current(load), unasked)
        self.execute(update.values(halt=status, error=storable(reason, 2 * MAX_MESSAGE_CHARS)))

    def _is_current(self, load: Load) -> sa.ColumnElement[bool]:
        same_turn = (loads.c.id == load.id) & (loads.c.epoch == load.epoch) & (loads.c.turn == load.turn)
        return same_turn & (loads.c.status == Status.RUNNING)

    def may_go_on(self, load: Load, *, though_stopping: bool = False) -> bool:
        """Only reads, so that workers never queue on the load's row."""
        found = self.execute(sa.select(loads.c.halt).where(self._is_current(load))).first()
        return found is not None and (though_stopping or found.halt is None)

    def discard_unplanned(self, load: Load) -> bool:
        return bool(self.execute(loads.delete().where(loads.c.id == load.id, loads.c.plan.is_(None))).rowcount)

    def clock(self) -> float:
        return float(self.execute(sa.select(self.now)).scalar_one())


def _load(row: dict[str, Any]) -> Load:
    row["status"], row["driver"] = Status(row["status"]), Driver(row["driver"])
    row["halt"] = row["halt"] and Status(row["halt"])
    row["plan"] = row["plan"] and StoredPlan(**row["plan"])
    row["iteration"] = row["iteration"] and Iteration(**row["iteration"])
    return Load(**row)
