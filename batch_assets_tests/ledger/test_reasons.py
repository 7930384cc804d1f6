"""Rows that a database refuses for one cause have one REASON, whatever values its messages quote."""

import pytest

import batch_assets as ba
from batch_assets.ledger.reasons import reason_of
from batch_assets.model.messages import Origin

ARCHIVE = "DMS_ERRORMESSAGES_P_ARCH"


def reasons(db):
    db.execute("create table src (id int primary key, day date)")
    db.insert("src", [(id, f"2025-01-{id:02}") for id in range(1, 12)])
    ba.run(ba.Pipeline("p", source=ba.Table("src"), target=ba.Table("dst"), max_rejects=99), db.url)
    assert db.value(f"select count(distinct MESSAGE) from {ARCHIVE}") == 11
    return db.column(f"select distinct REASON from {ARCHIVE}")


def test_no_partition(served):
    if served.kind == "postgresql":
        served.execute("create table dst (id int, day date) partition by range (day)")
        assert reasons(served) == ['no partition of relation "dst" found for row']
    else:
        served.execute(
            "create table dst (id int, day date) partition by range (to_days(day)) (partition p values less than (9))"
        )
        assert reasons(served) == ["Table has no partition for value "]


def test_values_with_apostrophes(postgres):
    postgres.execute("create table src (id int primary key, v text)", "create table dst (id int, v varchar(2))")
    postgres.insert("src", [(1, "O'Neil"), (2, "d'Arc"), (3, "Smith")])
    ba.run(ba.Pipeline("p", source=ba.Table("src"), target=ba.Table("dst"), max_rejects=9), postgres.url)
    assert postgres.column(f"select distinct REASON from {ARCHIVE}") == ["v … is too long for character varying(2)"]


def test_a_trigger_s_numbers_and_dates(postgres):
    postgres.execute(
        "create table dst (id int, day date)",
        "create function no() returns trigger language plpgsql as "
        """$$ begin raise exception 'order % of % is "%x" for table "t1"', new.id, new.day, new.id; end $$""",
        "create trigger no before insert on dst for each row execute function no()",
    )
    assert reasons(postgres) == ['order … of … is … for table "t1"']


@pytest.mark.parametrize("value", ["plain", "it's", 'say "a"', "'\"><b> & more", 'C:\\ it\'s "a" \\'])
def test_a_value_leaves_the_reason_whichever_quotes_it_has(value):
    assert reason_of(f"name {value!r} is too long", Origin.VALUE) == "name … is too long"


def test_the_option_that_mends_it_stays(postgres, tmp_path):
    (tmp_path / "a.csv").write_text('day,amount\n03/04/2024,1\n05/06/2024,2\n2024-01-01,"1,500"\n2024-01-01,1,2\n')
    postgres.execute("create table dst (day date, amount decimal(9, 3))")
    ba.run(ba.Pipeline("p", source=ba.Files(tmp_path / "a.csv"), target=ba.Table("dst"), max_rejects=9), postgres.url)
    found = " ".join(postgres.column(f"select distinct REASON from {ARCHIVE}"))
    for fix in ("date_format='%d/%m/%Y' or date_format='%m/%d/%Y'", "decimal='.' or decimal=','", "that hold ','"):
        assert found.count(fix) == 1
