import time
from collections import Counter

import pytest

from batch_assets.engine.local import run_here
from batch_assets.engine.processes import Process
from batch_assets.engine.start import Start
from batch_assets.model.status import Driver
from batch_assets_tests.engine.witnessed import CHUNK, die, watch_commits
from batch_assets_tests.support.forks import DIED


@pytest.fixture(params=["postgres", "mariadb"])
def served(request):
    """A fresh database on each of the servers in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def short_pauses(monkeypatch):
    """Back-off takes no time."""
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(min(seconds, 0.005)))


def die_at_a_new_point(record, only, declared, url, **start):
    """The last chunks differ from the first, so chunks are killed at twice."""
    seen = Counter(record.read_text().splitlines())

    def watcher(point, line):
        if (not only or point in only) and seen[f"{point}:{line}"] < 1 + (point in CHUNK):
            with record.open("a") as file:
                print(f"{point}:{line}", file=file)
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
        points = {line.partition(":")[0] for line in record.read_text().splitlines()}
        assert points >= CHUNK
        return summary, points

    return run
