"""A folder of files, and a split: customers and products load side by side, and orders wait for both."""

import batch_assets as ba
from batch_assets.model.home import HOME

FOLDER = HOME / "example_files"

customers = ba.Pipeline(
    "customers",
    description="Customers from several CSV files, one batch for each.",
    source=ba.Files(FOLDER / "customers_*.csv"),
    target=ba.Table("example_customers", mode="upsert"),
    control=ba.Control(parallel=3),
)

products = ba.Pipeline(
    "products",
    description="Products from a file that a German spreadsheet saved.",
    source=ba.Files(FOLDER / "products.csv", decimal=","),
    target=ba.Table("example_products", mode="upsert"),
    totals=["price"],
)

orders = ba.Pipeline(
    "orders",
    description="Orders. The database refuses those of unknown customers.",
    source=ba.Files(FOLDER / "orders_*.csv", date_format="%d/%m/%Y"),
    target=ba.Table("example_orders", mode="upsert"),
    totals=["quantity"],
    after=[customers, products],
)
