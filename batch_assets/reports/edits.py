"""Finds the cells of a report's rejects that no longer show what they were written with."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from openpyxl.utils import get_column_letter

from batch_assets.engine.session import Log
from batch_assets.errors import ConfigurationError
from batch_assets.ledger.loads import Load
from batch_assets.reports import cells
from batch_assets.reports.reject_sheet import KEY, OWN_HEADERS, RECORD, SHEET, SheetRecord, read_record
from batch_assets.sources.files.sheets import NoValue, open_workbook
from batch_assets.values.columns import match

HEADER_WITHIN = 50


@dataclass(frozen=True)
class Edit:
    cell: Any
    place: str
    before: str
    """The fingerprint of what the cell showed."""


def find_edits(path: Path, load: Load, log: Log) -> tuple[dict[str, dict[str, Edit]], list[str]]:
    """The edits by shown key and source column, and a sentence for each row or cell that is unclear."""
    with open_workbook(path) as book:
        finder = _Finder(path, read_record(book, path, load), log)
        names = [name for name in book.sheets(hidden=True) if not name.startswith(RECORD)]
        found = [name for name in names if finder.read_sheet(name, book.rows(name))]
    if not found:
        raise ConfigurationError(f"{path} has no sheet of rejects, with {KEY} and the source's columns in its header.")
    return finder.edits, finder.faults


class _Finder:
    def __init__(self, path: Path, record: SheetRecord, log: Log) -> None:
        self.path = path
        self.record = record
        self.log = log
        self.edits: dict[str, dict[str, Edit]] = {}
        self.faults: list[str] = []
        self._seen_at: dict[str, tuple[str, int]] = {}

    def read_sheet(self, sheet: str, rows: Iterator[tuple[int, list[Any]]]) -> bool:
        """Whether it is a sheet of rejects, whatever it is called by now."""
        header = next((row for _, row in islice(rows, HEADER_WITHIN) if KEY in map(_trimmed, row)), None)
        if header is None:
            if sheet.rstrip("0123456789 ") == SHEET:
                self.faults.append(f"Sheet {sheet} has lost its column {KEY}, so its rows cannot be told apart.")
            return False
        positions = self._positions(sheet, header)
        columns = [
            (index, positions[text], text, name)
            for index, (text, name) in enumerate(self.record.headers.items())
            if text in positions
        ]
        if columns and (lacking := [text for text in self.record.headers if text not in positions]):
            self.log.warning(
                f"Sheet {sheet} of {self.path} has no column {', '.join(lacking)}: those stay as they are."
            )
        for number, row in rows if columns else ():
            row += [None] * (len(header) - len(row))
            self._read_row(sheet, number, row[positions[KEY]], row, columns)
        return bool(columns)

    def _positions(self, sheet: str, header: Sequence[Any]) -> dict[str, int]:
        texts = list(map(_trimmed, header))
        known = {*OWN_HEADERS, *self.record.headers}
        # A header in another letter case counts only for a column that has no exact one.
        missing = known.difference(texts)
        positions: dict[str, int] = {}
        for at, text in enumerate(texts):
            if (meant := text if text in known else match(text, missing)) is None:
                continue
            if positions.setdefault(meant, at) != at:
                letters = " and ".join(get_column_letter(each + 1) for each in (positions[meant], at))
                self.faults.append(f"Sheet {sheet}: columns {letters} are both headed {meant}. Rename or delete one.")
        return positions

    def _read_row(
        self, sheet: str, number: int, key_cell: Any, row: Sequence[Any], columns: Sequence[tuple[int, int, str, str]]
    ) -> None:
        where = f"Sheet {sheet}, row {number}"
        if (key := self._key(key_cell)) is None:
            if key_cell is not None or any(row[at] is not None for _, at, _, _ in columns):
                said = "is empty" if key_cell is None else f"{str(key_cell)!r} is no key of this report"
                self.faults.append(f"{where}, column {KEY}: {said}. Put the key back, or delete the row.")
            return
        now = [cells.fingerprint(row[at]) for _, at, _, _ in columns]
        edits = {
            name: Edit(row[at], f"{where}, column {text} (cell {get_column_letter(at + 1)}{number})", before)
            for (index, at, text, name), after in zip(columns, now, strict=True)
            if (before := self.record.fingerprint(key, index)) != after
        }
        if (first := self._seen_at.setdefault(key, (sheet, number))) != (sheet, number):
            if _cells_of(edits) != _cells_of(self.edits.get(key, {})):
                twin = f"row {first[1]} of sheet {first[0]}"
                self.faults.append(f"{where} has the {KEY} of {twin}, and other values. Delete one of the two.")
        elif len(edits) > 1 and (other := self._owners.get("".join(now))):
            self.faults.append(
                f"{where} has the {KEY} {key}, but all the values of {other}. Were the rows sorted without their keys?"
            )
        elif broken := [edit for edit in edits.values() if isinstance(edit.cell, NoValue)]:
            self.faults += [
                f"{edit.place} has {edit.cell.cause.partition('. ')[0]}. Type its value." for edit in broken
            ]
        elif edits:
            self.edits[key] = edits

    def _key(self, cell: Any) -> str | None:
        if type(cell) in (int, float):
            return self._numeric_keys.get(cells.as_displayed(cell))
        return text if (text := _trimmed(cell)) in self.record.fingerprints else None

    @cached_property
    def _numeric_keys(self) -> dict[Decimal, str | None]:
        """For keys that a spreadsheet has turned into numbers. None where 7 could be either 7 or 007."""
        keys: dict[Decimal, str | None] = {}
        for key in self.record.fingerprints:
            with suppress(ArithmeticError):
                if cells.is_exact(number := Decimal(key)):
                    keys[number] = None if number in keys else key
        return keys

    @cached_property
    def _owners(self) -> dict[str, str]:
        return {fingerprints: key for key, fingerprints in self.record.fingerprints.items()}


def _trimmed(cell: Any) -> str:
    return "" if cell is None else str(cell).strip()


def _cells_of(edits: dict[str, Edit]) -> dict[str, Any]:
    return {name: edit.cell for name, edit in edits.items()}
