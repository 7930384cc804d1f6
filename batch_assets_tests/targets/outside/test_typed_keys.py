"""The result keys that `settle` is given."""

import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import command, replay
from batch_assets_tests.support.service import DROP, Reply
from batch_assets_tests.targets.outside.loads import arrived, doubts, fates, result_keys, run, sending


class Records(dict):
    """It numbers its records R1, R2 and so on, and its answer is lost for a name that begins with `lost`."""

    def create(self, row):
        self[key := f"R{row['id']}"] = row
        if row["name"].startswith("lost"):
            raise TimeoutError
        return key

    def read(self, keys):
        return {key: self[key] for key in keys if key in self}


def source(db):
    db.execute("create table src (id int primary key, name varchar(20))")
    db.insert("src", [(1, "one"), (2, "lost in the post"), (3, "lost too")])


def settle(db, declared, key, result_key=None, *more):
    typed = ["--result-key", result_key] if result_key else []
    return command(db, "settle", "p", "--arrived", key, *typed, *more, pipelines=[declared])


def test_two_rows_cannot_name_one_record(db):
    source(db)
    records = Records()
    p = sending(ba.Call(records.create, update=records.__setitem__))
    run(p, db)
    assert "is also that of the row with key '1'" in settle(db, p, "2", "R1").data["error"]
    with pytest.raises(ba.ConfigurationError, match="`update` would take one record for both"):
        arrived(p, db, ["2", "3"], {"2": "R2", "3": "R2"})
    assert list(doubts(p, db)) == ["2", "3"]

    arrived(p, db, ["2", "3"], {"2": "r1", "3": "R2"})
    assert "has the result key R1" in settle(db, p, "1", "R9").data["error"]
    assert "had the result key R2" in settle(db, p, "3", "R3").stderr
    arrived(p, db, ["2"], {"2": "R2"})
    assert fates(run(p, db)) == ("COMPLETED", 3, 0, 0)

    db.execute("update src set name = upper(name)", "insert into src values (4, 'lost again')")
    run(p, db, load="delta", since="default")
    assert [records[key]["name"] for key in ("R1", "R2", "R3")] == ["ONE", "LOST IN THE POST", "LOST TOO"]


def test_a_key_of_an_earlier_load_is_refused_in_a_file(sqlite, service, tmp_path):
    source(sqlite)
    service.script({1: [Reply(201, {"id": "R1"})], 4: [DROP]})
    p = sending(ba.Http(service.url, update_url=service.url + "/{result_key}"))
    run(p, sqlite)
    sqlite.insert("src", [(4, "four")])
    run(p, sqlite, load="delta", since="default")
    (path := tmp_path / "checked.csv").write_text("key,outcome,result key\n4,arrived,R1\n")
    error = command(sqlite, "settle", "p", "--load", "delta", "--from", path, pipelines=[p]).data["error"]
    assert "that of the row with key '1'. Then `update_url` would" in error


def test_where_keys_find_no_records_rows_may_share_one_or_have_none(sqlite):
    source(sqlite)
    p = sending(ba.Call(Records().create))
    run(p, sqlite)
    assert "Note: The result key for the row with key '2' is also that" in settle(sqlite, p, "2", "R1").stderr
    assert "Note" not in settle(sqlite, p, "3").stderr
    assert result_keys(p, sqlite) == [("1", "R1"), ("2", "R1")]


def test_a_missing_key_is_supplied_later(sqlite):
    source(sqlite)
    records = Records()
    p = sending(ba.Call(records.create, read_back=records.read), redact="name")
    run(p, sqlite)
    settle(sqlite, p, "3", "R3")
    assert "such as '2', and `read_back` will need one" in settle(sqlite, p, "2").stderr
    run(p, sqlite)
    assert "--arrived 2 --result-key TEXT" in ba.verify(p, sqlite.url).reason

    assert "also that of the row with key '3'" in settle(sqlite, p, "2", "R3").data["error"]
    assert "holds a redacted value" in settle(sqlite, p, "2", "lost in the post").data["error"]
    assert "no row in doubt with the key '9'" in settle(sqlite, p, "9", "R9").data["error"]
    assert settle(sqlite, p, "2", "R2").data["status"] == "COMPLETED"
    assert ba.verify(p, sqlite.url).verified
    assert result_keys(p, sqlite) == [("1", "R1"), ("2", "R2"), ("3", "R3")]


def test_a_delta_that_lacked_the_key_can_be_replayed(sqlite, service):
    source(sqlite)
    service.script({2: [DROP]})
    p = sending(ba.Http(service.url, update_url=service.url + "/{result_key}"))
    run(p, sqlite)
    arrived(p, sqlite)
    run(p, sqlite)
    sqlite.execute("update src set name = 'found' where id = 2")
    assert run(p, sqlite, load="delta", since="default").rows.rejected == 1
    settle(sqlite, p, "2", "R2")
    assert replay(p, sqlite, key="delta").rows.updated == 1
    assert service.requests[-1].path.endswith("/R2")
