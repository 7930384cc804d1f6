import time

import pytest


@pytest.fixture(params=["postgres", "mariadb"])
def served(request):
    """A fresh database on each of the servers in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def short_pauses(monkeypatch):
    """Back-off takes no time."""
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(min(seconds, 0.005)))
