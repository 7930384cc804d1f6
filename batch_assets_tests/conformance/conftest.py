"""Here the usual fixtures give MySQL 8.4, MySQL 9 and PostgreSQL 18. `pytest --server` does that for any test."""

import pytest

from batch_assets_tests.conftest import OTHER_SERVERS
from batch_assets_tests.support.db import Db


@pytest.fixture(params=OTHER_SERVERS)
def db(request, running):
    return Db(running(OTHER_SERVERS[request.param]).new_database())


@pytest.fixture
def served(db):
    return db


@pytest.fixture(params=["mysql8", "mysql9"])
def mysql(request, running):
    return Db(running(OTHER_SERVERS[request.param]).new_database())


@pytest.fixture
def postgres18(running):
    return Db(running(OTHER_SERVERS["postgres18"]).new_database())
