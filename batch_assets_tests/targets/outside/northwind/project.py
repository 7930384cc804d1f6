"""Northwind's migration to an OData service, as a user writes it."""

import os

import batch_assets as ba


def legacy(name, **options):
    return ba.Files(f"{os.environ['NORTHWIND']}/{name}.csv", null="NULL", **options)


def only(row, *names):
    return {name: row[name] for name in names}


def customer(row):
    address = only(row, "address", "city", "region", "postalCode", "country", "phone")
    return {"legacyID": row["customerID"], **only(row, "companyName", "contactName"), **address}


def product(row):
    stock = only(row, "unitPrice", "unitsInStock", "discontinued")
    return {"legacyID": row["productID"], "name": row["productName"], **stock}


def order(row):
    head = only(row, "customerID", "orderDate", "shippedDate", "freight", "shipName", "shipCity")
    items = [only(item, "productID", "unitPrice", "quantity", "discount") for item in row["items"]]
    return {"legacyID": row["orderID"], **head, "items": items}


def pipelines(url, chunk_size=None, **options):
    def load(name, key, process, children=None, **more):
        return ba.Pipeline(
            name,
            source=legacy(name, key=key, children=children),
            process=process,
            target=ba.OData(url, name.title(), find="legacyID", **options),
            chunk_size=chunk_size,
            control=ba.Control(parallel=1),
            **more,
        )

    customers, products = load("customers", "customerID", customer), load("products", "productID", product)
    orders = load(
        "orders",
        "orderID",
        order,
        children={"items": legacy("order_details", on="orderID")},
        translate={"customerID": ba.KeyOf(customers), "items.productID": ba.KeyOf(products)},
        totals="items.quantity",
    )
    return [customers, products, orders]
