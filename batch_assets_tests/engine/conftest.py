import time
from collections import Counter

import pytest

from batch_assets.engine.local import run_here
from batch_assets.engine.processes import Process
from batch_assets.engine.start import Start
from batch_assets.model.status import Driver
from batch_assets_tests.engine.witnessed import CHUNK, die, watch_commits
from batch_assets_tests.support.forks import DIED

# The last chunks differ from the first, and so do the reducer's marks.
TWICE = CHUNK | {"before reducer", "after reducer"}


@pytest.fixture
def short_pauses(monkeypatch):
    """Back-off takes no time."""
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(min(seconds, 0.005)))


def die_at_a_new_point(record, only, declared, url, **start):
    seen = Counter(record.read_text().splitlines())

    def watcher(point):
        if (not only or point in only) and seen[point] < 1 + (point in TWICE):
            with record.open("a") as file:
                print(point, file=file)
            die()

    watch_commits(watcher)
    return run_here(declared, url, Start(Driver.PYTHON, process=Process.local(), **start))


@pytest.fixture
def through_kills(fork, tmp_path):
    """Starts a load again and again until it gets through. Gives its summary, and the points where it was killed."""

    def run(declared, url, only=(), **start):
        record = tmp_path / "kills"
        record.write_text("")
        while (summary := fork(die_at_a_new_point, record, only, declared, url, **start).result()) == DIED:
            pass
        points = set(record.read_text().splitlines())
        assert points >= CHUNK
        return summary, points

    return run
