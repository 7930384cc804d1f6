"""Northwind's orders arrive exactly once, however often the process is killed while its calls are under way."""

import re
import signal
from collections import Counter
from itertools import cycle, islice

import pytest

import batch_assets as ba
from batch_assets_tests.support.forks import DIED, has_ended, wait_for
from batch_assets_tests.targets.outside.northwind import project
from batch_assets_tests.targets.outside.northwind.contents import in_cap, in_files, mapped_order_keys, order_keys

pytestmark = pytest.mark.services

KILLS = 50
CREATE, LOOK = "^POST Orders", r"^GET Orders\?.*filter"
MOMENTS = {
    "carried out": {"hold": "after"},
    "lost on its way": {"hold": "before", "drop": "before"},
    "carried out after the kill": {"hold": "before"},
    "carried out after the first look": {"hold": "before"},
}


def load_orders(ledger, folder, url, options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NORTHWIND", str(folder))
        return ba.run(project.pipelines(url, **options)[-1], ledger)


def held(cap, child, match):
    calls = wait_for(lambda: cap.held_calls(match) or has_ended(child.process))
    assert calls is not True, child.result()
    return calls


@pytest.mark.parametrize(("version", "concurrency"), [(4, 1), (2, 4)])
def test_each_order_arrives_once(cap, northwind, sqlite, fork, version, concurrency):
    url, options = cap.url(version), {"version": version, "auth": cap.user, "concurrency": concurrency}
    for pipeline in project.pipelines(url, **options)[:2]:
        ba.run(pipeline, sqlite.url)
    options |= {"find_wait": 0.05, "chunk_size": 8 // concurrency}
    hit, most_at_once = Counter(), 0

    for number, moment in enumerate(islice(cycle(MOMENTS), KILLS)):
        if is_late := bool(cap.held()):
            cap.fault(match=LOOK, hold="after", times=100)
            child = fork(load_orders, sqlite.url, northwind, url, options)
            held(cap, child, LOOK)
            cap.release(CREATE)
            cap.clear_faults()
        cap.fault(match=CREATE, skip=number % 3 % 2, times=concurrency, **MOMENTS[moment])
        if is_late:
            cap.release(LOOK)
        else:
            child = fork(load_orders, sqlite.url, northwind, url, options)

        held(cap, child, CREATE)
        child.signal(signal.SIGKILL)
        assert child.result() == DIED
        wait_for(lambda: cap.busy() == cap.held())
        cap.clear_faults()

        calls = cap.held_calls()
        under_way = {id for call in calls for id in re.findall(r'"legacyID": ?"?(\d+)', call["body"])}
        assert under_way
        assert under_way <= set(sqlite.column("select source_key from ba_calls where state = 'sent'"))
        assert under_way & set(order_keys(cap)) == (under_way if moment == "carried out" else set())
        hit[moment] += 1
        most_at_once = max(most_at_once, len(calls))
        if moment != "carried out after the first look":
            cap.release()
            assert under_way & set(order_keys(cap)) == (set() if moment == "lost on its way" else under_way)

    summary = load_orders(sqlite.url, northwind, url, options)
    assert (summary.status, summary.rows.written, summary.rows.in_doubt) == ("COMPLETED", 830, 0)
    assert in_cap(cap) == in_files(northwind)
    assert mapped_order_keys(sqlite) == order_keys(cap)
    assert (hit.total(), most_at_once > 1) == (KILLS, concurrency > 1)
