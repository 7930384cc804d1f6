"""Pipelines to try and to copy from. `data.py` makes their tables and files, all named `example_...`."""

from batch_assets.examples.addresses import addresses
from batch_assets.examples.cut_over import clients, sales
from batch_assets.examples.daily import daily_payments
from batch_assets.examples.postcodes import postcodes
from batch_assets.examples.shop import customers, orders, products

PIPELINES = [addresses, postcodes, customers, products, orders, daily_payments, clients, sales]
