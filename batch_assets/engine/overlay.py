"""Lays carried corrections over the rows that a source gives."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

from batch_assets.engine.session import LedgerSession, Session
from batch_assets.ledger.loads import Load
from batch_assets.ledger.store import storable
from batch_assets.model.context import BatchContext
from batch_assets.model.corrections import IN_CHILD, Carried, applicable, corrected, still_malformed
from batch_assets.model.documents import parse_cell_path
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


def each_corrections(access: LedgerSession, load: Load, keys: Sequence[str], rows: Sequence[Row]) -> Iterator[Row]:
    """For each of some rows of the source, all that hold. The load's own outrank those that it took over."""
    remaining = iter(rows)
    for page, own in access.ledger.rework.correction_pages(load, keys):
        carried = access.ledger.carried.find(load, page)
        for key, row in zip(page, remaining, strict=False):
            yield (applicable(row, carried[key]) if key in carried else {}) | own.get(key, {})


def corrections_of(access: LedgerSession, load: Load, keys: Sequence[str], rows: Sequence[Row]) -> dict[str, Row]:
    """The same by key, for the rows that have any."""
    return {key: each for key, each in zip(keys, each_corrections(access, load, keys, rows), strict=True) if each}


def record(session: Session, load: Load, outcome: Outcome) -> None:
    """Call it in the chunk's transaction."""
    if load.planned.carried:
        session.ledger.carried.count_applied(load, outcome.chunk.applied(outcome.count))


def as_stored(keys: Sequence[str]) -> Sequence[str]:
    return keys if "".join(keys).isprintable() else [storable(key, 10**9) for key in keys]


def _may_be_mended(fault: Message, changes: Row) -> bool:
    """If it is not, the corrected row shows it again."""
    if parse_cell_path(fault.field or "")[0]:
        return any(name.startswith(IN_CHILD) for name in changes)
    return fault.field in changes or UNREAD in changes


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
    def _parts(self) -> tuple[Chunk, dict[int, Sequence[Message]]]:
        """The corrected rows, and the reader's faults that they still have."""
        rows, faults = list(self.uncorrected.rows()), dict(self.uncorrected.faults)
        for position, (_, changes) in self._changes.items():
            rows[position] = corrected(rows[position], changes)
            left = [each for each in faults.pop(position, ()) if not _may_be_mended(each, changes)]
            if left := left or still_malformed(rows[position]):
                faults[position] = left
        for position in faults:
            rows[position] = {}
        return self._chunk_of(self.keys(), rows), faults

    @property
    def _corrected(self) -> Chunk:
        return self._parts[0]

    @property
    def faults(self) -> Mapping[int, Sequence[Message]]:  # type: ignore[override]
        chunk, left = self._parts
        return {**chunk.faults, **left} if chunk.faults else left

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
        faults = self.faults
        positions = [at for at in self._changes if at < count and at not in set_aside and at not in faults]
        changed = self._chunk_of([self.key(at) for at in positions], [self.row(at) for at in positions])
        for position, value in zip(positions, changed.summed_values(name, len(positions), ())[0], strict=True):
            values[position] = value
        return values, ()
