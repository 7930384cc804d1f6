import logging

import pytest


@pytest.fixture(autouse=True)
def _own_log():
    """A command sends the log to standard error, which would hide it from later tests."""
    logger = logging.getLogger("batch_assets")
    before = logger.handlers, logger.propagate, logger.level
    logger.handlers, logger.propagate = [], True
    yield
    logger.handlers, logger.propagate, logger.level = before


@pytest.fixture(
    params=["sqlite", *(pytest.param(each, marks=pytest.mark.services) for each in ("postgres", "mariadb"))]
)
def db(request):
    """The servers' turn comes in `make test-all`."""
    return request.getfixturevalue(request.param)
