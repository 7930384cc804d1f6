"""Records of a file as a chunk."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import repeat
from typing import TYPE_CHECKING, Any

from batch_assets.model.messages import UNREAD, Row
from batch_assets.ports.chunks import Chunk, ListChunk
from batch_assets.sources.files.formats import Malformed, PlannedFile, Record
from batch_assets.sources.files.frame_types import Types, frame_of
from batch_assets.sources.files.keys import source_keys
from batch_assets.sources.files.names import LooseRow
from batch_assets.values.columns import meant
from batch_assets.values.tuples import projected

if TYPE_CHECKING:
    import polars as pl


class FileChunk(Chunk):
    """Records whose cells are Python values, one for each column."""

    def __init__(self, file: PlannedFile, first: int, records: Sequence[Record]) -> None:
        self.key_names = file.key
        self._file = file
        self._first = first
        self._records = records
        self._cells = [record[1] for record in records]
        self.malformed = {at: cells for at, cells in enumerate(self._cells) if type(cells) is Malformed}
        for position, malformed in self.malformed.items():
            self._cells[position] = malformed.cells
        self.faults = {position: malformed.messages for position, malformed in self.malformed.items()}

    def __len__(self) -> int:
        return len(self._records)

    def row(self, position: int) -> Row:
        row = LooseRow(zip(self._file.columns, self._cells[position], strict=True))
        if position in self.malformed:
            row[UNREAD] = self.malformed[position].unread
        return row

    def rows(self) -> Iterator[Row]:
        if self.malformed:
            return super().rows()
        return map(LooseRow, map(zip, repeat(self._file.columns), self._cells))

    def key(self, position: int) -> str:
        return self._keys[position] if self.key_names else f"{self._file.name}:{self._records[position][0]}"

    def keys(self) -> Sequence[str]:
        return self._keys if self.key_names else super().keys()

    @cached_property
    def _keys(self) -> list[str]:
        return source_keys([self.values(name, len(self)) for name in self.key_names])

    def lines(self) -> list[int]:
        return [record[0] for record in self._records]

    def contents(self, names: Sequence[str]) -> tuple[list[Any], list[int]]:
        """Each record's cells in the order of these columns, and its size."""
        cells = self._cells.copy()
        if list(names) != list(self._file.columns):
            cells = projected(cells, list(map(self._file.columns.index, names)))
        for position, malformed in self.malformed.items():
            cells[position] = replace(malformed, cells=cells[position])
        return cells, [record[2] for record in self._records]

    def checkpoint(self, count: int) -> Any:
        return {"row": self._first + count, "mark": list(self._records[min(count, len(self) - 1)][3])}

    def values(self, name: str, count: int) -> Sequence[Any]:
        if (found := meant(name, tuple(self._file.columns))) is None:
            return [None] * count
        index = self._file.columns.index(found)
        return [cells[index] for cells in self._cells[:count]]

    def frame(self) -> "pl.DataFrame":
        blank = [None] * len(self._file.columns)
        cells = [blank if at in self.malformed else each for at, each in enumerate(self._cells)]
        columns = dict(zip(self._file.columns, zip(*cells, strict=True) if cells else [()] * len(blank), strict=True))
        return frame_of(columns, self._file.types, self._file.decimal)


class KeptRecords(ListChunk):
    """Records that were read before, and kept as rows."""

    def __init__(self, keys: Sequence[str], rows: Sequence[Row], names: Sequence[str], types: Types, decimal: str):
        super().__init__(keys, rows)
        self._names = names
        self._types = types
        self._decimal = decimal

    def frame(self) -> "pl.DataFrame":
        return frame_of({name: self.values(name, len(self)) for name in self._names}, self._types, self._decimal)
