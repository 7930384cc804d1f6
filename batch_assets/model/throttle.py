"""How fast, and when, a load may work."""

import math
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from datetime import datetime
from functools import cache
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from batch_assets.errors import ConfigurationError

MINUTES_A_DAY = 24 * 60
WINDOW = re.compile(r"\s*(\d\d?)[:.]([0-5]\d)\s*[-\u2013\u2014]\s*(\d\d?)[:.]([0-5]\d)\s*(\S*)\s*", re.ASCII)
UNITS = {"rows_per_second": "rows", "max_replica_lag": "seconds"}


@dataclass(frozen=True)
class Throttle:
    """Holds over all workers of a pipeline. `pause_when` is the operator's own SQL, run in the target's database."""

    _: KW_ONLY
    rows_per_second: float | None = None
    max_replica_lag: float | None = None
    window: str | None = None
    pause_when: str | None = None

    def __post_init__(self) -> None:
        for name, unit in UNITS.items():
            value = getattr(self, name)
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 < value < math.inf):
                raise ConfigurationError(
                    f"The throttle's {name} must be a number of {unit} above 0, not {value!r}. "
                    "Leave it empty for no limit."
                )
        if self.window is not None:
            parse_window(str(self.window))
        if self.pause_when is not None and not (isinstance(self.pause_when, str) and self.pause_when.strip()):
            raise ConfigurationError(f"The throttle's pause_when must be a query, not {self.pause_when!r}.")


SETTINGS = tuple(field.name for field in fields(Throttle))


class Window(NamedTuple):
    """By the zone's wall clock, in minutes after midnight."""

    start: int
    end: int
    zone: ZoneInfo

    def is_open(self, timestamp: float) -> bool:
        now = datetime.fromtimestamp(timestamp, self.zone)
        minute = now.hour * 60 + now.minute
        return self.start <= minute < self.end if self.start < self.end else not self.end <= minute < self.start


@cache
def parse_window(text: str) -> Window:
    def unread(why: str) -> ConfigurationError:
        return ConfigurationError(f"The throttle's window {text!r} {why}. Write it as '22:00-06:00 Europe/Amsterdam'.")

    if (found := WINDOW.fullmatch(text)) is None:
        raise unread("cannot be read")
    start, end = (int(found[hour]) * 60 + int(found[hour + 1]) for hour in (1, 3))
    if start >= MINUTES_A_DAY or end > MINUTES_A_DAY:
        raise unread("has a time that no day has")
    if start == end:
        raise unread("ends when it starts, which could mean always or never")
    if not found[5]:
        raise unread("names no time zone, and the workers' own may differ")
    zones = {name.casefold(): name for name in available_timezones() - {"localtime"}}
    if (zone := zones.get(found[5].casefold())) is None:
        raise unread(f"names the time zone {found[5]}, which is unknown here")
    return Window(start, end, ZoneInfo(zone))


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    """Checked values by name, from texts such as `rows_per_second=500`. Nothing after the sign lifts that limit."""
    values: dict[str, Any] = {}
    for assignment in assignments:
        given, sign, text = map(str.strip, assignment.partition("="))
        if not sign or (name := given.lower().replace("-", "_")) not in SETTINGS:
            raise ConfigurationError(
                f"{assignment!r} sets nothing. Write NAME=VALUE, with one of {', '.join(SETTINGS)}."
            )
        if name in values:
            raise ConfigurationError(f"{name} is set twice. Give it one value.")
        values[name] = text or None
        if name in UNITS and re.fullmatch(r"[\d_]*\.?\d+(e\d+)?", text, re.ASCII) and not text.startswith("_"):
            number = float(text.replace("_", ""))
            values[name] = int(number) if number.is_integer() else number
    Throttle(**values)
    return values
