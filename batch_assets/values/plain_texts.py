"""Whole columns of text that are proven to fit, with no Python object for each value.

A pattern proves only the usual spellings. What it leaves is for `fitting`, which must give the same for the rest.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import polars as pl
import pyarrow as pa

from batch_assets.values.columns import Column, Kind
from batch_assets.values.frames import dtype_of
from batch_assets.values.spelling import TRUTHS, Spelling

_YEAR = "(?:[1-8][0-9]{3}|9[0-8][0-9]{2}|99[0-8][0-9]|999[0-8])"
_LEAP_YEAR = "(?:[1-9][0-9](?:0[48]|[2468][048]|[13579][26])|(?:[2468][048]|[13579][26])00)"
_MONTH_AND_DAY = "(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1[0-9]|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)|(?:0[13578]|1[02])-31)"
_DAY = f"(?:(?:{_YEAR}|9999)-{_MONTH_AND_DAY}|{_LEAP_YEAR}-02-29)"
_MOVABLE_DAY = f"(?:{_YEAR}-{_MONTH_AND_DAY}|{_LEAP_YEAR}-02-29)"
"""No offset takes it out of Python's calendar."""
_OFFSET = "(?:Z|[-+](?:0[0-9]|1[0-4])(?::?[0-5][0-9])?)"
_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_UTC = (None, "UTC", "Etc/UTC", "GMT")
_DATE_FORMAT = re.compile(r"%([dmY])([-./]?)%([dmY])\2%([dmY])(?: %H:%M(?::%S(?:\.%f)?)?(?:%z)?)?")


def has_rule(column: Column) -> bool:
    return column.kind in _RULES and column.form is None


def plain_texts(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    """Each text as databases spell its value. Null for one that is not proven to fit the column exactly."""
    return _RULES[column.kind](texts, column, spelling)


def typed(plain: pl.Series, column: Column) -> pl.Series | None:
    """What `plain_texts` gave, in the column's type. None for local times, which only the database can place."""
    dtype = dtype_of(column)
    if dtype == pl.String:
        return plain
    match column.kind:
        case Kind.BOOLEAN:
            return plain == "true"
        case Kind.FLOAT:
            return plain.cast(pl.Float64).cast(dtype)
        case Kind.TIME:
            return from_iso("2000-01-01 " + plain, pa.timestamp("us")).dt.time()
        case Kind.DATE:
            return from_iso(plain, pa.date32())
        case Kind.DATETIME if column.zoned:
            with suppress(pa.ArrowInvalid):  # unless one lacks an offset
                return from_iso(plain, pa.timestamp("us", "UTC"))
            if column.zone not in _UTC:
                return None
            with_clock = plain.zip_with(plain.str.len_bytes() > 10, plain + " 00:00")
            return from_iso(plain.zip_with(~_is_local(plain), with_clock + "Z"), pa.timestamp("us", "UTC"))
        case Kind.DATETIME:
            return from_iso(plain, pa.timestamp("us"))
    return plain.cast(dtype)


def _is_local(moments: pl.Series) -> pl.Series:
    return ~moments.str.contains(f":.*{_OFFSET}$")


def from_iso(plain: pl.Series, kind: pa.DataType) -> pl.Series:
    """Reads ISO 8601, several times as fast as Polars. Raises ArrowInvalid for a day that does not exist."""
    return pl.Series(plain.name, plain.to_arrow(compat_level=pl.CompatLevel.oldest()).cast(kind))


def _where(texts: pl.Series, is_proven: pl.Series) -> pl.Series:
    return texts if is_proven.all() else texts.zip_with(is_proven, texts.clear(1))


def _matching(texts: pl.Series, pattern: str) -> pl.Series:
    return _where(texts, texts.str.contains(f"^(?:{pattern})$"))


def _text(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    if column.length is None or (texts.str.len_bytes() <= column.length).all():
        return texts
    return _where(texts, texts.str.len_chars() <= column.length)


def _integer(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    texts = _matching(texts, "-?[0-9]{1,18}")
    if (bits := column.bits or 64) >= 64:
        return texts
    return _where(texts, texts.cast(pl.Int64).is_between(-(1 << bits - 1), 1 << bits - 1, "left"))


def _with_point(texts: pl.Series, spelling: Spelling) -> pl.Series:
    """Without separators of thousands, where the declared mark of decimals leaves no doubt of those."""
    if spelling.comma_suspected:
        texts = _where(texts, ~texts.str.contains("^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"))
    elif mark := spelling.decimal:
        gap = "," if mark == "." else "."
        if texts.str.contains(gap, literal=True).any():
            texts = _matching(texts, f"[^{gap}]*|-?[1-9][0-9]{{0,2}}(?:[{gap}][0-9]{{3}})+(?:[{mark}][0-9]+)?")
            texts = texts.str.replace_all(gap, "", literal=True)
    return texts.str.replace(",", ".", literal=True) if spelling.comma_suspected or spelling.decimal == "," else texts


def _decimal(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    scale = 100 if column.scale is None else column.scale
    digits = 100 if column.precision is None else column.precision - scale
    if scale < 0 or digits < 0:
        return texts.clear(len(texts))
    whole = f"[0-9]{{1,{min(digits, 100)}}}" if digits else "0"
    fraction = f"[0-9]{{1,{min(scale, 100)}}}" if scale else "0"
    return _matching(_with_point(texts, spelling), rf"-?{whole}(?:\.{fraction}0{{0,8}})?")


def _float(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    """A float keeps any few digits, and also all those with which it prints."""
    if column.scale is not None:
        return texts.clear(len(texts))
    texts = _matching(_with_point(texts, spelling), r"-?[0-9]{1,30}(?:\.[0-9]{1,30})?")
    is_short = texts.str.len_bytes() <= (6 if column.bits == 32 else 15)
    if is_short.all():
        return texts
    printed = texts.cast(pl.Float64).cast(dtype_of(column)).cast(pl.String)
    return _where(texts, is_short | (printed == texts))


def _boolean(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    words = {form(word): str(truth).lower() for word, truth in TRUTHS.items() for form in (str, str.upper, str.title)}
    return texts.replace_strict(words, default=None, return_dtype=pl.String)


def _uuid(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    return _matching(texts.str.to_lowercase(), _UUID)


def _clock(column: Column) -> str:
    places = 6 if column.scale is None else column.scale
    fraction = f"[0-9]{{1,{places}}}0{{0,{6 - places}}}" if places else "0{1,6}"
    return rf"(?:[01][0-9]|2[0-3]):[0-5][0-9](?::[0-5][0-9](?:\.{fraction})?)?"


def _time(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    return texts.clear(len(texts)) if column.zoned else _matching(texts, _clock(column))


def _date(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    return _matching(_year_first(texts, spelling), _DAY)


def _datetime(texts: pl.Series, column: Column, spelling: Spelling) -> pl.Series:
    texts, clock = _year_first(texts, spelling), f"[T ]{_clock(column)}"
    if not column.zoned:
        return _matching(texts, f"{_DAY}(?:{clock})?")
    texts = _matching(texts, f"{_MOVABLE_DAY}(?:{clock}{_OFFSET}?)?")
    if column.zone in _UTC or not (is_local := _is_local(texts)).any():
        return texts
    days = texts.str.head(10)
    unsure = [day for day in days.filter(is_local).unique() if not _is_steady(column.zone, day)]
    return _where(texts, ~(is_local & days.is_in(unsure)))


@lru_cache(maxsize=2**16)
def _is_steady(zone: str, day: str) -> bool:
    """Whether each time of that day happens just once."""
    try:
        first = datetime.combine(date.fromisoformat(day), time(), ZoneInfo(zone))
    except (ZoneInfoNotFoundError, ValueError):
        return False
    ends = (first, first + timedelta(days=1))
    return len({end.replace(fold=fold).utcoffset() for end in ends for fold in (0, 1)}) == 1


def _year_first(texts: pl.Series, spelling: Spelling) -> pl.Series:
    """Days in the declared format, put in the order of ISO 8601. Other texts stay, where that order is clear."""
    if not spelling.date_format:
        return texts
    others = texts.clear(len(texts)) if re.match(r"%Y.?%d", spelling.date_format) else texts
    if not (found := _DATE_FORMAT.fullmatch(spelling.date_format)):
        return others
    order, gap = (found[1], found[3], found[4]), found[2]
    widths = {"Y": "{4}"} | dict.fromkeys("md", "{1,2}" if gap else "{2}")
    day = re.escape(gap).join(f"(?<{part}>[0-9]{widths[part]})" for part in order)
    parts = texts.str.extract_groups(f"^{day}(?<clock> .*)?$").struct.unnest()
    ordered = parts.select(
        pl.format("{}-{}-{}{}", "Y", pl.col("m").str.zfill(2), pl.col("d").str.zfill(2), pl.col("clock").fill_null(""))
    )
    return ordered.to_series().fill_null(others).alias(texts.name)


_RULES: dict[Kind, Callable[[pl.Series, Column, Spelling], pl.Series]] = {
    Kind.TEXT: _text,
    Kind.INTEGER: _integer,
    Kind.DECIMAL: _decimal,
    Kind.FLOAT: _float,
    Kind.BOOLEAN: _boolean,
    Kind.UUID: _uuid,
    Kind.TIME: _time,
    Kind.DATE: _date,
    Kind.DATETIME: _datetime,
}
