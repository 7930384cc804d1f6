"""What would be lost, doubled or left as a draft in silence, against SAP's CAP server."""

import pytest

import batch_assets as ba
from batch_assets_tests.targets.outside.loads import fates, run
from batch_assets_tests.targets.outside.odata.loads import findings, giving, key_map, said
from batch_assets_tests.targets.outside.odata.test_cap_creating import ITEMS
from batch_assets_tests.targets.outside.odata.test_cap_reading import contract, delta

pytestmark = pytest.mark.services

only_v4 = pytest.mark.parametrize("version", [4])


def heads(db, name="lines"):
    db.execute(
        "create table heads (id integer primary key, legacy_id int)",
        "create table lines (id integer primary key, head int, quantity int)",
        "insert into heads values (1, 71), (2, 72)",
        "insert into lines values (1, 1, 5), (2, 1, 6), (3, 2, 7)",
    )
    return ba.Table("heads", children={name: ba.Table("lines", on={"head": "id"})})


@only_v4
def test_a_row_that_lacks_the_sources_children_fails_unless_that_is_meant(sqlite, cap, entities):
    source = heads(sqlite)

    def pipeline(name, process, **options):
        return ba.Pipeline(name, source=source, process=process, target=entities("Orders", **options))

    def bare(row):
        return {"legacy_id": row["legacy_id"]}

    def renamed(row):
        return bare(row) | {"Items": [{"quantity": each["quantity"]} for each in row["lines"]]}

    with pytest.raises(ba.LoadFailed, match=r"has the children lines, but a row has no list.*may_omit=\['lines'\]"):
        ba.run(pipeline("lost", bare), sqlite.url)
    assert cap.rows("select * from Northwind_Orders") == []

    assert ba.run(pipeline("meant", bare, may_omit="lines"), sqlite.url).rows.written == 2
    assert ba.run(pipeline("renamed", renamed), sqlite.url).rows.written == 2
    assert cap.rows(ITEMS) == [(71, 5, None), (71, 6, None), (72, 7, None)]


@only_v4
@pytest.mark.parametrize("path", ["Lines", "terms", "lines.Schedules"])
def test_a_changed_row_that_lacks_the_children_it_had_fails_unless_that_is_meant(sqlite, cap, entities, path):
    rows = [contract(1)]
    declared = giving(sqlite, rows, entities("Contracts"))
    ba.run(declared, sqlite.url)
    del (rows[0]["lines"][0] if "." in path else rows[0])[path.rpartition(".")[2].lower()]

    with pytest.raises(ba.LoadFailed, match=f"An earlier load has sent {path}, but a changed row lacks"):
        delta(declared, sqlite)

    target = entities("Contracts", may_omit=path)
    meant = ba.Pipeline(declared.name, source=declared.source, process=declared.process, target=target)
    assert delta(meant, sqlite) == (1, 0, 0)
    assert cap.value("select count(*) from Northwind_Contracts_Lines_Schedules") == 2


def test_verify_finds_a_row_that_arrived_twice_but_not_an_earlier_rehearsal(sqlite, cap, entities):
    rows = [{"legacy_id": each} for each in ("a'1", "b", "b", None, None)]
    declared = giving(sqlite, rows, entities("Samples", find="legacyID"), verify_ignore="legacy_id")
    ba.run(declared, sqlite.url, load="first")
    ba.run(declared, sqlite.url, load="second")
    assert findings(declared, sqlite, load="second") == []

    twin = "00000000-0000-0000-0000-000000000001"
    cap.rows("update Northwind_Samples set legacyID = upper(legacyID)")
    cap.rows("insert into Northwind_Samples (ID, legacyID) values (?, ?)", twin, "A'1")

    result = ba.verify(declared, sqlite.url, load="second")
    assert result.verified is False
    assert [(each.kind, each.key, each.found) for each in result.examples] == [("doubled", "1", f'{{"ID": "{twin}"}}')]


def test_rows_that_would_become_drafts_are_not_sent(sqlite, cap, entities):
    with pytest.raises(ba.ConfigurationError, match="Quotes has drafts.*@odata.draft.bypass"):
        ba.run(ba.Pipeline("copy", source=heads(sqlite, "items"), target=entities("Quotes")), sqlite.url)
    with pytest.raises(ba.LoadFailed, match="Memos has drafts"):
        ba.run(giving(sqlite, [{"legacy_id": 1}], entities("Memos")), sqlite.url)
    with pytest.raises(ba.LoadFailed, match="501.*not carried out"):
        ba.run(giving(sqlite, [{"legacy_id": 1, "IsActiveEntity": True}], entities("Memos")), sqlite.url)

    assert cap.rows("select ID from Northwind_Memos_drafts union select ID from Northwind_Quotes_drafts") == []


def test_a_service_that_takes_active_entities_gets_them(sqlite, cap, entities):
    rows = [
        {"legacy_id": n, "is_active_entity": active, "freight": 1, "items": [{"quantity": n}]}
        for n, active in enumerate([True, False, None])
    ]
    declared = giving(sqlite, rows, entities("Quotes", find="legacyID", find_wait=0))
    cap.fault(match="^POST [A-Z]", drop="after")

    assert fates(run(declared, sqlite)) == ("COMPLETED", 1, 2, 0), said(sqlite)
    assert findings(declared, sqlite) == []
    rows[0] |= {"freight": 2, "items": [{"quantity": 9}]}
    assert delta(declared, sqlite) == (1, 0, 2), said(sqlite)

    held = "select legacyID, freight, quantity from Northwind_Quotes q join Northwind_QuoteItems on quote_ID = q.ID"
    assert cap.rows(held) == [(0, 2, 9)]
    assert cap.rows("select ID from Northwind_Quotes_drafts union select ID from Northwind_QuoteItems_drafts") == []
    assert findings(declared, sqlite, load="delta") == []


def test_a_numeric_key_gives_way_to_the_uuid_that_the_service_makes(sqlite, cap, entities, caplog):
    declared = ba.Pipeline("p", source=heads(sqlite, "items"), target=entities("Orders", find="legacyID"))

    assert fates(run(declared, sqlite)) == ("COMPLETED", 2, 0, 0), said(sqlite)

    assert "the source's id is left out" in caplog.text
    assert "the source's items.id is left out" in caplog.text
    assert key_map(sqlite) == {str(n - 70): key for n, key in cap.rows("select legacyID, ID from Northwind_Orders")}
    sqlite.execute("update lines set quantity = 8 where id = 3")
    assert delta(declared, sqlite) == (1, 1, 0)
    assert cap.rows(ITEMS) == [(71, 5, None), (71, 6, None), (72, 8, None)]
    assert findings(declared, sqlite, load="delta") == []


@only_v4
def test_a_key_that_is_no_number_is_never_dropped(sqlite, cap, entities, tmp_path):
    uuid = "00000000-0000-0000-0000-000000000001"
    (tmp_path / "orders.csv").write_text(f"id,legacy_id\n17,1\n{uuid},2\n{uuid[:-1]},3\n")
    declared = ba.Pipeline("p", source=ba.Files(tmp_path / "orders.csv", key="id"), target=entities("Orders"))

    assert fates(run(declared, sqlite)) == ("COMPLETED", 2, 1, 0)

    assert cap.value("select ID from Northwind_Orders where legacyID = 2") == uuid
    assert "leave the column out in `process`" in said(sqlite)[0][2]


@only_v4
def test_a_column_of_which_no_value_fits_is_refused_at_planning(postgres, cap, entities):
    postgres.execute(
        "create table heads (id int primary key, legacy_id date, customer_id int)",
        "create table lines (id int primary key, head int, quantity date)",
        "insert into heads values (1, null, null)",
        "insert into lines values (1, 1, '2024-01-01')",
    )
    source = ba.Table("heads", children={"items": ba.Table("lines", on={"head": "id"})})
    declared = ba.Pipeline("p", source=source, target=entities("Orders"))

    with pytest.raises(ba.ConfigurationError, match="No value of the source's items.quantity, which is date, fits"):
        ba.run(declared, postgres.url)

    postgres.execute("update lines set quantity = null", "alter table lines alter quantity type int using 3")
    assert ba.run(declared, postgres.url).rows.written == 1


def test_a_deleted_entity_is_created_again_once_its_row_was_gone(sqlite, cap, entities):
    rows = [{"legacy_id": n, "freight": 1} for n in (1, 2, 3)]
    declared = giving(sqlite, rows, entities("Orders"))
    ba.run(declared, sqlite.url)
    cap.rows("delete from Northwind_Orders where legacyID = 2")
    rows[1]["freight"] = 2
    assert delta(declared, sqlite, "a") == (0, 2, 1)
    assert "keep the row out of the source for one delta" in said(sqlite)[0][2]

    sqlite.execute("delete from numbers where n > 1")
    assert delta(declared, sqlite, "b", "a") == (0, 1, 0)
    sqlite.execute("insert into numbers values (2), (3)")
    assert delta(declared, sqlite, "c", "b") == (0, 2, 0)

    assert cap.rows("select legacyID, freight from Northwind_Orders order by 1") == [(1, 1), (2, 2), (3, 1)]
    assert findings(declared, sqlite, load="c") == []


def test_saps_flags_are_truth_values(sqlite, cap, entities):
    rows = [{"legacy_id": n, "a_boolean": flag} for n, flag in enumerate(["X", "", " ", None, "-"])]
    declared = giving(sqlite, rows, entities("Samples"))

    assert fates(run(declared, sqlite)) == ("COMPLETED", 4, 1, 0)

    assert cap.rows("select aBoolean from Northwind_Samples order by legacyID") == [(1,), (0,), (0,), (None,)]
    assert findings(declared, sqlite) == []


def test_a_url_that_ends_in_the_entity_set_is_told_so(sqlite, cap, version):
    target = ba.OData(f"{cap.url(version)}/Orders?sap-client=100", "Orders", version=version, auth=cap.user)

    with pytest.raises(ba.ConfigurationError, match="the service's root, so leave /Orders off its end"):
        ba.run(giving(sqlite, [{}], target), sqlite.url)
