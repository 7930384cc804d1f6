from dataclasses import replace

import pytest

from batch_assets.targets.outside.http import connection
from batch_assets_tests.support.service import Service


@pytest.fixture
def service():
    with Service().start() as service:
        yield service


@pytest.fixture(autouse=True)
def _short_back_off(monkeypatch):
    monkeypatch.setattr(connection, "BACKOFF", replace(connection.BACKOFF, first=0.002))


@pytest.fixture(scope="module")
def shared_service():
    with Service().start() as service:
        yield service
