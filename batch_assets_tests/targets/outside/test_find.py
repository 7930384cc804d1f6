"""Calls in doubt that `find` settles, and answers for only some rows of a call."""

import signal
import time
from functools import partial

import pytest

import batch_assets as ba
from batch_assets.engine.stop import stop_load
from batch_assets.targets.outside import sender
from batch_assets_tests.support.forks import DIED
from batch_assets_tests.support.service import DROP, Reply
from batch_assets_tests.support.tables import archived, numbers
from batch_assets_tests.targets.outside.loads import doubts, fates, opened, resend, result_keys, run, sending


class System:
    """Keeps records. For each id, what its first calls do: be `lost` before it acts or `unheard` after it."""

    def __init__(self, script=None):
        self.script = {id: iter(each) for id, each in (script or {}).items()}
        self.records, self.events = [], []

    def create(self, row):
        self.events.append(("call", row["id"]))
        step = next(self.script.get(row["id"], iter(())), None)
        if step != "lost":
            self.records.append(row["id"])
        if step:
            raise TimeoutError("no word")
        return f"K{row['id']}"

    def find(self, row):
        self.events.append(("look", row["id"]))
        return f"K{row['id']}" if row["id"] in self.records else None

    def about(self, id):
        return [event for event, other in self.events if other == id]

    def target(self, **options):
        return ba.Call(self.create, **{"find": self.find, "find_wait": 0} | options)


@pytest.mark.parametrize("concurrency", [1, 3])
def test_a_row_that_arrived_is_found_and_an_absent_one_is_sent_after_two_looks(sqlite, concurrency):
    numbers(sqlite, 6)
    system = System({2: ["unheard"], 4: ["lost"], 5: ["lost", "unheard"]})
    declared = sending(system.target(concurrency=concurrency))

    assert fates(run(declared, sqlite)) == ("COMPLETED", 6, 0, 0)

    assert sorted(system.records) == [1, 2, 3, 4, 5, 6]
    assert system.about(2) == ["call", "look"]
    assert system.about(4) == ["call", "look", "look", "call"]
    assert system.about(5) == ["call", "look", "look", "call", "look"]
    assert result_keys(declared, sqlite) == [(str(id), f"K{id}") for id in range(1, 7)]


def test_a_call_that_is_still_running_at_the_first_look_is_not_made_again(sqlite):
    numbers(sqlite, 1)
    system, looks = System({1: ["lost"]}), []

    def find(row):
        looks.append(time.monotonic())
        found = system.find(row)
        system.records[:] = [1]
        return found

    assert fates(run(sending(system.target(find=find, find_wait=0.3)), sqlite)) == ("COMPLETED", 1, 0, 0)
    assert system.about(1) == ["call", "look", "look"]
    assert looks[1] - looks[0] >= 0.3


def test_a_record_of_another_row_or_an_unsure_look_leaves_the_doubt(sqlite):
    numbers(sqlite, 4)
    system = System({2: ["lost"], 4: ["lost"]})
    declared = sending(system.target(find=lambda row: "K1" if row["id"] == 2 else ba.UNKNOWN))

    assert fates(run(declared, sqlite)) == ("STOPPED", 2, 0, 2)
    assert [doubt.why for doubt in doubts(declared, sqlite).values()] == [
        "TimeoutError: no word; `find` gives the record K1, which is that of another row",
        "TimeoutError: no word; `find` cannot tell whether it has arrived",
    ]


@pytest.mark.parametrize(
    ("broken", "words"), [(lambda row: 1 / 0, "ZeroDivisionError"), (lambda row: False, "not a bool")]
)
def test_a_look_that_fails_sends_nothing_and_the_resume_looks_again(sqlite, broken, words):
    numbers(sqlite, 3)
    system = System({2: ["unheard"]})
    with pytest.raises(ba.LoadFailed, match=f"look-up of the row with key 2 failed: .*{words}.*a resume looks it up"):
        ba.run(sending(system.target(find=broken)), sqlite.url)
    assert fates(run(sending(system.target()), sqlite)) == ("COMPLETED", 3, 0, 0)
    assert system.records == [1, 2, 3]


def test_an_outage_fails_the_batch_and_costs_no_row(sqlite):
    numbers(sqlite, 3)
    system = System({2: ["lost"] * 6})
    declared = sending(system.target())
    for _ in range(2):
        assert "It was not carried out" in run(declared, sqlite).error
    assert fates(run(declared, sqlite)) == ("COMPLETED", 3, 0, 0)
    assert sorted(system.records) == [1, 2, 3]


def test_a_row_on_which_the_server_always_fails_is_rejected_with_its_words(sqlite, service):
    numbers(sqlite, 3)
    service.respond = lambda request: Reply(500, "division by zero") if request.id == 2 else None
    assert fates(run(sending(ba.Http(service.url, find=lambda row: None, find_wait=0)), sqlite)) == (
        "COMPLETED",
        2,
        1,
        0,
    )
    assert "division by zero; it was sent 3 times" in archived(sqlite, "MESSAGE")[0][0]
    assert sorted(service.ids) == [1, 2, 2, 2, 3]


def test_the_refusal_of_a_repeat_is_looked_up(sqlite, service):
    numbers(sqlite, 2)
    service.script({1: [DROP, Reply(400, "it exists")], 2: [DROP, Reply(400, "it is wrong")]})
    declared = sending(ba.Http(service.url, idempotent=True, find=lambda row: "K1" if row["id"] == 1 else None))
    assert fates(run(declared, sqlite)) == ("COMPLETED", 1, 1, 0)
    assert archived(sqlite, "SOURCE_KEY, MSG_TYPE") == [("1", "W"), ("2", "E")]
    assert result_keys(declared, sqlite) == [("1", "K1")]


def test_a_resend_looks_first(sqlite):
    numbers(sqlite, 6)
    system = System({1: ["unheard"], 3: ["lost"], 5: ["lost"]})
    declared = sending(system.target(find=None))
    assert fates(run(declared, sqlite)) == ("STOPPED", 3, 0, 3)
    resend(declared, sqlite)

    target = system.target(find=lambda row: ba.UNKNOWN if row["id"] == 5 else system.find(row), find_wait=3600)
    assert fates(run(sending(target), sqlite)) == ("COMPLETED", 6, 0, 0)
    assert sorted(system.records) == [1, 2, 3, 4, 5, 6]


def test_a_row_that_changed_before_its_resend_is_sent_by_the_next_delta(sqlite):
    numbers(sqlite, 3)
    system, updated = System({1: ["unheard"] * 3, 3: ["unheard"] * 3}), []
    target = system.target(find=None, idempotent=True, update=lambda key, row: updated.append(row["name"]))
    declared = sending(target, retry=ba.Retry(OSError, delay=0))
    assert fates(run(declared, sqlite)) == ("STOPPED", 1, 0, 2)
    sqlite.execute("update src set name = 'new' where id = 1")
    resend(declared, sqlite)
    ba.run(declared, sqlite.url)
    ba.run(declared, sqlite.url, load="delta", since="default")
    assert updated == ["new"]


def test_a_row_whose_redacted_value_may_have_changed_is_not_looked_up(sqlite):
    numbers(sqlite, 1)
    system = System({1: ["unheard"]})
    run(sending(system.target(find=lambda row: 1 / 0), redact="name"), sqlite)
    sqlite.execute("update src set name = 'other'")
    assert fates(run(sending(system.target(), redact="name"), sqlite)) == ("STOPPED", 0, 0, 1)
    assert system.events == [("call", 1)]


def test_a_stop_does_not_wait_for_the_second_look(sqlite, monkeypatch):
    monkeypatch.setattr(sender, "OVERDUE_SECONDS", 0)
    numbers(sqlite, 2)
    system = System({1: ["lost"]})

    def find(row):
        with opened(declared, sqlite) as (session, load):
            stop_load(session, load)

    declared = sending(system.target(find=find, find_wait=3600))
    assert fates(run(declared, sqlite)) == ("STOPPED", 0, 0, 0)
    assert fates(run(sending(system.target()), sqlite)) == ("COMPLETED", 2, 0, 0)
    assert system.records == [1, 2]


def append_or_die(records, rows):
    for row in rows:
        if row["id"] == 3 and ba.current_batch().attempt == 1:
            signal.raise_signal(signal.SIGKILL)
        with records.open("a") as file:
            print(row["name"], file=file)


def look_in(records, row):
    return row["id"] if row["name"] in records.read_text().splitlines() else None


def test_after_a_kill_only_the_absent_rows_of_a_call_are_sent_again(postgres, fork, tmp_path):
    numbers(postgres, 6)
    (records := tmp_path / "records").touch()
    target = ba.Call(partial(append_or_die, records), per="chunk", find=partial(look_in, records), find_wait=0)
    declared = sending(target, chunk_size=4, redact="name")
    assert fork(ba.run, declared, postgres.url).result() == DIED
    assert fates(run(declared, postgres)) == ("COMPLETED", 6, 0, 0)
    assert records.read_text().splitlines() == [f"name {id}" for id in range(1, 7)]


@pytest.mark.parametrize("idempotent", [False, True])
def test_rows_that_were_not_sent_go_again_and_unknown_ones_are_in_doubt(sqlite, idempotent):
    numbers(sqlite, 9)
    calls = {}

    def create(rows):
        calls[ba.idempotency_key()] = ids = [row["id"] for row in rows]
        return [ba.UNKNOWN if id == 2 else id if at < 2 else ba.NOT_SENT for at, id in enumerate(ids)]

    declared = sending(ba.Call(create, per="chunk", idempotent=idempotent))
    assert fates(run(declared, sqlite)) == ("STOPPED", 8, 0, 1)
    assert list(calls.values()) == [list(range(first, 10)) for first in (1, 3, 5, 7, 9)]
    assert doubts(declared, sqlite)["2"].why == "the target answered ba.UNKNOWN"


def test_part_of_a_call_is_never_repeated_under_the_key_of_the_whole(sqlite):
    numbers(sqlite, 3)
    calls = []

    def create(rows):
        calls.append([row["id"] for row in rows])
        if len(calls) == 2:
            raise KeyError
        return [1, ba.UNKNOWN, ba.NOT_SENT] if len(calls) == 1 else [3]

    declared = sending(ba.Call(create, per="chunk", idempotent=True))
    assert run(declared, sqlite).status == "FAILED"
    assert fates(run(declared, sqlite)) == ("STOPPED", 2, 0, 1)
    assert calls == [[1, 2, 3], [3], [3]]


def test_rows_that_are_never_sent_fail_the_batch_with_no_doubt(sqlite):
    numbers(sqlite, 2)
    retry = ba.Retry(OSError, delay=0)
    failed = run(sending(ba.Call(lambda rows: ba.NOT_SENT, per="chunk"), retry=retry), sqlite)
    assert "answered ba.NOT_SENT (3 tries). It was not carried out" in failed.error
    assert fates(run(sending(ba.Call(lambda rows: None, per="chunk")), sqlite)) == ("COMPLETED", 2, 0, 0)


@pytest.mark.parametrize(("returned", "warnings"), [({0: "A", 1: ba.Reject("no")}, 1), ({1: ba.Reject("no")}, 0)])
def test_result_keys_for_only_some_rows_are_warned_of_once(sqlite, caplog, returned, warnings):
    numbers(sqlite, 8)
    declared = sending(ba.Call(lambda rows: returned, per="chunk"), chunk_size=4)
    assert fates(run(declared, sqlite)) == ("COMPLETED", 6, 2, 0)
    assert caplog.text.count("ba.UNKNOWN or ba.NOT_SENT") == warnings


def test_a_transactional_writer_knows_what_it_wrote(sqlite):
    numbers(sqlite, 1)

    class Own(ba.Writer):
        transactional = True

        def write(self, rows, connection):
            return [ba.UNKNOWN]

    assert "yet the target answered ba.UNKNOWN" in run(sending(Own), sqlite).error
