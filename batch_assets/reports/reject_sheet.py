"""The open rejects as they are handed to the business, and the hidden record of what each cell showed.

That record tells an edit from a value that has changed since, however the rows were sorted, moved or deleted.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batch_assets.engine.session import LedgerSession
from batch_assets.errors import ConfigurationError
from batch_assets.ledger.loads import Load
from batch_assets.ledger.messages import RowMessages
from batch_assets.ledger.store import digest
from batch_assets.model.corrections import applicable
from batch_assets.model.messages import Row
from batch_assets.model.redaction import Redaction
from batch_assets.reports import cells, sheets
from batch_assets.values.codec import pack, unpack
from batch_assets.values.columns import loose

if TYPE_CHECKING:
    from batch_assets.sources.files.sheets import Workbook

SHEET, RECORD = "Rejects", "_batch_assets"
KEY, MESSAGE, FIELD = OWN_HEADERS = ("SOURCE_KEY", "MESSAGE", "FIELD")
LONGEST_NAME = 200
SAMPLE_ROWS = 500


@dataclass(frozen=True)
class SheetRecord:
    headers: dict[str, str]
    """The source's column under each header, in the order of the fingerprints."""
    fingerprints: dict[str, str]
    """By the key as it is shown: those of the row's cells, joined."""

    def fingerprint(self, key: str, index: int) -> str:
        return self.fingerprints[key][index * cells.FINGERPRINT_CHARS : (index + 1) * cells.FINGERPRINT_CHARS]


def label(name: str) -> str:
    """A key or a column's name as a cell. Where it had to be changed, a hash keeps it apart from all others."""
    text = cells.visible(name.strip()[:LONGEST_NAME])
    return text if text and text == name else f"{text} #{digest(cells.visible(ascii(name)))[:12]}".strip()


def corrected_rejects(access: LedgerSession, load: Load) -> Iterator[list[tuple[RowMessages, Row]]]:
    """Each open reject with the corrections that it already has, a page at a time."""
    for page in access.ledger.messages.open_rejects(load):
        rejects = iter(page)
        for keys, own in access.ledger.rework.correction_pages(load, [reject.key for reject in page]):
            carried = access.ledger.carried.find(load, keys)
            yield [
                (each, applicable(each.row, carried.get(each.key, {})) | own.get(each.key, {}))
                for each in islice(rejects, len(keys))
            ]


def write_rejects(book: sheets.Book, access: LedgerSession, load: Load, redaction: Redaction) -> None:
    """Call it inside a snapshot. It reads the rejects twice, because rows need not all have the same columns."""
    widths = dict.fromkeys(load.planned.columns if load.purged_at is None else (), 8)
    not_text: set[str] = set()
    own = dict.fromkeys(OWN_HEADERS, 8)
    for number, reject in enumerate(chain.from_iterable(access.ledger.messages.open_rejects(load))):
        widths |= dict.fromkeys((name for name in reject.row if name not in widths), 8)
        not_text.update(name for name, value in reject.row.items() if not isinstance(value, str | None))
        if number < SAMPLE_ROWS:
            _widen(widths, redaction.row(reject.row).items(), 40)
            _widen(own, zip(OWN_HEADERS, _own_cells(reject), strict=True), 60)
    headers = _headers(widths)
    listing = sheets.Listing(book, SHEET, own | {header: widths[name] for header, name in headers.items()})
    listing.begin_sheet()
    record = sheets.Listing(book, RECORD, {"Do not edit": 20}, hidden=True)
    record.add(["load", *_parts(pack([load.uid, str(load), headers]).encode().hex())])

    for stored, corrections in chain.from_iterable(corrected_rejects(access, load)):
        # It may have been stored before the pipeline had `redact`.
        reject = stored.redacted(redaction) if redaction.secrets(stored.row) else stored
        row = redaction.row(reject.row | corrections)
        blamed = {loose(each.field) for each in reject.messages if each.field and each.type == "E"}
        styles: list[sheets.Style] = [{**sheets.WRAPPED, "bg_color": "#F2F2F2"}] * len(OWN_HEADERS)
        for name in widths:
            colour = sheets.RED if blamed and loose(name) in blamed else sheets.YELLOW if name in corrections else {}
            is_text = row.get(name) in (None, "") and name not in not_text
            styles.append({**colour, **sheets.TEXT} if is_text else colour)
        key, _, _, *written = listing.add([*_own_cells(reject), *map(row.get, widths)], styles)
        record.add(["row", key, *_parts("".join(map(cells.fingerprint, written)))])
    listing.finish()


def _own_cells(reject: RowMessages) -> list[str]:
    texts = [each.text if each.type == "E" else f"Warning: {each.text}" for each in reject.messages]
    fields = dict.fromkeys(each.field for each in reject.messages if each.field)
    return [label(reject.key), "\n".join(texts), ", ".join(fields)]


def _widen(widths: dict[str, int], values: Iterable[tuple[str, Any]], most: int) -> None:
    for name, value in values:
        if value is not None:
            widths[name] = min(most, max(widths[name], len(cells.as_text(value)) + 2))


def _headers(names: Iterable[str]) -> dict[str, str]:
    headers, taken = {}, set(OWN_HEADERS)
    for name in names:
        text = label(name)
        others = (f"{text} (source)" if number == 1 else f"{text} (source {number})" for number in count(1))
        header = text if text not in taken else next(other for other in others if other not in taken)
        taken.add(header)
        headers[header] = name
    return headers


def _parts(text: str) -> list[str]:
    return [text[start : start + cells.PART_CHARS] for start in range(0, len(text), cells.PART_CHARS)]


def read_record(book: "Workbook", path: Path, load: Load) -> SheetRecord:
    """Refuses a workbook that is not a report of this very load."""
    about, fingerprints = None, {}
    for sheet in book.sheets(hidden=True):
        for _, (kind, *rest) in book.rows(sheet) if sheet.startswith(RECORD) else ():
            if kind == "load":
                about = unpack(bytes.fromhex("".join(filter(None, rest))).decode())
            elif kind == "row":
                fingerprints[rest[0]] = "".join(filter(None, rest[1:]))
    again = f"Write one with `batch-assets report {load.pipeline} --out FILE`, and type the corrections into that file."
    if about is None:
        raise ConfigurationError(f"{path} is not a report of ours, or its rejects were copied out of one. {again}")
    uid, name, headers = about
    if uid != load.uid:
        whose = f"{name}, as it was planned another time or in another database" if name == str(load) else name
        raise ConfigurationError(f"{path} is the report of another load: {whose}. This is {load}. {again}")
    return SheetRecord(headers, fingerprints)
