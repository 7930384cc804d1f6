"""Dates before the year 1 and after 9999. Python lacks them, so they travel as PostgreSQL's text.

The calendar repeats every 400 years, so each has a twin that Python can reckon with.
"""

import re
from datetime import UTC, date, datetime, timedelta

from batch_assets.values import dates

FAR = re.compile(r"(\d{5,7}|\d{4}(?=.* BC))(-\d\d-\d\d(?:[ T][-+:.\dZ]+)?)( BC)?", re.ASCII)
ENDLESS = ("infinity", "-infinity")
CYCLE_YEARS, CYCLE = 400, timedelta(days=146_097)
EPOCH = datetime.fromisoformat("1970-01-01")
MICROSECOND = timedelta(microseconds=1)


def twin(text: str) -> tuple[datetime, int] | None:
    """For a far date: the same moment in a year near ours, and the cycles from there to its own."""
    if not (found := FAR.fullmatch(text)):
        return None
    cycles, year = divmod((1 - int(found[1]) if found[3] else int(found[1])) - 2000, CYCLE_YEARS)
    return dates.iso(f"{2000 + year}{found[2]}"), cycles


def moved(moment: date, cycles: int) -> date | str:
    """Undoes `twin`. The result is text only if it has to be."""
    year = moment.year + cycles * CYCLE_YEARS
    if 1 <= year <= 9999:
        return moment.replace(year=year)
    return f"{year if year > 0 else 1 - year:04}{str(moment)[4:]}{' BC' * (year <= 0)}"


def in_utc(moment: datetime) -> date | str:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        cycles = 1 if moment.year > 2000 else -1
        return moved((moment - cycles * CYCLE).astimezone(UTC), cycles)


def to_microseconds(value: date | str) -> int:
    """Since 1970. A value without an offset counts as UTC."""
    moment, cycles = twin(str(value)) or (dates.iso(str(value)), 0)
    since = moment.replace(tzinfo=None) - EPOCH - (moment.utcoffset() or timedelta())
    return since // MICROSECOND + cycles * (CYCLE // MICROSECOND)


def from_microseconds(count: int, *, as_date: bool, zoned: bool) -> date | str:
    cycles, rest = divmod(count, CYCLE // MICROSECOND)
    moment = (EPOCH + rest * MICROSECOND).replace(tzinfo=UTC if zoned else None)
    return moved(moment.date() if as_date else moment, cycles)
