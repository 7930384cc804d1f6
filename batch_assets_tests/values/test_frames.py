from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import polars as pl
import pytest

from batch_assets.values.columns import Column, Kind
from batch_assets.values.frames import frame_of_rows

MONEY = Column("x", Kind.DECIMAL, "numeric(5,2)", precision=5, scale=2)
DATE = Column("x", Kind.DATE, "date")
NOON = datetime(2024, 1, 1, 12, tzinfo=timezone(timedelta(hours=2)))


def series_of(values, column):
    frame, unheld = frame_of_rows([{"x": value} for value in values], [column] if column else [])
    return frame["x"], [(row, name) for row, name, _ in unheld]


@pytest.mark.parametrize(
    ("values", "column", "dtype", "expected"),
    [
        ([1, 0.1, None], MONEY, pl.Decimal(5, 2), [Decimal(1), Decimal("0.1"), None]),
        ([1, 0.1], Column("x", Kind.DECIMAL), pl.String, ["1", "0.1"]),
        (["2024-02-29"], DATE, pl.Date, [date(2024, 2, 29)]),
        ([0, 1], Column("x", Kind.BOOLEAN), pl.Boolean, [False, True]),
        (["", None, "long  "], Column("x", Kind.TEXT, length=4), pl.String, ["", None, "long  "]),
        ([], DATE, pl.Date, []),
        ([None] * 200 + [2**53 + 1], Column("x", Kind.ANY), pl.Int64, [None] * 200 + [2**53 + 1]),
        ([2**64], None, pl.Int128, [2**64]),
        ([1, 0.5], None, pl.Float64, [1.0, 0.5]),
        ([Decimal("0.5"), 7, Decimal("0.125")], None, pl.Decimal(38, 3), [Decimal("0.5"), 7, Decimal("0.125")]),
        ([UUID(int=1)], None, pl.String, ["00000000-0000-0000-0000-000000000001"]),
        ([NOON], None, pl.Datetime("us", "UTC"), [datetime(2024, 1, 1, 10, tzinfo=UTC)]),
    ],
)
def test_values_are_typed_without_loss(values, column, dtype, expected):
    series, unheld = series_of(values, column)

    assert (series.dtype, series.to_list(), unheld) == (dtype, expected, [])


@pytest.mark.parametrize(
    ("values", "column"),
    [
        ([1.005], MONEY),
        ([1000], MONEY),
        ([Decimal("NaN")], MONEY),
        (["2024-02-29 12:00"], DATE),
        (["infinity"], DATE),
        (["soon"], DATE),
        ([1.5], Column("x", Kind.INTEGER)),
        ([2**63], Column("x", Kind.INTEGER)),
        ([NOON], Column("x", Kind.DATETIME)),
        ([1, "1"], None),
        ([0.5, 2**53 + 1], None),
        ([NOON, NOON.replace(tzinfo=None)], None),
    ],
)
def test_a_value_that_would_change_is_listed_by_row_and_column(values, column):
    series, unheld = series_of(values, column)

    assert (unheld, series[-1]) == ([(len(values) - 1, "x")], None)


def test_a_missing_key_is_null():
    assert frame_of_rows([{"a": 1}, {"b": "x"}])[0].to_dicts() == [{"a": 1, "b": None}, {"a": None, "b": "x"}]
