"""Dates and times, also those that Python lacks."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import NamedTuple

from batch_assets.values.spelling import Spelling

_FAR = re.compile(r"(\d{4,7})(-\d\d-\d\d.*?)( BC)?")
_SPAN = re.compile(r"(?:(-?\d+) days? ?)?(?:([-+]?)(\d+):(\d\d)(?::([\d.]+))?)?")


class Moment(NamedTuple):
    near: datetime
    years: int = 0
    """How much later it really is. The calendar repeats every 400 years."""

    @classmethod
    def of(cls, value: date | str, spelling: Spelling) -> "Moment":
        if isinstance(value, str):
            if (far := _FAR.fullmatch(value)) and (far[3] or len(far[1]) > 4):
                year = 1 - int(far[1]) if far[3] else int(far[1])
                near = (400 if year < 2000 else 9200) + year % 400
                return cls(datetime.fromisoformat(f"{near:04}{far[2]}"), year - near)
            value = spelling.moment(value)
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
        years = {1: -400, 9999: 400}.get(moment.year)
        return cls(moment.replace(year=moment.year - years), years) if years else cls(moment)

    def in_utc(self, zone: tzinfo | None = None) -> "Moment":
        """Without an offset it is taken to be in `zone`, or else left alone."""
        near = self.near.replace(tzinfo=zone) if zone and not self.near.tzinfo else self.near
        return Moment(near.astimezone(UTC), self.years) if near.tzinfo else self

    def value(self) -> datetime | str:
        year = self.near.year + self.years
        return self.near.replace(year=year) if 1 <= year <= 9999 else self.text(str(self.near))

    def text(self, near: str) -> str:
        """Gives a text of the near moment its true year."""
        year = self.near.year + self.years
        return f"{year:04}{near[4:]}" if year > 0 else f"{1 - year:04}{near[4:]} BC"


def span_of(text: str) -> timedelta | None:
    if not text or not (found := _SPAN.fullmatch(text)):
        return None
    days, sign, hours, minutes, seconds = found.groups("0")
    if (microseconds := Decimal(seconds) * 10**6) % 1:
        return None
    clock = timedelta(hours=int(hours), minutes=int(minutes), microseconds=int(microseconds))
    return timedelta(int(days)) + (-clock if sign == "-" else clock)
