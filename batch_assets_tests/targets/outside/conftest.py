from dataclasses import replace

import pytest

from batch_assets.targets.outside.http import client as http_client
from batch_assets_tests.support.service import Service


@pytest.fixture
def service():
    with Service().start() as service:
        yield service


@pytest.fixture(autouse=True)
def _short_back_off(monkeypatch):
    monkeypatch.setattr(http_client, "BACKOFF", replace(http_client.BACKOFF, first=0.002))
