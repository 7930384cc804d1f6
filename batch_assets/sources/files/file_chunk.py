"""Records of a file as a chunk."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from itertools import repeat
from typing import TYPE_CHECKING, Any

from batch_assets.model.messages import UNREAD, Row
from batch_assets.ports.chunks import Chunk
from batch_assets.sources.files.formats import Malformed, PlannedFile, Record
from batch_assets.sources.files.names import LooseRow, meant

if TYPE_CHECKING:
    import polars as pl


class FileChunk(Chunk):
    """Records whose cells are Python values, one for each column."""

    def __init__(self, file: PlannedFile, first: int, records: Sequence[Record]) -> None:
        self._file = file
        self._first = first
        self._records = records
        self._cells = [record[1] for record in records]
        self._malformed = {at: cells for at, cells in enumerate(self._cells) if type(cells) is Malformed}
        for position, malformed in self._malformed.items():
            self._cells[position] = malformed.cells
        self.faults = {position: malformed.messages for position, malformed in self._malformed.items()}

    def __len__(self) -> int:
        return len(self._records)

    def row(self, position: int) -> Row:
        row = LooseRow(zip(self._file.columns, self._cells[position], strict=True))
        if position in self._malformed:
            row[UNREAD] = self._malformed[position].unread
        return row

    def rows(self) -> Iterator[Row]:
        if self._malformed:
            return super().rows()
        return map(LooseRow, map(zip, repeat(self._file.columns), self._cells))

    def key(self, position: int) -> str:
        return f"{self._file.name}:{self._records[position][0]}"

    def checkpoint(self, count: int) -> Any:
        return {"row": self._first + count, "mark": list(self._records[min(count, len(self) - 1)][3])}

    def values(self, name: str, count: int) -> Sequence[Any]:
        if (found := meant(name, tuple(self._file.columns))) is None:
            return [None] * count
        index = self._file.columns.index(found)
        return [cells[index] for cells in self._cells[:count]]

    def frame(self) -> "pl.DataFrame":
        """Each column in the one type that holds all of its values exactly, which is text where no other does."""
        import polars as pl

        columns = zip(self._file.columns, zip(*self._cells, strict=True), strict=True)
        return pl.DataFrame([_series(name, values, self._file.decimal) for name, values in columns])


def _series(name: str, values: Sequence[Any], decimal: str) -> "pl.Series":
    import polars as pl

    kinds = set(map(type, values)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(name, values, dtype=pl.String)
    if kinds == {date, datetime}:
        return pl.Series(name, [datetime.combine(each, time()) if type(each) is date else each for each in values])
    if int in kinds:
        largest = max(abs(value) for value in values if type(value) is int)
        if kinds == {int} and largest < 2**63:
            return pl.Series(name, values, dtype=pl.Int64)
        if kinds == {int, float} and largest <= 2**53:
            return pl.Series(name, values, dtype=pl.Float64)
    elif len(kinds) == 1:
        return pl.Series(name, values)
    return pl.Series(name, [_text(value, decimal) for value in values], dtype=pl.String)


def _text(value: Any, decimal: str) -> str | None:
    if type(value) is float:
        return str(value).replace(".", decimal)  # or decimal="," would read 1.125 back as 1125
    return None if value is None else str(value)
