"""What a body says about how many rows it has taken."""

import re
from typing import Any

from batch_assets.targets.outside.http.bodies import SHORT

COUNT = r"(?:n|num|number|total)?(?:rows|records|items)?(?:{})(?:rows|records|items)?(?:count)?"
DONE = re.compile(
    COUNT.format("created|inserted|added|updated|upserted|unchanged|saved|stored|imported|written|succeeded|successful")
    + "|successcount"
)
"""These add up."""
SEEN = re.compile(COUNT.format("accepted|received|processed|affected") + "|count")
"""Each of these covers all rows."""
LEFT_OUT = re.compile(COUNT.format("failed|rejected|refused|skipped|ignored|dropped|invalid|unprocessed"))
IN_TEXT = re.compile(
    r"(?:^|[a-z]ed:? )(\d+)(?![\w:-]|\.\d)|(?<![\w/])(?<!of )(\d+)(?= of \d| rows?\b| records?\b| updated)", re.I
)
"""A number at the beginning, after a word such as "saved", or before one such as "rows"."""


def done(fields: dict[str, Any], rows: int) -> int | None:
    """The fewest rows that an object's counts, lists and flags allow. None if it has none."""
    counts = {name: count for name, value in fields.items() if (count := _count(value, rows)) is not None}
    parts = [count for name, count in counts.items() if DONE.fullmatch(name)]
    wholes = [count for name, count in counts.items() if SEEN.fullmatch(name)]
    return min([*wholes, sum(parts)] if parts else wholes, default=None)


def falls_short(text: str, rows: int) -> bool:
    """As with "3 of 4 saved" or a bare 3, for four rows."""
    numbers = [int("".join(each)) for each in IN_TEXT.findall(text[:SHORT].replace(",", "").strip())]
    return bool(numbers) and sum(numbers) < rows


def _count(value: object, rows: int) -> int | None:
    if isinstance(value, list):
        return len(value)
    text = str(value).lower()
    return int(text) if re.fullmatch(r"\d{1,9}", text) else {"true": rows, "false": 0}.get(text)
