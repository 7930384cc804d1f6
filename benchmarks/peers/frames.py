"""What the peers that use Polars share."""

import polars as pl

from benchmarks.rule import frame_rule

MONEY = pl.Decimal(18, 2)


def judged(frame):
    """The rows for each table."""
    frame = frame_rule(frame)
    return {
        "customers": frame.filter(pl.col("_reject").is_null()).drop("_reject"),
        "rejects": frame.select("id", message="_reject").drop_nulls(),
    }


def to_arrow(frame):
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())
