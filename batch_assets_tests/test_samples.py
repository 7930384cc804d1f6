"""Public sample data, through Dagster."""

import csv
from decimal import Decimal

import pytest

from batch_assets_tests.support.dagster import run_json, shell
from batch_assets_tests.support.tables import control

pytestmark = pytest.mark.services

ADDRESSES = """
import os, signal
from collections import Counter
from pathlib import Path
import batch_assets as ba

def check(row):
    if not row["postcode"].isdigit():
        raise ba.Reject("the postcode is not all digits", field="postcode")
    return row

loop = ba.Pipeline(
    "loop", source=ba.Table("raw"), process=check, target=ba.Table("clean"),
    control=ba.Control(parallel=4, max_loops=5, sap_object="ADDRESS"),
)

def countries(chunk):
    return Counter(row["country"] for row in chunk.written)

class Countries(ba.Analyzer):
    def on_data(self, batch, data):
        self.state = dict(Counter(self.state) + Counter(data))
        if sum(self.state.values()) > 9000 and not Path("killed").exists():
            Path("killed").touch()
            os.killpg(0, signal.SIGKILL)

ranges = ba.Pipeline(
    "ranges", source=ba.Table("raw", stamp=False), target=ba.Table("clean"), chunk_size=500,
    plan=ba.Ranges("postcode", at=["3", "6", "9", "A"]), collector=countries, analyzer=Countries(),
)
"""

NORTHWIND = """
import os
import batch_assets as ba

def load(name, **options):
    source = ba.Files(f"{os.environ['NORTHWIND']}/{name}.csv", null="NULL")
    return ba.Pipeline(name, source=source, target=ba.Table(name), **options)

customers, products = load("customers"), load("products")
orders = load("orders", after=customers)
order_details = load("order_details", after=[orders, products], totals="quantity")
"""


def addresses(db, folder, sample_data):
    def records(name):
        with (sample_data / "adventureworks-address" / name).open(encoding="utf-8", newline="") as file:
            return list(csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))

    country_of = {record[0]: record[2] for record in records("StateProvince.csv")}
    columns = "id integer, street text, city text, postcode text, country text"
    db.execute(f"create table raw ({columns}, BATCHID integer, primary key (id))", f"create table clean ({columns})")
    db.insert("raw", [(int(r[0]), r[1], r[3], r[5], country_of[r[4]], None) for r in records("Address.csv")])
    (folder / "project.py").write_text(ADDRESSES)
    return "-f", "project.py", "--db", db.url


@pytest.mark.parametrize("db", ["sqlite", "postgres"], indirect=True)
def test_adventureworks_addresses_in_the_loop(db, tmp_path, sample_data):
    code, summary, log = run_json(tmp_path, "run", "loop", *addresses(db, tmp_path, sample_data))
    assert (code, summary["batches"]["total"], summary["iterations"]) == (0, 20, 5), log
    assert (control(db, "MAX_BATCH_SIZE"), control(db, "BATCHID")) == (981, 21)
    assert db.rows("select count(*), count(distinct id) from clean") == [(15_970, 15_970)]
    assert db.value("select count(*) from clean where postcode like '0%'") == 120
    assert db.value("select count(*) from DMS_ERRORMESSAGES_ADDRESS_ARCH") == 3_644
    assert db.value("select count(*) from DMS_ERRORMESSAGES") == 0


def test_adventureworks_countries_are_counted_once_despite_a_kill(postgres, tmp_path, sample_data):
    arguments = ["run", "ranges", *addresses(postgres, tmp_path, sample_data), "--single-run"]
    assert shell(tmp_path, "setsid", "--wait", "batch-assets", *arguments).returncode != 0
    assert 9_000 < postgres.value("select count(*) from clean") < 19_614
    code, summary, log = run_json(tmp_path, *arguments)
    assert code == 0, log
    assert summary["analysis"] == {"US": 8668, "AU": 3632, "GB": 1954, "FR": 1851, "DE": 1821, "CA": 1688}
    assert postgres.rows("select count(*), count(distinct id) from clean") == [(19_614, 19_614)]


def test_northwind_with_real_foreign_keys(postgres, tmp_path, sample_data):
    postgres.execute(
        "create table customers (customerid varchar(5) primary key, companyname text not null, postalcode text)",
        "create table products (productid int primary key, name text, unitprice numeric(8,2), discontinued bool)",
        "create table orders (orderid int primary key, customerid varchar(5) references customers, shippeddate date)",
        "create table order_details (orderid int references orders, productid int references products,"
        " unitprice numeric(8,2), quantity smallint, discount real, primary key (orderid, productid))",
    )
    (tmp_path / "project.py").write_text(NORTHWIND)
    names = ["customers", "products", "orders", "order_details"]
    options = ["-f", "project.py", "--db", postgres.url]
    code, _, log = run_json(tmp_path, "run", *reversed(names), *options, NORTHWIND=sample_data / "northwind")
    assert code == 0, log
    assert [postgres.value(f"select count(*) from {name}") for name in names] == [91, 77, 830, 2_155]
    sums = postgres.rows("select sum(quantity), sum(unitprice * quantity) from order_details")
    assert sums == [(51_317, Decimal("1354458.59"))]
