"""Northwind's whole cut-over to SAP's CAP server, on the command line."""

import shutil

import openpyxl
import pytest

from batch_assets_tests.support.dagster import run_json
from batch_assets_tests.targets.outside.northwind import project
from batch_assets_tests.targets.outside.northwind.contents import (
    change,
    in_cap,
    in_files,
    mapped_order_keys,
    order_keys,
)

pytestmark = pytest.mark.services

NAMES = ["customers", "products", "orders"]
OF_ALFKI = ["10643", "10692", "10702", "10835", "10952", "11011"]
LOG_ONS = {4: "ba.OAuth2({token_url!r}, 'loader', '${{SECRET}}')", 2: "('alice', '${{SECRET}}')"}


def marked_cells(book):
    """By sheet, key and column."""
    return {
        (sheet.title, row[0].value, header.value): cell
        for sheet in book
        if sheet["A1"].value == "SOURCE_KEY"
        for row in sheet.iter_rows(min_row=2)
        for header, cell in zip(sheet[1], row, strict=True)
        if cell.fill.fgColor.rgb.endswith("FFC7CE")
    }


@pytest.mark.parametrize("version", [4, 2])
def test_load_correct_replay_delta_and_verify(cap, northwind, sqlite, tmp_path, version):
    auth, secret = LOG_ONS[version].format(token_url=cap.token_url), (cap.client if version == 4 else cap.user)[1]
    shutil.copy(project.__file__, code := tmp_path / "project.py")
    with code.open("a") as file:
        file.write(f"\ncustomers, products, orders = pipelines({cap.url(version)!r}, version={version}, auth={auth})\n")

    def command(*arguments, expected=0):
        exit_code, data, log = run_json(tmp_path, *arguments, "-f", code, "--db", sqlite.url, SECRET=secret)
        assert (exit_code, secret in log) == (expected, False), log
        return data

    def correct(name, corrections):
        """Just these cells must be marked in the report, and have these values."""
        command("report", name, "--out", path := tmp_path / f"{name}.xlsx")
        marked = marked_cells(book := openpyxl.load_workbook(path))
        assert {at: cell.value for at, cell in marked.items()} == {at: old for at, (old, _) in corrections.items()}
        for at, (_, new) in corrections.items():
            marked[at].value = new
        book.save(path)
        assert command("replay", name, "--from", path)["rows"]["rejected"] == 0

    # Only the source's files get faults. `right` has what the service should hold in the end.
    right = shutil.copytree(northwind, tmp_path / "right")
    change(northwind / "customers.csv", ("Obere Str. 57,Berlin", "Obere Str. 57,Berlin-Charlottenburg"))
    change(northwind / "orders.csv", ("1996-07-10 00:00:00.000,1,11.61", "1969-07-10 00:00:00.000,1,11.61"))
    change(
        northwind / "order_details.csv",
        ("10248,42,9.80,10,0", "10248,42,9.80,0,0"),
        ("10248,72,34.80,5,0", "10248,72,-34.80,5,0"),
        ("10250,65,16.80,15,0.15", "10250,65,16.80,15,0.85"),
    )
    cap.set(token_seconds=5)
    rows = command("run", *NAMES)["rows"]
    assert (rows["written"], rows["rejected"]) == (90 + 77 + 821, 1 + len(OF_ALFKI) + 3)
    assert not {"10248", "10249", "10250"} & set(order_keys(cap))
    warnings = "select SOURCE_KEY, MSG_ID, FIELD from DMS_ERRORMESSAGES_CUSTOMERS_ARCH where MSG_TYPE = 'W'"
    assert sqlite.rows(warnings) == [("HUNGO", "NO_POSTAL_CODE", "postalCode")]

    correct("customers", {("Rejects", "ALFKI", "city"): ("Berlin-Charlottenburg", "Berlin")})
    correct(
        "orders",
        {
            ("Rejects", "10249", "shippedDate"): ("1969-07-10 00:00:00.000", "1996-07-10"),
            ("items", "10248", "quantity"): ("0", 10),
            ("items", "10248", "unitPrice"): ("-34.80", 34.8),
            ("items", "10250", "discount"): ("0.85", 0.15),
            **{("Rejects", key, "customerID"): ("ALFKI", "ALFKI") for key in OF_ALFKI},
        },
    )
    assert in_cap(cap) == in_files(right)
    keys = order_keys(cap)
    assert mapped_order_keys(sqlite) == keys

    new_order = "11078,ALFKI,1,1998-05-07 00:00:00.000,NULL,NULL,1,1.25,O'Hara & Söhne,NULL,Köln,NULL,NULL,Germany\n"
    for folder in (northwind, right):
        change(folder / "customers.csv", ("Hauptstr. 29,Bern", "Hauptstr. 29,Zürich"))
        change(folder / "products.csv", ("10 boxes x 20 bags,18.00", "10 boxes x 20 bags,18.50"))
        change(folder / "orders.csv", (",1,41.34,", ",1,43.14,"), ("10252,SUPRD", f"{new_order}10252,SUPRD"))
        change(
            folder / "order_details.csv",
            ("10253,31,10.00,20,0", "11078,1,18.50,2,0"),
            ("10253,39,14.40,42", "10253,39,14.40,43"),
        )
    delta = command("run", *NAMES, "--load", "delta", "--since", "default")
    assert (delta["rows"]["written"], delta["updated"], delta["rows"]["rejected"]) == (5, 4, 0)
    assert in_cap(cap) == in_files(right)
    assert keys.items() < order_keys(cap).items()

    assert command("verify", *NAMES, "--load", "delta")["verified"]
    cap.rows("update Northwind_OrderItems set quantity = 99 where order_ID = ? and quantity = 24", keys["11077"])
    cap.rows("update Northwind_Orders set shipCity = 'Paris' where legacyID = 10300")
    found = command("verify", "orders", "--load", "delta", expected=1)
    assert (found["compared"], [tuple(each.values()) for each in found["examples"]]) == (
        831,
        [("changed", "10300", "shipCity", "Bergamo", "Paris"), ("changed", "11077", "items[0].quantity", "24", "99")],
    )
