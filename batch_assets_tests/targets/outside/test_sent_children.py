"""The report does not pass over children that a processor has kept from a target outside the database."""

import pytest

import batch_assets as ba
from batch_assets.engine.session import Session
from batch_assets.reports.reconciliation import reconcile


@pytest.mark.parametrize(
    ("process", "said"),
    [(None, []), (lambda row: {"id": row["id"]}, ["Only 0 of the 2 that count as written were sent as lines"])],
)
def test_the_report_counts_the_children_that_were_sent(sqlite, process, said):
    sqlite.execute(
        "create table heads (id integer primary key)",
        "create table lines (id integer primary key, head int)",
        "insert into heads values (1), (2)",
        "insert into lines values (1, 1), (2, 1), (3, 2)",
    )

    def create(row):
        if row["id"] == 2:
            raise ba.Reject("no")

    source = ba.Table("heads", children={"lines": ba.Table("lines", on={"head": "id"})})
    declared = ba.Pipeline("p", source=source, process=process, target=ba.Call(create))
    ba.run(declared, sqlite.url)

    with Session(declared, sqlite.url) as session:
        checks = reconcile(session, session.ledger.loads.latest("p", "default")).checks
    assert [each.sentence.partition(". ")[0] for each in checks if each.name == "sent rows of lines"] == said
