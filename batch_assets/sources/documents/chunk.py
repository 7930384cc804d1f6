"""Rows with their children as a chunk."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise, repeat
from operator import sub
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from batch_assets.limits import MAX_DOCUMENT_BYTES
from batch_assets.model.documents import ROWS, cell_path, summed_value
from batch_assets.model.messages import Message, Row
from batch_assets.ports.chunks import Chunk
from batch_assets.sources.documents.children import Lists
from batch_assets.values.columns import meant

if TYPE_CHECKING:
    import polars as pl

TOO_LARGE = (
    f"the document is too large: its children take more than {MAX_DOCUMENT_BYTES // 2**20} MiB. Split it in the "
    "source, or load its children with a pipeline of their own"
)


class DocumentChunk(Chunk):
    """The first `count` rows of another chunk. One that is `too_large` has its children's totals in their place."""

    def __init__(
        self, own: Chunk, count: int, lists: Mapping[str, Lists], too_large: Mapping[int, Row] = MappingProxyType({})
    ) -> None:
        self.key_names, self.divisible = own.key_names, own.divisible
        self._own = own
        self._count = count
        self._lists = lists
        self._too_large = too_large
        self.faults = self._faults()

    def _faults(self) -> dict[int, list[Message]]:
        faults = {at: list(messages) for at, messages in self._own.faults.items() if at < self._count}
        for position in self._too_large:
            faults.setdefault(position, []).append(Message(TOO_LARGE))
        for name, (chunk, offsets) in self._lists.items():
            for at, messages in chunk.faults.items():
                position = bisect_right(offsets, at) - 1
                step = [(name, at - offsets[position])]
                faults.setdefault(position, []).extend(replace(m, field=cell_path(step, m.field)) for m in messages)
        return faults

    def __len__(self) -> int:
        return self._count

    def rows(self) -> Iterator[Row]:
        if self._too_large:
            return super().rows()
        rows: Iterator[Row] = islice(self._own.rows(), self._count)
        for name, (chunk, offsets) in self._lists.items():
            rows = _with(rows, name, map(list, map(islice, repeat(chunk.rows()), map(sub, offsets[1:], offsets))))
        return rows

    def row(self, position: int) -> Row:
        row = self._own.row(position)
        if position in self._too_large:
            row.update(self._too_large[position])
        else:
            row.update({name: list(map(each.chunk.row, each.span(position))) for name, each in self._lists.items()})
        return row

    def pick(self, positions: Sequence[int]) -> list[tuple[str, Row]]:
        picked = self._own.pick(positions)
        for name, lists in self._lists.items():
            spans = list(map(lists.span, positions))
            children = iter(lists.chunk.pick(list(chain.from_iterable(spans))))
            for position, span, (_, row) in zip(positions, spans, picked, strict=True):
                row.update(self._too_large.get(position) or {name: [each for _, each in islice(children, len(span))]})
        return picked

    def key(self, position: int) -> str:
        return self._own.key(position)

    def keys(self) -> Sequence[str]:
        return self._own.keys()[: self._count]

    def checkpoint(self, count: int) -> Any:
        return self._own.checkpoint(count)

    def values(self, name: str, count: int) -> Sequence[Any]:
        """`items[]` gives each row's number of items, and `items.amount` the list of their amounts."""
        first, _, rest = name.removesuffix(ROWS).partition(".")
        if (found := meant(first, tuple(self._lists))) is None:
            return self._own.values(name, count)
        if first == name:
            return super().values(name, count)
        chunk, offsets = self._lists[found]
        spans = pairwise(offsets[: count + 1])
        if not rest:
            values: list[Any] = [end - start for start, end in spans]
        elif name.endswith(ROWS):
            counts = chunk.values(rest + ROWS, offsets[count])
            values = [sum(counts[start:end]) for start, end in spans]
        else:
            below = chunk.values(rest, offsets[count])
            values = [below[start:end] for start, end in spans]
            if "." in rest and set(map(type, below)) == {list}:
                values = [list(chain.from_iterable(each)) for each in values]
        for position, totals in self._too_large.items():
            if position < count:
                values[position] = summed_value(totals, name)
        return values

    def frame(self) -> "pl.DataFrame":
        from batch_assets.values.frames import listed

        lists = [listed(name, each.chunk.frame(), each.offsets) for name, each in self._lists.items()]
        frame = self._own.frame().head(self._count).with_columns(lists)
        self.faults = {**self._faults(), **self.faults}
        return frame


def _with(rows: Iterator[Row], name: str, lists: Iterator[list[Row]]) -> Iterator[Row]:
    for row, row[name] in zip(rows, lists, strict=True):
        yield row
