"""Chunk sizes for a cost that is known: so many seconds for each chunk, and so many for each row."""

import pytest

from batch_assets.engine.pacer import Pacer
from batch_assets.ports.target import Pace
from batch_assets_tests.support.tables import pipeline


def sizes(pacer, fixed, per_row, chunks=30):
    seen = []
    for _ in range(chunks):
        seen.append(pacer.size)
        pacer.observe(pacer.size, fixed + per_row * pacer.size)
    return seen


@pytest.fixture
def pacer():
    return Pacer(pipeline(chunk_seconds=1), 128, Pace())


def test_slow_rows_make_chunks_that_fit_the_time_until_they_are_quick_again(pacer):
    assert sizes(pacer, 0, 0.0625)[:3] == [128, 16, 16]
    assert sizes(pacer, 0, 0.001)[:4] == [16, 64, 128, 128]


@pytest.mark.parametrize("fixed", [1.05, 2.7, 40])
def test_a_fixed_cost_above_the_time_does_not_shrink_them(pacer, fixed):
    assert sizes(pacer, fixed, 0.0001)[-20:] == [128] * 20


def test_with_both_costs_the_rows_get_as_long_as_the_fixed_one(pacer):
    assert sizes(pacer, 2, 0.0625)[-1] == 32


def test_a_short_last_chunk_changes_nothing(pacer):
    pacer.observe(3, 0.5)
    assert pacer.size == 128


def test_a_target_may_ask_for_a_slow_start():
    assert sizes(Pacer(pipeline(), 10_000, Pace(1_000, 1.5, 4)), 0, 0.015625, 5) == [4, 16, 64, 96, 96]
