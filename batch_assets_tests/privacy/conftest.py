import pytest


@pytest.fixture(
    params=["sqlite", *(pytest.param(each, marks=pytest.mark.services) for each in ("postgres", "mariadb"))]
)
def ledger(request):
    """Like `db`, for what hardly depends on the database: the servers' turn comes in `make test-all`."""
    return request.getfixturevalue(request.param)
