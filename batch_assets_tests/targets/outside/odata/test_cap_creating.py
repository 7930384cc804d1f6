"""Creating entities in SAP's CAP server. What it holds is read from its own database."""

from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import pytest

import batch_assets as ba
from batch_assets.engine.session import Session
from batch_assets.reports.dry_run import dry_run
from batch_assets.targets.outside.http.connection import Connection
from batch_assets_tests.targets.outside.loads import arrived, fates, run
from batch_assets_tests.targets.outside.odata.loads import findings, giving, key_map, said

pytestmark = pytest.mark.services

ITEMS = (
    "select o.legacyID, i.quantity, i.unitPrice from Northwind_OrderItems i "
    "left join Northwind_Orders o on o.ID = i.order_ID order by 1, 2"
)


def batches(cap):
    return [call for call in cap.calls() if call["method"] == "POST" and "$batch" in call["url"]]


def customers(count):
    return [{"legacy_id": f"C{n}", "company_name": f"Company {n}", "country": "NL"} for n in range(count)]


def test_files_with_children_are_copied_in_their_own_spelling(sqlite, cap, entities, tmp_path, caplog):
    (tmp_path / "orders.csv").write_text(
        "no;Legacy ID;Order Date;freight\n1;71;03.04.2024;1.234,50\n2;72;;\n3;73;31.12.2023;0,005\n4;74;01.01.2024;1\n"
    )
    (tmp_path / "items.csv").write_text("order_no,quantity,unit_price\n1,2,9.50\n1,3,0.10\n4,1,1\n4,1.5,1\n")
    items = ba.Files(tmp_path / "items.csv", on={"order_no": "no"})
    source = ba.Files(tmp_path / "orders.csv", key="no", decimal=",", date_format="%d.%m.%Y", children={"items": items})
    declared = ba.Pipeline("p", source=source, target=entities("Orders"))

    with Session(declared, sqlite.url) as session:
        planned = dry_run(session, "default", rows=9)
    assert [each.fate for each in planned.sample] == ["written", "written", "rejected", "rejected"]
    assert "Orders lacks or computes the source's no, so that is left out." in planned.notes
    assert sum("`settle`" in note for note in planned.notes) == 1
    assert batches(cap) == []

    assert fates(run(declared, sqlite)) == ("COMPLETED", 2, 2, 0)

    held = cap.rows("select legacyID, orderDate, freight, ID from Northwind_Orders order by 1")
    assert [row[:3] for row in held] == [(71, "2024-04-03", 1234.5), (72, None, None)]
    assert cap.rows(ITEMS) == [(71, 2, 9.5), (71, 3, 0.1)]
    assert key_map(sqlite) == {"1": held[0][3], "2": held[1][3]}
    assert said(sqlite, "SOURCE_KEY, FIELD") == [("3", "freight"), ("4", "items[1].quantity")]
    assert findings(declared, sqlite) == []


def test_each_error_detail_is_a_message_that_names_its_cell(sqlite, cap, entities):
    items = [{"quantity": 1}, {"quantity": 0, "Discount": 0.7}]
    rows = [
        {"legacy_id": 1, "items": items[:1]},
        {"legacy_id": 2, "FREIGHT": -1, "items": items},
        {"legacy_id": 3, "customer_id": UUID(int=5), "items": []},
        {"legacy_id": 4, "items": None},
    ]

    assert fates(run(giving(sqlite, rows, entities("Orders")), sqlite)) == ("COMPLETED", 2, 2, 0)

    assert said(sqlite, "SOURCE_KEY, FIELD, MSG_ID") == [
        ("2", "FREIGHT", "ASSERT_RANGE"),
        ("2", "items[1].Discount", "DISCOUNT"),
        ("2", "items[1].quantity", "ASSERT_RANGE"),
        ("3", "customer_id", "ASSERT_TARGET"),
    ]
    assert cap.rows("select legacyID from Northwind_Orders order by 1") == [(1,), (4,)]
    assert cap.rows(ITEMS) == [(1, 1, None)]
    assert len(batches(cap)) == 1


def test_a_unique_violation_rejects_its_row(sqlite, cap, entities):
    rows = [{"name": "Tea"}, {"name": "Tea"}, {"name": "Rum"}]

    assert fates(run(giving(sqlite, rows, entities("Products")), sqlite)) == ("COMPLETED", 2, 1, 0)

    assert said(sqlite, "SOURCE_KEY, MSG_ID, MESSAGE") == [
        ("2", "SQLITE_CONSTRAINT_UNIQUE", "UNIQUE constraint failed: Northwind_Products.name")
    ]
    held = dict(cap.rows("select name, cast(ID as text) from Northwind_Products"))
    assert key_map(sqlite) == {"1": held["Tea"], "3": held["Rum"]}


def test_rows_behind_a_failure_are_sent_again_if_the_server_stops_there(sqlite, cap, entities, monkeypatch):
    def without_preference(self, method, url, *, headers, content=None):
        return request(self, method, url, headers=headers | {"Prefer": "other"}, content=content)

    request = Connection.request
    monkeypatch.setattr(Connection, "request", without_preference)
    rows = [{"name": name} for name in "abacad"]

    assert fates(run(giving(sqlite, rows, entities("Products")), sqlite)) == ("COMPLETED", 4, 2, 0)

    assert cap.rows("select name from Northwind_Products order by 1") == [(name,) for name in "abcd"]
    assert [call["body"].count("POST Products") for call in batches(cap)] == [6, 3, 1]


def test_a_warning_is_kept(sqlite, entities):
    rows = [customers(1)[0] | {"postal_code": None}]

    assert fates(run(giving(sqlite, rows, entities("Customers")), sqlite)) == ("COMPLETED", 1, 0, 0)

    assert said(sqlite, "MSG_TYPE, MSG_ID, FIELD, MESSAGE") == [
        ("W", "NO_POSTAL_CODE", "postal_code", "The address has no postal code")
    ]


SAMPLES = [
    ("aString", "é'\"\\\r\n--x 😀", "é'\"\\\r\n--x 😀"),
    ("aString", 12, "12"),
    ("aBoolean", "yes", 1),
    ("aByte", 255, 255),
    ("anSByte", -128, -128),
    ("anInt16", "-32768", -32768),
    ("anInt32", 7.0, 7),
    ("anInt64", 2**53 - 1, 2**53 - 1),
    ("aDecimal", Decimal("12345678901.23450000"), 12345678901.2345),
    ("anyDecimal", Decimal("1E+3"), 1000),
    ("aSingle", 0.1, 0.1),
    ("aDouble", 1e-300, 1e-300),
    ("aDate", date(1899, 12, 31), "1899-12-31"),
    ("aDate", "9999-12-31 00:00:00", "9999-12-31"),
    ("aTime", time(7, 5, 9), "07:05:09"),
    ("aDateTime", datetime(2024, 1, 1, 1, tzinfo=timezone(timedelta(hours=2))), "2023-12-31T23:00:00"),
    ("aDateTime", "2024-06-01 12:00:10", "2024-06-01T12:00:10"),
    ("aTimestamp", datetime(1960, 1, 1, 0, 0, 0, 120000, UTC), "1960-01-01T00:00:00.120Z"),
    ("aGuid", "ABCDEF00000000000000000000000001", "abcdef00-0000-0000-0000-000000000001"),
    ("aBinary", b"\xfb\xff\xfe\0", "+//+AA=="),
]


def test_each_type_arrives_as_it_is(sqlite, cap, entities):
    rows = [{"legacyID": n, name: value} for n, (name, value, _) in enumerate(SAMPLES)]
    declared = giving(sqlite, rows, entities("Samples"))

    assert fates(run(declared, sqlite)) == ("COMPLETED", len(rows), 0, 0), said(sqlite)

    for n, (name, _, expected) in enumerate(SAMPLES):
        held = cap.value(f"select {name} from Northwind_Samples where legacyID = ?", str(n))
        assert (held[:19] if name == "aDateTime" else held) == expected, name
    assert findings(declared, sqlite) == []


@pytest.mark.parametrize(
    ("entity_set", "options", "column", "words"),
    [
        ("Custmers", {}, "city", "has no entity set Custmers. Did you mean Customers?"),
        ("Customers", {"find": "legacy"}, "city", "`find` names legacy, which is no property .* mean legacyID?"),
        ("Customers", {"find": "modifiedAt"}, "city", "which the service computes"),
        ("Customers", {"find": "legacy_id"}, "city", "`find` names legacyID, but the rows have no such column"),
        ("Samples", {"find": "aBinary"}, "aText", "a filter may miss an equal Edm.Binary"),
        ("Customers", {}, "citty", "The column citty is no property of Customers. Did you mean city?"),
        ("Customers", {"auth": ("alice", "wrong")}, "city", "401 .* Check the credentials"),
    ],
)
def test_planning_refuses_what_the_service_lacks(sqlite, cap, entities, entity_set, options, column, words):
    sqlite.execute(f"create table old (n integer primary key, {column} text)", "insert into old values (1, 'Gent')")

    with pytest.raises(ba.ConfigurationError, match=words):
        ba.run(ba.Pipeline("p", source=ba.Table("old"), target=entities(entity_set, **options)), sqlite.url)

    assert batches(cap) == []


def test_the_other_version_is_named(sqlite, entities, version):
    with pytest.raises(ba.ConfigurationError, match=f"Give ba.OData version={version}"):
        ba.run(giving(sqlite, customers(1), entities("Customers", version=6 - version)), sqlite.url)


def test_a_processors_unknown_column_fails_before_anything_is_sent(sqlite, cap, entities):
    rows = [{"legacy_id": 1, "items": []}, {"legacy_id": 2, "items": [{"quantiy": 1}]}]
    declared = giving(sqlite, rows, entities("Orders"))

    with pytest.raises(ba.LoadFailed, match="items.quantiy is no property of OrderItems. Did you mean quantity?"):
        ba.run(declared, sqlite.url)
    assert batches(cap) == []

    rows[1]["items"] = [{"quantity": 1}]
    assert fates(run(declared, sqlite)) == ("COMPLETED", 2, 0, 0)


def test_threads_share_a_token_and_fetch_another_when_it_expires(sqlite, cap, entities):
    rows = customers(60)

    def process(row):
        if row["n"] == 41:
            cap.expire_sessions()
            cap.expire_tokens()
        return rows[row["n"] - 1]

    target = entities("Customers", concurrency=4, auth=ba.OAuth2(cap.token_url, *cap.client))
    assert fates(run(giving(sqlite, rows, target, process=process, chunk_size=5), sqlite)) == ("COMPLETED", 60, 0, 0)

    assert cap.rows("select count(*), count(distinct legacyID) from Northwind_Customers") == [(60, 60)]
    fetches = [call for call in cap.calls() if call["headers"].get("x-csrf-token") == "Fetch" and call["status"] == 200]
    assert len(fetches) == 2


def test_a_413_makes_batches_smaller_and_rejects_only_what_is_too_big_alone(sqlite, cap, entities):
    rows = [{"legacyID": n, "aText": "x" * (300_000 if n == 70 else 3_000)} for n in range(100)]

    assert fates(run(giving(sqlite, rows, entities("Samples")), sqlite)) == ("COMPLETED", 99, 1, 0)

    assert cap.rows("select count(*), count(distinct legacyID) from Northwind_Samples") == [(99, 99)]
    assert said(sqlite, "SOURCE_KEY, MSG_ID") == [("71", "413")]
    assert [call["status"] for call in batches(cap)].count(413) == 2


def test_a_key_of_several_values_goes_into_a_foreign_key(sqlite, cap, entities):
    sqlite.execute(
        "create table old_stocks (id integer primary key, plant text, material integer)",
        "insert into old_stocks values (1, 'A/1 ''x''', 7), (2, 'B', 8)",
        "create table old_contracts (legacy_id integer primary key, stock_no integer)",
        "insert into old_contracts values (10, 2), (11, 1), (12, null)",
    )
    stocks = ba.Pipeline("stocks", source=ba.Table("old_stocks"), target=entities("Stocks"), chunk_size=1)
    translate = {"stock_no": ba.KeyOf(stocks, into=["stock_plant", "stock_material"])}
    contracts = ba.Pipeline("p", source=ba.Table("old_contracts"), target=entities("Contracts"), translate=translate)

    cap.fault(match='"plant":"B"', drop="after")
    assert fates(run(stocks, sqlite)) == ("STOPPED", 1, 0, 1)
    with pytest.raises(ba.ConfigurationError, match="no JSON list of 2 values"):
        arrived(stocks, sqlite, ["2"], {"2": '["B"]'})
    arrived(stocks, sqlite, ["2"], {"2": '["B", "8"]'})
    ba.run(stocks, sqlite.url)
    ba.run(contracts, sqlite.url)

    assert key_map(sqlite, "stocks") == {"1": '["A/1 \'x\'", "7"]', "2": '["B", "8"]'}
    assert cap.rows("select legacyID, stock_plant, stock_material from Northwind_Contracts order by 1") == [
        (10, "B", 8),
        (11, "A/1 'x'", 7),
        (12, None, None),
    ]
    assert findings(stocks, sqlite) == findings(contracts, sqlite) == []


@pytest.mark.parametrize("process", [None, ba.Frame(lambda frame: frame)], ids=["copy", "frame"])
def test_the_types_of_postgresql_keep_their_meaning(postgres, cap, entities, process):
    postgres.set(timezone="Asia/Tokyo")
    postgres.execute(
        "create table old (legacy_id int primary key, a_decimal money, a_timestamp timestamptz, a_time interval, "
        "a_single real, a_guid uuid, any_decimal numeric, an_int32 bit(4))",
        f"insert into old values (1, 1234.5, '2024-01-01 09:00+09', '1:02:03', 0.1, '{UUID(int=1)}', 2.50, b'1010')",
    )
    declared = ba.Pipeline("p", source=ba.Table("old"), process=process, target=entities("Samples"))

    assert fates(run(declared, postgres)) == ("COMPLETED", 1, 0, 0), said(postgres)

    assert cap.rows(
        "select aDecimal, aTimestamp, aTime, aSingle, aGuid, anyDecimal, anInt32 from Northwind_Samples"
    ) == [(1234.5, "2024-01-01T00:00:00.000Z", "01:02:03", 0.1, str(UUID(int=1)), 2.5, 10)]
    assert ba.verify(declared, postgres.url).examples == []
