"""Reads what became of rows in doubt from a CSV file or a workbook."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from batch_assets.engine.session import Session
from batch_assets.engine.settlement import Decision, Resolution
from batch_assets.errors import ConfigurationError
from batch_assets.ledger.calls import InDoubt
from batch_assets.ledger.loads import Load
from batch_assets.limits import MAX_DECISIONS
from batch_assets.ports.target import Target
from batch_assets.reports import cells
from batch_assets.sources.files import Files
from batch_assets.sources.listing import Listing, NotThere, TooManyRows, Wanted, locate, read_listing
from batch_assets.values.columns import loose

SHEET = "In doubt"
KEY, OUTCOME, RESULT_KEY, REASON, BATCH, CALL = (
    "Source key",
    "Outcome",
    "Result key",
    "Reason",
    "Batch",
    "Idempotency key",
)
HEADERS = {loose(name): name for name in (KEY, OUTCOME, RESULT_KEY, REASON, BATCH, CALL)} | {"key": KEY}
MOST_FAULTS = 20
WORDS = "arrived, resend or rejected"
ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")
"""A long number, as a spreadsheet saves it in a CSV file."""


def read_decisions(
    session: Session, load: Load, path: Path, encoding: str | None = None, for_all: Decision | None = None
) -> dict[str, Decision]:
    """By SOURCE_KEY. `for_all` is for a file that only lists rows. One error names all lines that are unclear."""
    listing = _read(session, path, encoding)
    columns = _columns(path, listing.columns, has_outcome=for_all is None)
    with session.database.snapshot():
        doubts = [doubt for doubt in session.ledger.calls.in_doubt(load) if not doubt.resend]
    reader = _Reader(load, session.target, doubts, for_all)
    faults = []
    for place, row in listing.rows:
        line = f"line {place.rpartition(':')[2]}"
        try:
            reader.take(line, {name: row[column] for name, column in columns.items()})
        except ValueError as error:
            faults.append(f"{line.capitalize()}: {error}.")
    if faults:
        more = [f"and {len(faults) - MOST_FAULTS:,} more."] if len(faults) > MOST_FAULTS else []
        raise ConfigurationError("\n  ".join([f"Nothing of {path} was taken:", *faults[:MOST_FAULTS], *more]))
    if not reader.decisions:
        raise ConfigurationError(f"{path} settles no row. Give a row's key, and under {OUTCOME} type {WORDS}.")
    return reader.decisions


def _read(session: Session, path: Path, encoding: str | None) -> Listing:
    wanted = Wanted("{load}", SHEET, list(HEADERS))
    try:
        located = locate(Files(path, encoding=encoding), wanted)
        return read_listing(located.declared, session.databases, wanted, MAX_DECISIONS)
    except TooManyRows:
        raise ConfigurationError(f"{path} has more than {MAX_DECISIONS:,} rows. Split it.") from None
    except ConfigurationError as error:
        # The readers' advice is for code that has a ba.Files.
        said = re.sub(r"ba\.Files\(\.\.\., encoding='(.*?)'\)", r"--encoding \1", str(error))
        fix = f"Name the sheet {SHEET}." if isinstance(error, NotThere) else _needs()
        raise ConfigurationError(re.sub(r"(?<=\. )[A-Z][^.]* ba\.Files\(.*", fix, said)) from None


def _needs() -> str:
    return f"It needs a header with the columns {KEY} and {OUTCOME}, and may have {RESULT_KEY} and {REASON}."


def _columns(path: Path, names: Sequence[str], *, has_outcome: bool) -> dict[str, str]:
    """The file's name for each column that we know."""
    columns: dict[str, str] = {}
    for name in names:
        if (ours := HEADERS.get(loose(name))) and columns.setdefault(ours, name) != name:
            raise ConfigurationError(f"{path} has both {columns[ours]} and {name}. Rename or delete one.")
    if KEY not in columns or (has_outcome and OUTCOME not in columns):
        flags = " For a list of keys, add --arrived, --resend or --rejected." * (KEY in columns)
        raise ConfigurationError(f"{path} has the columns {', '.join(names)}. {_needs()}{flags}")
    if OUTCOME in columns and not has_outcome:
        raise ConfigurationError(f"{path} has a column {OUTCOME}, so leave out --arrived, --resend and --rejected.")
    return columns


class _Reader:
    def __init__(self, load: Load, target: Target, doubts: Sequence[InDoubt], for_all: Decision | None) -> None:
        self.target = target
        self.load = load
        self.for_all = for_all
        self.decisions: dict[str, Decision] = {}
        self._lines: dict[str, str] = {}
        self._owners: dict[str, str] = {}
        self._doubts: dict[str, list[InDoubt]] = defaultdict(list)
        for doubt in doubts:
            self._doubts[cells.visible(doubt.key).strip()].append(doubt)

    def take(self, line: str, row: Mapping[str, Any]) -> None:
        """Raises ValueError for a line that is unclear."""
        if (decision := self._decision(row)) is None:
            return
        key = self._doubt(row).key
        if self.decisions.setdefault(key, decision) != decision:
            raise ValueError(f"{self._lines[key]} says something else of the key {key!r}. Delete one of the two")
        self._lines.setdefault(key, line)
        if decision.result_key and (owner := self._owners.setdefault(decision.result_key, key)) != key:
            fix = "Look the two up again" if self.target.key_users() else "If that is right, settle the two one by one"
            raise ValueError(f"{self._lines[owner]} has the same {RESULT_KEY}. {fix}")

    def _decision(self, row: Mapping[str, Any]) -> Decision | None:
        word, reason = (str(row.get(name) or "").strip() for name in (OUTCOME, REASON))
        result_key = _key_text(row.get(RESULT_KEY), RESULT_KEY).strip()
        if re.fullmatch(r"\d+[.,]0+", result_key):
            raise ValueError(
                f"{RESULT_KEY} {result_key} was saved as a number. Format the column as text, and type it again"
            )
        if self.for_all is not None:
            word, reason = self.for_all.resolution, reason or self.for_all.reason or ""
        if not (word or result_key or reason):
            return None
        if word.lower() not in list(Resolution):
            raise ValueError(f"{OUTCOME} is {repr(word) if word else 'empty'}. Type {WORDS}")
        resolution = Resolution(word.lower())
        if result_key and resolution is not Resolution.ARRIVED:
            raise ValueError(f"only a row that arrived has a {RESULT_KEY}, and this one says {resolution}")
        return Decision(
            resolution, result_key or None, reason if reason and resolution is Resolution.REJECTED else None
        )

    def _doubt(self, row: Mapping[str, Any]) -> InDoubt:
        key = _key_text(row[KEY], KEY)
        alike = self._doubts.get(cells.visible(key).strip(), [])
        if len(alike) > 1:
            alike = [doubt for doubt in alike if cells.visible(doubt.key) == cells.visible(key)]
        if len(alike) != 1:
            raise ValueError(
                f"{self.load} has no row in doubt with the key {key!r}, or it is settled already"
                if key
                else f"{KEY} is empty"
            )
        # A report has these two, and they tell one of another load, or from before a resend.
        for name, ours in [(CALL, alike[0].idempotency_key), (BATCH, str(alike[0].batch_id))]:
            if (theirs := _key_text(row.get(name), name).strip()) and theirs != ours:
                raise ValueError(f"its {name} is {theirs}, not {ours}, so it is about another call. Write a new report")
        return alike[0]


def _key_text(cell: Any, column: str) -> str:
    if cell is None or (isinstance(cell, str) and not ROUNDED.fullmatch(cell.strip())):
        return cell or ""
    if type(cell) in (int, float) and cells.is_exact(cell) and cell == int(cell):
        return str(int(cell))
    raise ValueError(f"a spreadsheet has turned {column} into {cell}. Format the column as text, and type it again")
