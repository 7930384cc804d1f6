"""What CAP's own database holds, and what the files say that it should, with none of the product's code."""

import csv
from collections import Counter

BAD_CITY = ", 12Rio de Janeiro,"
"""The sample has this, which is too long for the service."""


def change(path, *pairs):
    text = path.read_text(encoding="utf-8")
    for old, new in pairs:
        assert text.count(old) == 1
        text = text.replace(old, new)
    path.write_text(text, encoding="utf-8")


def records(folder, name):
    with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return [{name: None if text == "NULL" else text for name, text in row.items()} for row in csv.DictReader(file)]


def in_files(folder):
    customers, products, orders, items = (
        records(folder, name) for name in ("customers", "products", "orders", "order_details")
    )
    return {
        "customers": Counter((r["customerID"], r["companyName"], r["city"], r["postalCode"]) for r in customers),
        "products": Counter(
            (int(r["productID"]), r["productName"], float(r["unitPrice"]), int(r["discontinued"])) for r in products
        ),
        "orders": Counter(
            (
                int(r["orderID"]),
                r["customerID"],
                r["orderDate"][:10],
                r["shippedDate"] and r["shippedDate"][:10],
                float(r["freight"]),
                r["shipName"],
            )
            for r in orders
        ),
        "items": Counter(
            (int(r["orderID"]), int(r["productID"]), float(r["unitPrice"]), int(r["quantity"]), float(r["discount"]))
            for r in items
        ),
    }


QUERIES = {
    "customers": "select legacyID, companyName, city, postalCode from Northwind_Customers",
    "products": "select legacyID, name, unitPrice, discontinued from Northwind_Products",
    "orders": """select o.legacyID, c.legacyID as customer, orderDate, shippedDate, freight, shipName
        from Northwind_Orders o left join Northwind_Customers c on c.ID = o.customer_ID""",
    "items": """select o.legacyID, p.legacyID as product, i.unitPrice, quantity, discount
        from Northwind_OrderItems i left join Northwind_Orders o on o.ID = i.order_ID
        left join Northwind_Products p on p.ID = i.product_ID""",
}


def in_cap(cap):
    return {name: Counter(cap.rows(query)) for name, query in QUERIES.items()}


def order_keys(cap):
    return {str(number): key for number, key in cap.rows("select legacyID, ID from Northwind_Orders")}


def mapped_order_keys(ledger):
    return dict(ledger.rows("select SOURCE_KEY, TARGET_KEY from DMS_KEYMAP where MAPPING_NAME = 'orders'"))
