"""The examples' sources and targets."""

from typing import Any

import sqlalchemy as sa

from batch_assets.databases.ddl import BIG_SERIAL

metadata = sa.MetaData()
TEXT = sa.String(80)


def _table(name: str, *columns: sa.Column[Any], **types: Any) -> sa.Table:
    key = sa.Column("id", BIG_SERIAL, primary_key=True, autoincrement=False)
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
