"""Our side of the benchmark, with no tuning beyond the number of processes."""

import batch_assets as ba
from benchmarks.rule import frame_rule, row_rule, sql_rule


def customers(name, process=None, **control):
    return ba.Pipeline(
        name,
        source=ba.Table("raw_customers"),
        process=process,
        target=ba.Table("customers"),
        control=ba.Control(parallel=2, **control),
    )


def posted(parallel, concurrency=1):
    return ba.Pipeline(
        f"posted_{parallel}" if concurrency == 1 else f"concurrent_{concurrency}",
        source=ba.Table("raw_customers"),
        target=ba.Http("${SLOW_SERVICE}", concurrency=concurrency),
        control=ba.Control(parallel=parallel),
    )


clean = row_rule(ba.Reject)

copy = customers("copy")
rows = customers("rows", clean)
frame = customers("frame", ba.Frame(frame_rule))
sql = customers("sql", ba.Sql(sql_rule("{chunk}", key="_row, id")))

# With two processes, each loop is two batches.
loops_1 = customers("loops_1", clean, max_loops=1)
loops_4 = customers("loops_4", clean, max_loops=4)
loops_25 = customers("loops_25", clean, max_loops=25)
loops_250 = customers("loops_250", clean, max_loops=250)

posted_1 = posted(1)
posted_20 = posted(20)
concurrent_20 = posted(1, 20)
