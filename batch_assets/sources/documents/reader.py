"""Gives a chunk's rows their children, within a limit on their size."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from decimal import Decimal
from typing import Any

from batch_assets.databases.table_rows import TableRows
from batch_assets.errors import ConfigurationError, TransientError
from batch_assets.limits import MAX_DOCUMENT_BYTES
from batch_assets.model.documents import ROWS, split_path
from batch_assets.ports.chunks import Chunk
from batch_assets.ports.source import ChunkReader, SourceDescription
from batch_assets.sources.documents.children import Children, Documents, Lists, walk
from batch_assets.sources.documents.chunk import DocumentChunk
from batch_assets.values.columns import loose, meant
from batch_assets.values.tuples import RowTuple

GROWTH = 4
FIRST_ROWS = 1_000
AIMED_BYTES = MAX_DOCUMENT_BYTES // 2
"""Of a chunk's children. A chunk that has more than twice that must be measured and read again."""
MOST_TOO_LARGE = 100
"""In one chunk, since its query names each."""


class Family:
    """A source's kinds of children. Those of one chunk together take no more than one document may."""

    def __init__(self, top: SourceDescription, kinds: Mapping[str, Children], summed: Sequence[str]) -> None:
        self.top = top
        self.table = top.table
        self.kinds = kinds
        self.summed = summed
        self.fitting_rows = FIRST_ROWS
        """How many documents like the last ones fit in a chunk."""

    @contextmanager
    def reading(self) -> Iterator[None]:
        """One snapshot, so that a document is as it was at one moment."""
        with ExitStack() as stack:
            for kind in walk(self.kinds):
                stack.enter_context(kind.reading())
            with self.table.database.snapshot() if self.table else nullcontext():
                yield
            if self.table:  # the snapshot may have hidden a change of its columns
                self.table.database.catalog.check_unchanged(self.table.relation)

    def attach(self, chunk: Chunk) -> DocumentChunk:
        """As many of the chunk's first rows as fit."""
        count, too_large = len(chunk), list[int]()
        documents = self._among(chunk, count, ())
        while (fetched := _fetch(self.kinds, documents, documents.values, MAX_DOCUMENT_BYTES)) is None:
            sizes = map(sum, zip(*(kind.sizes(documents) for kind in walk(self.kinds)), strict=True))
            count, more = _cut(list(sizes))
            too_large = [position for position in (*too_large, *more) if position < count]
            documents = self._among(chunk, count, too_large)
        lists, size = fetched
        self.fitting_rows = max(1, int(count * min(GROWTH, AIMED_BYTES / (size or 1))))
        totals = {position: self._totals(chunk, position) for position in too_large}
        return DocumentChunk(chunk, count, lists, totals)

    def _among(self, chunk: Chunk, count: int, but: Collection[int]) -> Documents:
        rows = chunk.table_rows
        if (table := rows.table if rows else self.table) and (but or count < len(chunk) or not rows):
            keys = _values(chunk, count)(table.key_names)
            condition = rows.condition & table.between(None, keys[-1]) if rows else table.one_of(keys)
            rows = TableRows(table, condition & ~table.one_of([keys[at] for at in but]) if but else condition)
        return Documents(rows, _values(chunk, count, but))

    def _totals(self, chunk: Chunk, position: int) -> dict[str, Any]:
        def values(names: Sequence[str]) -> list[RowTuple]:
            return _values(chunk, position + 1)(names)[position:]

        rows = TableRows(self.table, self.table.one_of(values(self.table.key_names))) if self.table else None
        totals = {name: self.total(Documents(rows, values), name) for name in self.summed}
        return {name: int(total) if name.endswith(ROWS) else total for name, total in totals.items()}

    def total(self, documents: Documents, name: str) -> Decimal:
        """Of a name such as `items[]` or `items.amount`."""
        kind, column = summed_by(self.kinds, name)
        return kind.total(documents, column)


def summed_by(kinds: Mapping[str, Children], name: str) -> tuple[Children, str | None]:
    by_path = {loose(kind.path): kind for kind in walk(kinds)}
    if name.endswith(ROWS):
        return by_path[loose(name.removesuffix(ROWS))], None
    steps, column = split_path(name, list(by_path))
    kind = by_path[loose(".".join(steps))]
    if (found := meant(column, tuple(kind.own.names))) is None:
        raise ConfigurationError(f"`totals` names {name}, but {kind.path} have only {', '.join(kind.own.names)}.")
    return kind, found


def _values(chunk: Chunk, count: int, but: Collection[int] = ()) -> Callable[[Sequence[str]], list[RowTuple]]:
    """The rows that are left out have NULLs, which pair with no child."""

    def values(names: Sequence[str]) -> list[RowTuple]:
        found = list(zip(*(chunk.values(name, count) for name in names), strict=True))
        for position in but:
            found[position] = (None,) * len(names)
        return found

    return values


def _fetch(
    kinds: Mapping[str, Children], documents: Documents, parents: Callable[[Sequence[str]], Any], room: int
) -> tuple[dict[str, Lists], int] | None:
    lists, size = {}, 0
    for name, kind in kinds.items():
        if (fetched := kind.fetch(documents, parents(kind.parent_on), room - size)) is None:
            return None
        (chunk, offsets), size = fetched[0], size + fetched[1]
        if kind.children:
            if (below := _fetch(kind.children, documents, _values(chunk, len(chunk)), room - size)) is None:
                return None
            chunk, size = DocumentChunk(chunk, len(chunk), below[0]), size + below[1]
        lists[name] = Lists(chunk, offsets)
    return lists, size


def _cut(sizes: Sequence[int]) -> tuple[int, list[int]]:
    """How many documents to take, and which of them are too large."""
    room, too_large = MAX_DOCUMENT_BYTES, list[int]()
    for position, size in enumerate(sizes):
        if size > MAX_DOCUMENT_BYTES and len(too_large) < MOST_TOO_LARGE:
            too_large.append(position)
        elif (room := room - size) < 0:
            return position, too_large
    if not too_large:
        raise TransientError("A source's children changed while they were being read.")
    return len(sizes), too_large


class DocumentReader:
    def __init__(self, reader: ChunkReader, family: Family) -> None:
        self.reader = reader
        self.family = family

    def read(self, checkpoint: Any, limit: int) -> Chunk | None:
        with self.family.reading():
            if (chunk := self.reader.read(checkpoint, min(limit, self.family.fitting_rows))) is None:
                return None
            return self.family.attach(chunk)
