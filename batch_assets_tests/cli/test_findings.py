"""How `verify` prints its findings."""

import batch_assets as ba
from batch_assets.cli.findings import print_verification
from batch_assets_tests.support.tables import pipeline


def test_long_values_are_shown_where_they_differ(sqlite, capsys):
    sqlite.execute(*(f"create table {name} (id integer primary key, note text)" for name in ("src", "dst")))
    sqlite.insert("src", [(1, "a" * 100 + " paid")])
    ba.run(pipeline(), sqlite.url)
    sqlite.execute("update dst set note = replace(note, 'paid', 'owed')")
    print_verification(ba.verify(pipeline(), sqlite.url))
    printed = "".join(capsys.readouterr())
    assert [part for part in ("aa paid", "aa owed", "Long values are cut") if part not in printed] == []
