"""Loads and batches change their status only as the table of transitions allows."""

import pytest

import batch_assets as ba
from batch_assets.engine.session import LedgerSession
from batch_assets.errors import IllegalTransition
from batch_assets.ledger.batches import Batches
from batch_assets.ledger.loads import Iteration, Loads
from batch_assets.model.status import TRANSITIONS, Driver, Status
from batch_assets_tests.support.tables import numbers, pipeline

LOAD_TRANSITIONS = {
    "start": lambda loads, load: loads.start(load, Driver.PYTHON, holder=None, run_id=None, replaying=False),
    "store_plan": lambda loads, load: loads.store_plan(load, load.plan, load.pins, archive="a", target_id=None),
    "begin_iteration": lambda loads, load: loads.begin_iteration(
        load, Iteration([], 1, 0, False), run_id=None, holder=None
    ),
    "end_iteration": lambda loads, load: loads.end_iteration(load, Status.COMPLETED, None, pointer=1, whole=True),
    "displace": lambda loads, load: loads.displace(load),
    "abandon": lambda loads, load: loads.abandon(load, "why"),
}


@pytest.fixture
def ledger(sqlite):
    numbers(sqlite, 3)
    ba.run(pipeline(), sqlite.url)
    with LedgerSession(sqlite.url) as session:
        yield session.ledger


def test_each_transition_is_a_method():
    for name in TRANSITIONS:
        kind, _, action = name.partition(".")
        assert hasattr({"load": Loads, "batch": Batches}[kind], action)


@pytest.mark.parametrize(
    ("stored", "allowed"),
    [
        ("RUNNING", set(LOAD_TRANSITIONS)),
        ("STOPPED", {"start", "abandon"}),
        ("FAILED", {"start", "abandon"}),
        ("COMPLETED", {"start"}),
        ("ABANDONED", set()),
    ],
)
def test_the_stored_status_of_a_load_decides(sqlite, ledger, stored, allowed):
    load = ledger.loads.latest("p", "default")
    for name, transition in LOAD_TRANSITIONS.items():
        sqlite.execute(f"update ba_loads set status = '{stored}'")
        before = sqlite.rows("select * from ba_loads")
        if name in allowed:
            transition(ledger.loads, load)
        else:
            with pytest.raises(IllegalTransition, match=f"A load that is {stored} cannot become .* by `{name}`"):
                transition(ledger.loads, load)
        assert (sqlite.rows("select * from ba_loads") != before) == (name in allowed)


def test_a_completed_batch_stays_completed(sqlite, ledger):
    load = ledger.loads.latest("p", "default")
    batch = ledger.batches.get(load, 1)
    for transition in [
        lambda: ledger.batches.reopen(load, Status.COMPLETED),
        lambda: ledger.batches.end(batch, Status.FAILED),
        lambda: ledger.batches.take_back(batch, Status.PENDING),
        lambda: ledger.batches.checkpoint(
            batch, {"written": 1}, checkpoint=1, state={}, totals=None, seconds=0, path="rows", filled=()
        ),
    ]:
        with pytest.raises(IllegalTransition, match="A batch that is COMPLETED"):
            transition()
    assert ledger.batches.claim(load, "worker", 1, 9) is None
    assert set(sqlite.column("select status from ba_batches")) == {"COMPLETED"}


def test_a_worker_ends_a_batch_only_with_an_end(sqlite, ledger):
    sqlite.execute("update ba_batches set status = 'PENDING'")
    batch = ledger.batches.claim(ledger.loads.latest("p", "default"), "worker", 1, 1)
    with pytest.raises(IllegalTransition, match="cannot become ABANDONED"):
        ledger.batches.end(batch, Status.ABANDONED)
