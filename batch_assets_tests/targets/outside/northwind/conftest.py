import shutil

import pytest

from batch_assets_tests.targets.outside.northwind.contents import BAD_CITY, change


@pytest.fixture
def northwind(sample_data, tmp_path, monkeypatch):
    """A copy of the files, with no faults, that a test may change."""
    folder = tmp_path / "northwind"
    folder.mkdir()
    for name in ("customers", "products", "orders", "order_details"):
        shutil.copyfile(sample_data / "northwind" / f"{name}.csv", folder / f"{name}.csv")
    change(folder / "customers.csv", (BAD_CITY, ",Rio de Janeiro,"))
    monkeypatch.setenv("NORTHWIND", str(folder))
    return folder
