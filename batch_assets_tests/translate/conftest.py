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
