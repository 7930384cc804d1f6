"""Exact sums."""

from collections.abc import Iterable
from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal
from typing import Any

from batch_assets.model.spelling import Spelling

EXACT = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN)
LARGEST_EXPONENT = 1000


def exact_sum(values: Iterable[Any], spelling: Spelling = Spelling()) -> Decimal:  # noqa: B008 (frozen)
    """Sum with no rounding. A float counts as it prints. NULL, and what is no finite number, counts as nothing."""
    total = Decimal(0)
    for value in values:
        if isinstance(value, str):
            try:
                value = spelling.number(value)
            except ValueError:
                continue
        elif isinstance(value, float):
            value = Decimal(repr(value))
        if isinstance(value, int) or (
            isinstance(value, Decimal) and value.is_finite() and abs(value.adjusted()) < LARGEST_EXPONENT
        ):
            total = EXACT.add(total, value)
    return total


def plus(*terms: str | Decimal) -> Decimal:
    return exact_sum(map(Decimal, terms))


def minus(total: str | Decimal, *terms: str | Decimal) -> Decimal:
    return EXACT.subtract(Decimal(total), plus(*terms))
