"""ba.Call, and writers that cannot join the transaction."""

import polars as pl
import pytest

import batch_assets as ba
from batch_assets_tests.support.tables import archived, numbers
from batch_assets_tests.targets.outside.loads import doubts, fates, result_keys, run, sending, sums


class Busy(Exception):
    pass


class Remote:
    """Keeps its calls. For each id, what its first calls raise or return."""

    def __init__(self, script=None):
        self.script = {id: iter(each) for id, each in (script or {}).items()}
        self.ids, self.keys = [], []

    def __call__(self, row):
        self.ids.append(row["id"])
        self.keys.append(ba.idempotency_key())
        step = next(self.script.get(row["id"], iter(())), None)
        if isinstance(step, Exception):
            raise step
        return step


def wrapped(error):
    outer = Busy("wrapped")
    outer.__cause__ = error
    return outer


def test_what_a_function_may_return_and_raise(sqlite):
    numbers(sqlite, 6)
    said = [{"TYPE": kind, "MESSAGE": f"said {kind}"} for kind in "SIWEAX"]
    remote = Remote(
        {
            2: [200],
            3: [ba.Answer("C", said[:3])],
            4: [ba.Answer("D", said[3:])],
            5: [ba.Reject("no", field="name")],
            6: [LookupError("gone")],
        }
    )
    declared = sending(ba.Call(remote), reject_on=LookupError)

    assert fates(run(declared, sqlite)) == ("COMPLETED", 3, 3, 0)

    assert result_keys(declared, sqlite) == [("2", "200"), ("3", "C")]
    assert archived(sqlite, "SOURCE_KEY, MSG_TYPE, MESSAGE") == [
        ("3", "W", "said W"),
        *(("4", "E", f"said {kind}") for kind in "EAX"),
        ("5", "E", "no"),
        ("6", "E", "LookupError: gone"),
    ]


def test_no_transaction_is_open_during_a_call_and_its_intent_is_committed(db):
    numbers(db, 3)
    seen = []

    def call(row):
        db.execute("update ba_batches set seconds = 0")  # would wait for an open transaction of ours
        seen.append(db.column("select source_key from ba_calls where state = 'sent'"))
        ba.warn("seen")

    assert fates(run(sending(ba.Call(call)), db)) == ("COMPLETED", 3, 0, 0)
    assert seen == [["1"], ["2"], ["3"]]
    assert archived(db, "MESSAGE") == [("seen",)] * 3


def test_retry_repeats_a_call_that_did_not_happen(sqlite):
    numbers(sqlite, 3)
    remote = Remote({1: [Busy()], 2: [Busy(), Busy()]})
    declared = sending(ba.Call(remote), retry=ba.Retry(Busy, attempts=2, delay=0))

    assert fates(run(declared, sqlite)) == ("FAILED", 1, 0, 0)
    assert fates(run(declared, sqlite)) == ("COMPLETED", 3, 0, 0)

    assert remote.ids == [1, 1, 2, 2, 2, 3]
    assert len(set(remote.keys)) == 3


@pytest.mark.parametrize("error", [TimeoutError(), wrapped(ConnectionResetError())])
@pytest.mark.parametrize("options", [{}, {"retry": ba.Retry(Exception)}, {"reject_on": Exception}])
def test_a_lost_answer_is_in_doubt_whatever_the_pipeline_says(sqlite, error, options):
    numbers(sqlite, 3)
    remote = Remote({2: [error]})
    assert fates(run(sending(ba.Call(remote), **options), sqlite)) == ("STOPPED", 2, 0, 1)
    assert remote.ids == [1, 2, 3]


@pytest.mark.parametrize(("step", "words"), [(KeyError("oops"), "KeyError: 'oops'"), ({"id": 1}, "not a dict")])
@pytest.mark.parametrize("idempotent", [False, True])
def test_any_other_end_fails_the_batch_and_is_unknown(sqlite, step, words, idempotent):
    numbers(sqlite, 4)
    remote = Remote({3: [step]})
    declared = sending(ba.Call(remote, idempotent=idempotent))

    with pytest.raises(ba.LoadFailed, match=f"row with key 3 failed: .*{words}"):
        ba.run(declared, sqlite.url)

    if idempotent:
        assert fates(run(declared, sqlite)) == ("COMPLETED", 4, 0, 0)
        assert (remote.ids, remote.keys[2]) == ([1, 2, 3, 3, 4], remote.keys[3])
    else:
        assert fates(run(declared, sqlite)) == ("STOPPED", 3, 0, 1)
        assert remote.ids == [1, 2, 3, 4]
        assert words in doubts(declared, sqlite)["3"].why


def test_a_row_that_was_sent_stays_sent_when_the_processor_changes_its_mind(sqlite):
    numbers(sqlite, 5)
    remote = Remote({2: ["B"], 4: [KeyError()]})
    run(sending(ba.Call(remote, idempotent=True), totals="id"), sqlite)

    def stricter(row):
        if row["id"] % 2:
            raise ba.Reject("odd")

    declared = sending(ba.Call(remote), process=stricter, totals="id")
    assert fates(run(declared, sqlite)) == ("STOPPED", 3, 1, 1)
    assert remote.ids == [1, 2, 3, 4]
    assert sums(declared, sqlite) == {"found": 15, "written": 6, "target": 6, "in_doubt": 4, "rejected": 5}


def test_a_row_that_moves_to_another_batch_is_not_sent_twice(sqlite):
    numbers(sqlite, 2)
    ids = []

    def call(row):
        ids.append(row["id"])
        sqlite.execute("update src set name = 'name 2'")

    assert fates(run(sending(ba.Call(call), 1, plan=ba.Groups("name")), sqlite)) == ("COMPLETED", 2, 1, 0)
    assert ids == [1, 2]


def test_a_frame_comes_before_a_call(db):
    numbers(db, 8)
    rows = []

    def call(row):
        rows.append(row)
        if row["id"] == 4:
            raise TimeoutError
        return row["twice"]

    process = ba.Frame(lambda frame: frame.filter(pl.col("id") != 2).with_columns(twice=pl.col("id") * 2).reverse())
    declared = sending(ba.Call(call), process=process)
    assert fates(run(declared, db)) == ("STOPPED", 6, 0, 1)
    assert rows[0] == {"id": 1, "name": "name 1", "twice": 2}
    assert result_keys(declared, db) == [(str(id), str(id * 2)) for id in (1, 3, 5, 6, 7, 8)]
    assert doubts(declared, db)["4"].row == {"id": 4, "name": "name 4"}


def test_a_call_of_several_rows_is_repeated_as_it_was_wherever_the_chunks_end(sqlite):
    numbers(sqlite, 7)
    calls = []

    def call(rows):
        calls.append((ba.idempotency_key(), rows))
        if len(calls) == 1:
            raise KeyError
        return [row["id"] * 10 for row in rows]

    target = ba.Call(call, per="chunk", idempotent=True)
    assert run(sending(target, chunk_size=5), sqlite).status == "FAILED"
    declared = sending(target, chunk_size=2, process=lambda row: row | {"name": "changed"})
    assert fates(run(declared, sqlite)) == ("COMPLETED", 7, 0, 0)

    assert calls[0] == calls[1]
    assert [[row["id"] for row in rows] for _, rows in calls[1:]] == [[1, 2, 3, 4, 5], [6], [7]]
    assert len({key for key, _ in calls}) == 3
    assert result_keys(declared, sqlite) == [(str(id), str(id * 10)) for id in range(1, 8)]


@pytest.mark.parametrize(("repeats", "ended"), [(False, ("STOPPED", 3, 1, 2)), (True, ("COMPLETED", 5, 1, 0))])
def test_a_writer_outside_the_transaction_follows_the_same_rule(sqlite, repeats, ended):
    numbers(sqlite, 6)
    calls = []

    class Own(ba.Writer):
        idempotent = repeats

        def write(self, rows, connection):
            calls.append((connection, [row["id"] for row in rows]))
            if len(calls) == 2:
                raise KeyError
            return {1: ba.Reject("no")} if len(calls) == 1 else None

    assert run(sending(Own, chunk_size=2), sqlite).status == "FAILED"
    assert fates(run(sending(Own, chunk_size=2), sqlite)) == ended
    assert calls == [(None, ids) for ids in [[1, 2], *[[3, 4]] * (1 + repeats), [5, 6]]]


@pytest.mark.parametrize("returned", [["A"], {2: "A"}, {-1: "A"}, "AB"])
def test_answers_that_do_not_match_the_rows_fail_the_batch(sqlite, returned):
    numbers(sqlite, 2)
    assert "an answer for each" in run(sending(ba.Call(lambda rows: returned, per="chunk")), sqlite).error


def test_a_source_with_no_key_is_refused(sqlite):
    numbers(sqlite, 2, stamped=True, keyed=False)
    with pytest.raises(ba.ConfigurationError, match="has no key"):
        ba.run(sending(ba.Call(print)), sqlite.url)


def test_misuse_is_named():
    async def later(row):
        pass

    for misuse, words in [
        (lambda: ba.Call(later), "no async"),
        (ba.idempotency_key, "only during a call"),
        (lambda: ba.Answer(True), "result key"),
        (lambda: ba.Answer(None, "fine"), "BAPIRET2"),
        (lambda: ba.Answer(None, {"TYPE": "error"}), "S, I, W, E, A or X"),
    ]:
        with pytest.raises(ba.ConfigurationError, match=words):
            misuse()
