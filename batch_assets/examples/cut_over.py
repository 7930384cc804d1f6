"""A cut-over: clients get new keys, and sales with their items refer to those. Rehearse it, then load a delta.

batch-assets run clients sales --load mock-1
batch-assets run clients sales --load delta-1 --since mock-1
batch-assets verify clients sales --load delta-1
batch-assets report clients sales --load delta-1
"""

import batch_assets as ba

clients = ba.Pipeline(
    "clients",
    description="Clients get new keys, and their countries new codes. A new load that is no delta empties the target.",
    source=ba.Table("example_raw_clients"),
    target=ba.Table("example_clients", new_key="id"),
    translate={"country": ba.ValueMap({"B": "BE", "D": "DE", "F": "FR", "NL": "NL"})},
)

sales = ba.Pipeline(
    "sales",
    description="Each sale is written or rejected with all its items. Before a delta, the source changes a little.",
    source=ba.Table("example_raw_sales", children={"items": ba.Table("example_raw_sale_items", on={"sale_id": "id"})}),
    target=ba.Table(
        "example_sales", new_key="id", children={"items": ba.Table("example_sale_items", on={"sale_id": "id"})}
    ),
    translate={"client_id": ba.KeyOf(clients)},
    totals=["items.quantity"],
)
