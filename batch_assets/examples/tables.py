"""The examples' sources and targets."""

from typing import Any

import sqlalchemy as sa

from batch_assets.databases.ddl import BIG_SERIAL

metadata = sa.MetaData()
TEXT = sa.String(80)


def _table(name: str, *columns: sa.Column[Any], numbered: bool = False, **types: Any) -> sa.Table:
    key = sa.Column("id", BIG_SERIAL, primary_key=True, autoincrement=numbered)
    plain = (sa.Column(column, kind) for column, kind in types.items())
    return sa.Table(f"example_{name}", metadata, key, *plain, *columns, mysql_charset="utf8mb4")


def _addresses(name: str, *, city_is_required: bool, **more: Any) -> sa.Table:
    city = sa.Column("city", TEXT, nullable=not city_is_required)
    return _table(name, city, street=TEXT, postcode=TEXT, country=TEXT, balance=sa.Numeric(12, 2), status=TEXT, **more)


raw_addresses = _addresses("raw_addresses", city_is_required=False, batchid=sa.Integer)
addresses = _addresses("addresses", city_is_required=True)
addresses_by_postcode = _addresses("addresses_by_postcode", city_is_required=True)

customers = _table("customers", company=TEXT, country=TEXT)
products = _table("products", product=TEXT, price=sa.Numeric(10, 2))
orders = _table(
    "orders",
    sa.Column("customer_id", sa.ForeignKey(customers.c.id)),
    sa.Column("product_id", sa.ForeignKey(products.c.id)),
    quantity=sa.Integer,
    ordered_on=sa.Date,
)

raw_payments = _table("raw_payments", day=sa.String(10), cents=sa.Integer)
payments = _table("payments", day=sa.String(10), cents=sa.Integer, journal=TEXT)


def _items(name: str, *sale: sa.ForeignKey, product_is_required: bool) -> sa.Table:
    return sa.Table(
        f"example_{name}",
        metadata,
        sa.Column("sale_id", BIG_SERIAL, *sale, primary_key=True),
        sa.Column("line", sa.Integer, primary_key=True),
        sa.Column("product", TEXT, nullable=not product_is_required),
        sa.Column("quantity", sa.Integer),
        mysql_charset="utf8mb4",
    )


raw_clients = _table("raw_clients", company=TEXT, country=TEXT)
raw_sales = _table("raw_sales", reference=TEXT, client_id=sa.Integer)
raw_sale_items = _items("raw_sale_items", product_is_required=False)
clients = _table("clients", numbered=True, company=TEXT, country=TEXT)
sales = _table("sales", sa.Column("client_id", sa.ForeignKey(clients.c.id)), numbered=True, reference=TEXT)
sale_items = _items("sale_items", sa.ForeignKey(sales.c.id), product_is_required=True)
