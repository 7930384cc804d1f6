import pytest

from batch_assets.targets.outside import posting
from batch_assets_tests.support.service import Service


@pytest.fixture
def service():
    with Service().start() as service:
        yield service


@pytest.fixture(autouse=True)
def _short_back_off(monkeypatch):
    monkeypatch.setattr(posting, "FIRST_PAUSE", 0.002)
