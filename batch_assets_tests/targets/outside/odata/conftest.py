import pytest

import batch_assets as ba


@pytest.fixture(params=[4, 2], ids=["v4", "v2"])
def version(request):
    return request.param


@pytest.fixture
def entities(cap, version):
    """Makes a target of one of CAP's entity sets."""
    return lambda name, **options: ba.OData(cap.url(version), name, **{"version": version, "auth": cap.user, **options})
