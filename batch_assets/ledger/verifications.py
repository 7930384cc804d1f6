"""Verifications: their progress, batch by batch, and their findings."""

from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import sqlalchemy as sa

from batch_assets.errors import Fenced
from batch_assets.ledger.loads import Load
from batch_assets.ledger.schema import findings, kept_rows, verifications, verified_batches
from batch_assets.ledger.store import Store, storable
from batch_assets.limits import MAX_FINDINGS, MAX_MESSAGE_CHARS
from batch_assets.model.verification import DIFFERENCES, Finding
from batch_assets.ports.comparison import Comparison
from batch_assets.ports.plan import PlannedBatch

PARTS = (verified_batches, findings, kept_rows)


@dataclass(frozen=True)
class StoredVerification:
    id: int
    load_id: int
    revision: int
    """That of the load when it began."""
    scans: bool
    started_at: float
    ended_at: float | None
    verified: bool | None
    reason: str | None
    counts: Mapping[str, int] | None


@dataclass(frozen=True)
class VerifiedBatch:
    verification_id: int
    id: int
    spec: Mapping[str, Any]
    properties: Mapping[str, Any]
    planned: int | None
    done: bool
    chunks: int
    found: int
    checkpoint: Any
    state: dict[str, Any] | None
    counts: Mapping[str, int] | None


class Verifications(Store):
    """A load keeps its latest finished verification, the one that stands, and one that is under way."""

    def latest(self, load: Load, *, finished: bool) -> StoredVerification | None:
        ended = verifications.c.ended_at
        return self._first(verifications.c.load_id == load.id, ended.is_not(None) if finished else ended.is_(None))

    def standing(self, load: Load) -> StoredVerification | None:
        """The latest that is finished. But one that could not tell does not undo one that found differences."""
        differing = self._first(verifications.c.load_id == load.id, verifications.c.verified == sa.false())
        return differing or self.latest(load, finished=True)

    def forget(self, load: Load) -> None:
        self._delete(verifications.c.load_id == load.id)

    def give_up(self, verification: StoredVerification) -> None:
        """Its kept rows may be many, and are left to the purge."""
        self._delete(verifications.c.id == verification.id, parts=(verified_batches, findings))

    def get(self, id: int) -> StoredVerification | None:
        return self._first(verifications.c.id == id)

    def _first(self, *conditions: sa.ColumnElement[bool]) -> StoredVerification | None:
        row = self.execute(verifications.select().where(*conditions).order_by(verifications.c.id.desc())).first()
        return None if row is None else StoredVerification(**row._mapping)

    def create(self, load: Load, revision: int, batches: Sequence[PlannedBatch], *, scans: bool) -> StoredVerification:
        """In place of one that is under way. Call it with the load locked."""
        self._delete(verifications.c.load_id == load.id, verifications.c.ended_at.is_(None))
        self.execute(
            verifications.insert().values(load_id=load.id, revision=revision, scans=scans, started_at=self.now)
        )
        created = self.latest(load, finished=False)
        assert created is not None
        rows = [
            {"id": id, "spec": dict(batch.spec), "properties": dict(batch.properties), "planned": batch.rows}
            for id, batch in enumerate(batches, 1)
        ]
        if rows:
            self.execute(verified_batches.insert().values(verification_id=created.id), rows)
        return created

    def open_batches(self, verification: StoredVerification) -> list[tuple[int, int | None]]:
        """The ids of those that are not done, each with its planned rows."""
        c = verified_batches.c
        query = sa.select(c.id, c.planned).where(c.verification_id == verification.id, ~c.done).order_by(c.id)
        return [(row.id, row.planned) for row in self.execute(query)]

    def batches(self, verification: StoredVerification) -> list[VerifiedBatch]:
        query = verified_batches.select().where(verified_batches.c.verification_id == verification.id)
        return [VerifiedBatch(**row._mapping) for row in self.execute(query.order_by(verified_batches.c.id))]

    def next_batch(self, verification: StoredVerification, first: int, last: int) -> VerifiedBatch | None:
        c = verified_batches.c
        query = verified_batches.select().where(
            c.verification_id == verification.id, c.id.between(first, last), ~c.done
        )
        row = self.execute(query.order_by(c.id).limit(1)).first()
        return None if row is None else VerifiedBatch(**row._mapping)

    def advance(
        self, batch: VerifiedBatch, comparison: Comparison, rows: int, *, checkpoint: Any, state: dict[str, Any]
    ) -> VerifiedBatch:
        """Add a chunk, unless another process has. So no claim is needed, and nobody's death matters."""
        counts = Counter(batch.counts) + comparison.counts
        with self.database.transaction("verified chunk"):
            moved = self._move(
                batch,
                chunks=batch.chunks + 1,
                found=batch.found + rows,
                checkpoint=checkpoint,
                state=state,
                counts=counts,
            )
            self._add_findings(batch.verification_id, comparison.findings)
            for data in comparison.kept:
                self.execute(kept_rows.insert().values(verification_id=batch.verification_id, data=data))
        return moved

    def complete(self, batch: VerifiedBatch) -> None:
        self._move(batch, done=True)

    def _move(self, batch: VerifiedBatch, **values: Any) -> VerifiedBatch:
        c = verified_batches.c
        same = (c.verification_id == batch.verification_id, c.id == batch.id, c.chunks == batch.chunks, ~c.done)
        if not self.execute(verified_batches.update().where(*same).values(values)).rowcount:
            raise Fenced(f"Batch {batch.id} is being verified by another process.")
        return replace(batch, **values)

    def _add_findings(self, id: int, new: Sequence[Finding]) -> None:
        for kind in {each.kind for each in new}:
            mine = (findings.c.verification_id == id) & (findings.c.kind == kind)
            room = MAX_FINDINGS - self.execute(sa.select(sa.func.count()).where(mine)).scalar_one()
            if rows := [{"data": astuple(each)[1:]} for each in new if each.kind == kind][: max(room, 0)]:
                self.execute(findings.insert().values(verification_id=id, kind=kind), rows)

    def progress(self, verification: StoredVerification) -> tuple[int, int]:
        """The source rows that are read, and those that were planned."""
        c = verified_batches.c
        query = sa.select(sa.func.sum(c.found), sa.func.sum(c.planned)).where(c.verification_id == verification.id)
        found, planned = tuple[Any, ...](self.execute(query).one())
        return int(found or 0), int(planned or 0)

    def counts(self, verification: StoredVerification) -> Counter[str]:
        total = Counter[str]()
        query = sa.select(verified_batches.c.counts).where(verified_batches.c.verification_id == verification.id)
        for counts in self.execute(query).scalars():
            total.update(counts)
        return total

    def kept(self, verification: StoredVerification) -> Generator[str, None, None]:
        ids = sa.select(kept_rows.c.id).where(kept_rows.c.verification_id == verification.id).order_by(kept_rows.c.id)
        for id in self.execute(ids).scalars().all():
            if (data := self.execute(sa.select(kept_rows.c.data).where(kept_rows.c.id == id)).scalar()) is None:
                raise Fenced("Another process has finished this verification.")
            yield data

    def finish(
        self, verification: StoredVerification, verified: bool | None, reason: str | None, result: Comparison
    ) -> None:
        """`result` has all counts, and the findings that are not stored yet. The first to finish it holds."""
        id, c = verification.id, verifications.c
        ended = {"verified": verified, "reason": reason and storable(reason, MAX_MESSAGE_CHARS), "ended_at": self.now}
        with self.database.durable_transaction("verification end"):
            update = verifications.update().where(c.id == id, c.ended_at.is_(None))
            if self.execute(update.values(counts=dict(result.counts), **ended)).rowcount:
                self._add_findings(id, result.findings)
                dropped = [kind for kind in DIFFERENCES if not result.counts[kind]]
                self.execute(findings.delete().where(findings.c.verification_id == id, findings.c.kind.in_(dropped)))
                for table in (verified_batches, kept_rows):
                    self.execute(table.delete().where(table.c.verification_id == id))
                outdone = c.verified.is_(None) | c.verified if verified is None else sa.true()
                self._delete(c.load_id == verification.load_id, c.id < id, outdone)

    def _delete(self, *conditions: sa.ColumnElement[bool], parts: Sequence[sa.Table] = PARTS) -> None:
        for id in self.execute(sa.select(verifications.c.id).where(*conditions)).scalars().all():
            for table in parts:
                self.execute(table.delete().where(table.c.verification_id == id))
            self.execute(verifications.delete().where(verifications.c.id == id))

    def findings(self, verification: StoredVerification, each: int = MAX_FINDINGS) -> list[Finding]:
        """The first of each kind."""
        query = sa.select(findings.c.data).where(findings.c.verification_id == verification.id).order_by(findings.c.id)
        return [
            Finding(kind, *data)
            for kind in DIFFERENCES
            for data in self.execute(query.where(findings.c.kind == kind).limit(each)).scalars()
        ]
