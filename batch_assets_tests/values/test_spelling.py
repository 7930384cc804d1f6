from datetime import date, datetime, time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from batch_assets.values.spelling import Spelling

DATABASE = Spelling()
FILE = Spelling(typed_by_people=True)
SEMICOLONS = Spelling(typed_by_people=True, comma_suspected=True)
COMMA = Spelling(typed_by_people=True, decimal=",")
POINT = Spelling(typed_by_people=True, decimal=".")


def dated(pattern):
    return Spelling(typed_by_people=True, date_format=pattern)


@pytest.mark.parametrize(
    ("spelling", "text", "expected"),
    [
        (DATABASE, "12345678901234567890123456789012.89", "12345678901234567890123456789012.89"),
        (DATABASE, " -1.5e3 ", "-1.5E+3"),
        (DATABASE, "NaN", "NaN"),
        (DATABASE, "-Infinity", "-Infinity"),
        (FILE, "1.000", "1.000"),
        (FILE, "1,234.50", "1234.50"),
        (FILE, "1,000,000", "1000000"),
        (FILE, "12,34,567.5", "1234567.5"),
        (FILE, "1'234.5", "1234.5"),
        (FILE, "12.50-", "-12.50"),
        (FILE, "(1,234.50)", "-1234.50"),
        (FILE, "\u22127", "-7"),
        (POINT, "1,000", "1000"),
        (COMMA, "1.000", "1000"),
        (COMMA, "1,000", "1.000"),
        (COMMA, "1.111,11", "1111.11"),
        (COMMA, "1\u202f111,11-", "-1111.11"),
        (COMMA, "123456789012345678901234567890,12-", "-123456789012345678901234567890.12"),
        (SEMICOLONS, "1,5", "1.5"),
        (SEMICOLONS, "1.5", "1.5"),
        (SEMICOLONS, "0.125", "0.125"),
        (SEMICOLONS, "1.111,11", "1111.11"),
    ],
)
def test_a_number_is_read_exactly(spelling, text, expected):
    assert str(spelling.number(text)) == expected


@pytest.mark.parametrize(
    ("spelling", "text", "cause"),
    [
        (DATABASE, "1,000.5", "not a number"),
        (FILE, "1,000", "ambiguous.*decimal="),
        (FILE, "1,5", "decimal=','"),
        (SEMICOLONS, "1.000", "ambiguous.*decimal="),
        (SEMICOLONS, "1.000-", "ambiguous"),
        (COMMA, "1.5", "decimal=','"),
        (COMMA, "0.125", "decimal=','"),
        (COMMA, "31.12.2024", "not a number"),
        (POINT, "1,5", "decimal='.'"),
        (POINT, "1,000 000", "not a number"),
    ],
)
def test_a_number_in_doubt_is_refused(spelling, text, cause):
    with pytest.raises(ValueError, match=cause):
        spelling.number(text)


@pytest.mark.parametrize("spelling", [DATABASE, FILE, COMMA, SEMICOLONS])
@pytest.mark.parametrize(
    "text", ["", ".", ",", "-", "1_000", "٣", "²", "sNaN", "NaN1", "--1", "-1-", "(-1)", "5%", "$5", "1e" + "9" * 30]
)
def test_what_python_accepts_by_accident_is_no_number(spelling, text):
    for read in (spelling.number, spelling.integer):
        with pytest.raises(ValueError, match="not a number"):
            read(text)


@given(st.decimals(-(10**15), 10**15, places=2))
def test_grouped_numbers_come_back_in_either_convention(number):
    text = f"{number:,}"
    assert POINT.number(text) == FILE.number(text) == number
    assert COMMA.number(text.translate(str.maketrans(",.", ".,"))) == number


@pytest.mark.parametrize(
    ("spelling", "text", "expected"),
    [
        (DATABASE, "9007199254740993", 2**53 + 1),
        (DATABASE, "1.000", 1),
        (DATABASE, "1e3", 1000),
        (FILE, "007", 7),
        (FILE, "12.0", 12),
        (FILE, "12-", -12),
        (COMMA, "1.000", 1000),
        (POINT, "1.000", 1),
    ],
)
def test_integers(spelling, text, expected):
    assert repr(spelling.integer(text)) == repr(expected)


@pytest.mark.parametrize(
    ("spelling", "text", "cause"),
    [
        (FILE, "1.000", "ambiguous"),
        (FILE, "1,000", "ambiguous"),
        (FILE, "1.5", "whole"),
        (FILE, "NaN", "whole"),
        (FILE, "4.00638E+12", "lost its last digits"),
        (DATABASE, "1e999999", "too large"),
    ],
)
def test_integers_in_doubt_are_refused(spelling, text, cause):
    with pytest.raises(ValueError, match=cause):
        spelling.integer(text)


@pytest.mark.parametrize(
    ("spelling", "text", "expected"),
    [
        (DATABASE, "2024-03-04", "2024-03-04T00:00:00"),
        (DATABASE, "2024-03-04 12:00:00.5+02", "2024-03-04T12:00:00.500000+02:00"),
        (DATABASE, "2024-03-04T12:00:00.1234560Z", "2024-03-04T12:00:00.123456+00:00"),
        (DATABASE, "20240304", "2024-03-04T00:00:00"),
        (FILE, "20240304123000", "2024-03-04T12:30:00"),
        (FILE, "2024/3/4", "2024-03-04T00:00:00"),
        (FILE, "25.03.2024 7:05", "2024-03-25T07:05:00"),
        (FILE, "3/25/2024 12:05 AM", "2024-03-25T00:05:00"),
        (FILE, "03/03/2024", "2024-03-03T00:00:00"),
        (FILE, "04-MAR-2024", "2024-03-04T00:00:00"),
        (FILE, "Monday, March 4th, 2024", "2024-03-04T00:00:00"),
        (FILE, "Mon, 04 Mar 2024 10:00:00 GMT", "2024-03-04T10:00:00+00:00"),
        (dated("%d/%m/%Y"), "03/04/2024", "2024-04-03T00:00:00"),
        (dated("%m/%d/%Y"), "03/04/2024 13:30", "2024-03-04T13:30:00"),
        (dated("%d.%m.%Y %H:%M"), "03.04.2024", "2024-04-03T00:00:00"),
        (dated("%d.%m.%Y"), "2024-03-04", "2024-03-04T00:00:00"),
        (dated("%Y-%d-%m"), "2024-03-04", "2024-04-03T00:00:00"),
        (dated("%d%m%Y"), "03042024", "2024-04-03T00:00:00"),
    ],
)
def test_moments(spelling, text, expected):
    assert spelling.moment(text).isoformat() == expected


@pytest.mark.parametrize(
    ("spelling", "text", "cause"),
    [
        (FILE, "03/04/2024", "ambiguous.*date_format='%d/%m/%Y' or date_format='%m/%d/%Y'"),
        (FILE, "03.04.2024 10:00", "ambiguous"),
        (FILE, "25/03/24", "no century"),
        (FILE, "2023-02-29", "calendar"),
        (FILE, "00000000", "null="),
        (FILE, "45355", "not a date"),
        (FILE, "2024-03-04 10:00 CET", "time of day"),
        (DATABASE, "2024-03-04 12:00:00.1234567", "finer than a microsecond"),
        (DATABASE, "2024-W10-1", "not a date"),
        (DATABASE, "2024-03-04+02:00", "not a date"),
        (DATABASE, "2024-03-04 24:00:00", "does not exist"),
        (DATABASE, "25/03/2024", "not a date"),
        (dated("%d/%m/%Y"), "03/25/2024", "date_format='%d/%m/%Y'"),
        (dated("%Y-%d-%m"), "2024-03-25", "date_format"),
        (dated("%Y%m%d"), "2024111", "date_format"),
    ],
)
def test_moments_in_doubt_are_refused(spelling, text, cause):
    with pytest.raises(ValueError, match=cause):
        spelling.moment(text)


@given(st.dates(date(1000, 1, 1)), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y%m%d", "%d %b %Y"]))
def test_a_date_is_right_or_called_ambiguous(day, pattern):
    text, midnight = day.strftime(pattern), datetime.combine(day, time())
    assert dated(pattern).moment(text) == midnight
    if pattern[1:5] in ("d/%m", "m/%d", "d.%m") and day.month != day.day <= 12:
        with pytest.raises(ValueError, match="ambiguous"):
            FILE.moment(text)
    else:
        assert FILE.moment(text) == midnight


@pytest.mark.parametrize(
    ("text", "expected"),
    [("12:00+02:00", "12:00:00+02:00"), ("235959", "23:59:59"), ("1:05 pm", "13:05:00"), ("12:00 PM", "12:00:00")],
)
def test_times_of_day(text, expected):
    assert FILE.clock(text).isoformat() == expected


@pytest.mark.parametrize("text", ["12", "25:00", "13:00 pm", "10:00:00.0000001", "10:30.5"])
def test_times_in_doubt_are_refused(text):
    with pytest.raises(ValueError, match=r"time of day|AM or PM|microsecond"):
        FILE.clock(text)


def test_truth_values():
    assert [FILE.truth(text) for text in ("TRUE", " no", "1", "f", "X")] == [True, False, True, False, True]
    for spelling, text in ((DATABASE, "X"), (FILE, "2"), (FILE, "maybe")):
        with pytest.raises(ValueError, match="truth value"):
            spelling.truth(text)


def test_a_number_is_a_decimal():
    assert COMMA.number("0,1") + COMMA.number("0,2") == Decimal("0.3")
