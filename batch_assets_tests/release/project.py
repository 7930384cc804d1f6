"""A user's pipelines, in the last release's public API. `faults` says what happens at a row."""

from pathlib import Path

import batch_assets as ba

faults = {}


def process(row):
    faults.get(int(row["id"]), bool)()
    if row["name"] == "bad":
        raise ba.Reject("bad name", field="name")
    return {name: row[name] for name in ("id", "name", "amount")}


def send(row):
    with Path("sent").open("a") as file:
        print(row["id"], file=file)
    if row["id"] in (7, 8) and faults:
        raise TimeoutError
    return f"K{row['id']}"


class Seen(ba.Analyzer):
    def on_data(self, batch, data):
        self.state["ids"] = sorted(self.state.get("ids", []) + data)


def declare(name, source, target=None):
    return ba.Pipeline(
        name,
        source=source,
        process=process,
        target=target or ba.Table(f"from_{name}"),
        control=ba.Control(parallel=2, max_batch_size=8),
        chunk_size=3,
        collector=lambda chunk: [int(row["id"]) for row in chunk.written],
        analyzer=Seen(),
        totals="amount",
    )


SOURCES = {
    "table": ba.Table("src"),
    "stamped": ba.Table("stamped"),
    "csv": ba.Files("rows.csv"),
    "xlsx": ba.Files("rows.xlsx"),
}
PIPELINES = {name: declare(name, source) for name, source in SOURCES.items()}
calls = declare("calls", ba.Table("src"), ba.Call(send))
