"""Lays carried corrections over the rows that a source gives."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

from batch_assets.engine.session import LedgerSession, Session
from batch_assets.ledger.loads import Load
from batch_assets.ledger.store import storable
from batch_assets.model.context import BatchContext
from batch_assets.model.corrections import Carried, applicable, corrected
from batch_assets.model.messages import UNREAD, Message, Row
from batch_assets.ports.chunks import Chunk, Outcome
from batch_assets.ports.source import ChunkReader

if TYPE_CHECKING:
    import polars as pl

Find: TypeAlias = Callable[[Sequence[str]], Mapping[str, Carried]]
ChunkOf: TypeAlias = Callable[[Sequence[str], Sequence[Row]], Chunk]


@contextmanager
def open_reader(session: Session, load: Load, spec: Mapping[str, Any], batch: BatchContext) -> Iterator[ChunkReader]:
    """For a planned batch: the source's rows as the load's processor gets them."""
    layout, find = load.planned.layout, partial(session.ledger.carried.find, load)
    with session.source.open(layout, spec, batch) as reader:
        yield Overlay(reader, find, partial(session.source.chunk_of, layout)) if load.planned.carried else reader


def corrections_of(access: LedgerSession, load: Load, keys: Sequence[str], rows: Sequence[Row]) -> dict[str, Row]:
    """All that hold for some of the source's rows, by key. The load's own outrank those that it took over."""
    own, carried = access.ledger.rework.corrections(load, keys), access.ledger.carried.find(load, keys)
    pairs = zip(keys, rows, strict=True)
    return own | {key: applicable(row, carried[key]) | own.get(key, {}) for key, row in pairs if key in carried}


def record(session: Session, load: Load, outcome: Outcome) -> None:
    """Call it in the chunk's transaction."""
    if load.planned.carried:
        session.ledger.carried.count_applied(load, outcome.chunk.applied(outcome.count))


def as_stored(keys: Sequence[str]) -> Sequence[str]:
    return keys if "".join(keys).isprintable() else [storable(key, 10**9) for key in keys]


class Overlay:
    """A chunk in which no row has a correction is passed on unread."""

    def __init__(self, reader: ChunkReader, find: Find, chunk_of: ChunkOf) -> None:
        self._reader = reader
        self._find = find
        self._chunk_of = chunk_of

    def read(self, checkpoint: Any, limit: int) -> Chunk | None:
        chunk = self._reader.read(checkpoint, limit)
        if chunk is None or not self._find(as_stored(chunk.peek_keys())):
            return chunk
        return CorrectedChunk(chunk, self._find, self._chunk_of)


class CorrectedChunk(Chunk):
    """The processor gets each row with its corrections. ROW_DATA stays the source's own row."""

    uncorrected: Chunk

    def __init__(self, chunk: Chunk, find: Find, chunk_of: ChunkOf) -> None:
        self.uncorrected = chunk
        self.key_names, self.divisible = chunk.key_names, chunk.divisible
        self._find = find
        self._chunk_of = chunk_of

    @cached_property
    def _changes(self) -> dict[int, tuple[str, Row]]:
        """By position, the key and the applicable corrections of each row that was offered any."""
        carried = self._find(keys := as_stored(self.keys()))
        positions = [position for position, key in enumerate(keys) if key in carried]
        rows = zip(positions, self.pick(positions), strict=True)
        return {at: (keys[at], applicable(row, carried[keys[at]])) for at, (_, row) in rows}

    @cached_property
    def _faults_left(self) -> dict[int, Sequence[Message]]:
        faults = dict(self.uncorrected.faults)
        for position in faults.keys() & self._changes.keys():
            changes = self._changes[position][1]
            if (UNREAD in changes and not changes[UNREAD]) or all(each.field in changes for each in faults[position]):
                del faults[position]
        return faults

    @cached_property
    def _corrected(self) -> Chunk:
        rows = list(self.uncorrected.rows())
        for position, (_, changes) in self._changes.items():
            rows[position] = corrected(rows[position], changes)
            if UNREAD in changes:
                rows[position].pop(UNREAD)
        for position in self._faults_left:
            rows[position] = {}
        return self._chunk_of(self.keys(), rows)

    @property
    def faults(self) -> Mapping[int, Sequence[Message]]:  # type: ignore[override]
        own = self._corrected.faults
        return {**own, **self._faults_left} if own else self._faults_left

    def __len__(self) -> int:
        return len(self.uncorrected)

    def row(self, position: int) -> Row:
        return self._corrected.row(position)

    def rows(self) -> Iterator[Row]:
        return self._corrected.rows()

    def frame(self) -> "pl.DataFrame":
        return self._corrected.frame()

    def key(self, position: int) -> str:
        return self._keys[position]

    def keys(self) -> Sequence[str]:
        return self._keys

    @cached_property
    def _keys(self) -> Sequence[str]:
        return self.uncorrected.keys()

    def pick(self, positions: Sequence[int]) -> list[tuple[str, Row]]:
        return self.uncorrected.pick(positions)

    def checkpoint(self, count: int) -> Any:
        return self.uncorrected.checkpoint(count)

    def watch(self) -> Callable[[], bool]:
        return self.uncorrected.watch()

    def locked(self) -> Chunk:
        return CorrectedChunk(self.uncorrected.locked(), self._find, self._chunk_of)

    def applied(self, count: int) -> Mapping[str, int]:
        return {key: len(changes) for position, (key, changes) in self._changes.items() if position < count}

    def summed_values(self, name: str, count: int, set_aside: Collection[int]) -> tuple[Sequence[Any], Sequence[Any]]:
        values = list(self.uncorrected.summed_values(name, count, set_aside)[0])
        positions = [at for at in self._changes if at < count and at not in set_aside and at not in self.faults]
        changed = self._chunk_of([self.key(at) for at in positions], [self.row(at) for at in positions])
        for position, value in zip(positions, changed.summed_values(name, len(positions), ())[0], strict=True):
            values[position] = value
        return values, ()
