"""One load for each day. The load's key is the date, and both the scope and the processor use it."""

import batch_assets as ba


def book(row: ba.Row) -> ba.Row:
    if row["cents"] <= 0:
        raise ba.Reject("the amount is not positive", field="cents")
    return {**row, "journal": f"DAY-{ba.load_key()}"}


daily_payments = ba.Pipeline(
    "daily_payments",
    description="Books one day's payments.",
    source=ba.Table("example_raw_payments"),
    process=book,
    target=ba.Table("example_payments"),
    control=ba.Control(where="day = {load}"),
    totals=["cents"],
)
