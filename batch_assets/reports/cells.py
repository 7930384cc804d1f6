"""Values in a form that every spreadsheet keeps as it is, through any number of saves."""

import hashlib
import re
from base64 import b64encode
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

from batch_assets.values.codec import split, to_json
from batch_assets.values.totals import EXACT

Cell: TypeAlias = str | bool | int | float | Decimal | date | None

EXCEL_DIGITS = 15
CELL_CHARS = 32_767
PART_CHARS = 10_000
"""So many characters fit in a cell whatever they are: Excel counts some of them twice."""
CUT = " … [cut: the whole value is on the sheet Long values]"
FINGERPRINT_CHARS = 8

# Excel believes in 29 February 1900, so programs disagree about the days before it.
FIRST_DAY = date(1900, 3, 1)
# Spreadsheets drop or rewrite control characters, so each is shown as its symbol from Unicode's Control Pictures.
PICTURES = {code: 0x2400 + code for code in range(32) if code != ord("\n")}
UNWRITABLE = re.compile("[\ud800-\udfff\ufffe\uffff]")
# Text that readers or writers of xlsx take for an escape or for markup is broken up by an invisible word joiner.
JOINER = "\u2060"
MARKUP = re.compile(r"(?<=_)(?=x[0-9A-Fa-f]{1,4}_)|(?<=x)(?=005F_)|(?<=^<)(?=r>.*</r>\Z)", re.DOTALL)
SPECIAL = re.compile("[\0-\t\v-\x1f\ud800-\udfff\ufffe\uffff]|_x|x005F_|^<r>")


def shown(value: Any) -> Cell:
    """A number or a date where a spreadsheet holds it exactly, and text otherwise. Empty text is an empty cell."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int | float | Decimal) and is_exact(value):
        return value
    if isinstance(value, datetime):
        if value.tzinfo is None and not value.microsecond and value.date() >= FIRST_DAY:
            return value
    elif isinstance(value, date) and value >= FIRST_DAY:
        return value
    text = visible(as_text(value))
    return text[:PART_CHARS] + CUT if is_too_long(text) else text or None


def as_text(value: Any) -> str:
    if isinstance(value, bytes | bytearray | memoryview):
        return f"0x{value.hex()}"
    if isinstance(value, Decimal):
        return format(value, "f") if value.is_finite() and abs(value.adjusted()) < 100 else str(value)
    return to_json(split(value)[0]) if isinstance(value, dict | list | tuple) else str(value)


def visible(text: str) -> str:
    if not SPECIAL.search(text):
        return text
    return MARKUP.sub(JOINER, UNWRITABLE.sub("\ufffd", text.translate(PICTURES)))


def restored(text: str, original: str) -> str:
    """Undoes `visible` in text that someone edited. Raises ValueError where that has two readings."""
    if "\ufffd" in text and UNWRITABLE.search(original):
        raise ValueError("still has \ufffd, which stands for a character that a workbook cannot hold. Replace it")
    controls = {picture: code for code, picture in PICTURES.items() if chr(code) in original and chr(picture) in text}
    if twofold := [chr(picture) for picture in controls if chr(picture) in original]:
        raise ValueError(f"has {twofold[0]}, which stands both for itself and for a control character. Remove it")
    return (text.replace(JOINER, "") if MARKUP.search(original) else text).translate(controls)


def is_too_long(text: str) -> bool:
    return len(text) > PART_CHARS and len(text.encode("utf-16-le")) > 2 * CELL_CHARS


def is_exact(value: int | float | Decimal) -> bool:
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if not number.is_finite() or not -EXCEL_DIGITS < number.adjusted() < EXCEL_DIGITS:
        return False
    return len(number.normalize(EXACT).as_tuple().digits) <= EXCEL_DIGITS


def as_displayed(value: int | float | Decimal) -> Decimal:
    """A cell's number as its spreadsheet shows it: 0.3 for 0.1 + 0.2."""
    return Decimal(value) if isinstance(value, int) else Decimal(f"{float(value) + 0.0:.{EXCEL_DIGITS}g}")


def fingerprint(cell: Any) -> str:
    """The same for a cell as it was written and as it is read back, unless someone changed it."""
    if cell is None or cell == "":
        return "-" * FINGERPRINT_CHARS
    if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool):
        form = f"number {as_displayed(cell).normalize(EXACT)}"
    elif isinstance(cell, date):
        form = f"moment {to_the_second(cell)}"
    else:
        form = f"{type(cell).__name__} {cell}"
    return b64encode(hashlib.blake2b(form.encode(errors="replace"), digest_size=6).digest(), b".!").decode()


def to_the_second(cell: date) -> datetime:
    """Spreadsheets keep a moment as a fraction of a day, which comes back a few microseconds off."""
    if not isinstance(cell, datetime):
        return datetime.combine(cell, time())
    whole = cell.replace(microsecond=0)
    return whole + timedelta(seconds=1) if cell.microsecond > 500_000 and whole.year < 9999 else whole
