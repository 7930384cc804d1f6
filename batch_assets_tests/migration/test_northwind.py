"""All of Northwind's customers, products and orders: two rehearsals, a delta, and the sign-off."""

import csv
import shutil

import pytest

import batch_assets as ba
from batch_assets_tests.migration.orders import IDENTITY
from batch_assets_tests.reports.helpers import command, editing, load, replay, values

pytestmark = pytest.mark.services

COUNTRIES = {
    "Argentina": "AR",
    "Austria": "AT",
    "Belgium": "BE",
    "Brazil": "BR",
    "Canada": "CA",
    "Denmark": "DK",
    "Finland": "FI",
    "France": "FR",
    "Germany": "DE",
    "Ireland": "IE",
    "Italy": "IT",
    "Mexico": "MX",
    "Norway": "NO",
    "Poland": "PL",
    "Portugal": "PT",
    "Spain": "ES",
    "Sweden": "SE",
    "Switzerland": "CH",
    "UK": "GB",
    "USA": "US",
    "Venezuela": "VE",
}
OLD = {
    "customers": "customerid varchar(5), companyname varchar(40), postalcode varchar(10), country varchar(15)",
    "products": "productid int, productname varchar(40), unitprice numeric(8,2)",
    "orders": "orderid int, customerid varchar(5), orderdate date, shippeddate date, freight numeric(8,2), "
    "shipcountry varchar(15)",
    "order_details": "orderid int, productid int, unitprice numeric(8,2), quantity int, discount numeric(3,2)",
}
KEYS = {"customers": "customerid", "products": "productid", "orders": "orderid", "order_details": "orderid, productid"}
NEW = {
    "client": "client_no {}, code varchar(5) unique, name varchar(40) not null, zip varchar(10), land varchar(2)",
    "article": "article_no {}, title varchar(40) unique, list_price numeric(8,2)",
    "sale": "sale_no {}, reference int unique, client_no int not null, sold_on date, sent_on date, "
    "carriage numeric(8,2), sent_to varchar(2), foreign key (client_no) references client (client_no)",
    "sale_line": "line_no {}, sale_no int not null, article_no int not null, price numeric(8,2), "
    "units int check (units <= 120), rebate numeric(3,2), foreign key (sale_no) references sale (sale_no), "
    "foreign key (article_no) references article (article_no)",
}
NEW_CONTENTS = """
select s.reference, a.title, a.list_price, c.code, c.name, c.zip, c.land, s.sold_on, s.sent_on, s.carriage, s.sent_to,
       l.price, l.units, l.rebate
from sale s join client c on c.client_no = s.client_no
left join sale_line l on l.sale_no = s.sale_no left join article a on a.article_no = l.article_no"""
OLD_CONTENTS = """
select o.orderid, p.productname, p.unitprice, c.customerid, c.companyname, c.postalcode, home.code, o.orderdate,
       o.shippeddate, o.freight, away.code, d.unitprice, case when d.quantity > 120 then 120 else d.quantity end,
       d.discount
from orders o join customers c on c.customerid = o.customerid
join iso home on home.name = c.country join iso away on away.name = o.shipcountry
join order_details d on d.orderid = o.orderid join products p on p.productid = d.productid"""


def renamed(row, **names):
    row = {name.lower(): value for name, value in row.items()}
    return {new: row[old] for new, old in names.items()}


def client(row):
    return renamed(row, code="customerid", name="companyname", zip="postalcode", land="country")


def article(row):
    return renamed(row, title="productname", list_price="unitprice")


def sale(row):
    line = {"article_no": "productid", "price": "unitprice", "units": "quantity", "rebate": "discount"}
    head = renamed(row, reference="orderid", client_no="customerid", sold_on="orderdate", sent_on="shippeddate")
    lines = [renamed(each, **line) for each in row["details"]]
    return head | renamed(row, carriage="freight", sent_to="shipcountry") | {"lines": lines}


def declare(folder, kind):
    def source(name, **options):
        if kind == "tables":
            return ba.Table(name, **options)
        return ba.Files(folder / f"{name}.csv", null="NULL", key=KEYS[name].split(", "), **options)

    countries = ba.ValueMap(ba.Files(folder / "countries.xlsx", sheet="land"))
    clients = ba.Pipeline(
        "clients",
        source=source("customers"),
        process=client,
        target=ba.Table("client", new_key="client_no"),
        translate={"land": countries},
    )
    articles = ba.Pipeline(
        "articles", source=source("products"), process=article, target=ba.Table("article", new_key="article_no")
    )
    sales = ba.Pipeline(
        "sales",
        source=source("orders", children={"details": source("order_details", on={"orderid": "orderid"})}),
        process=sale,
        target=ba.Table(
            "sale", new_key="sale_no", children={"lines": ba.Table("sale_line", on={"sale_no": "sale_no"})}
        ),
        translate={"client_no": ba.KeyOf(clients), "lines.article_no": ba.KeyOf(articles), "sent_to": countries},
        chunk_size=300,
    )
    return [clients, articles, sales]


def fill_old_tables(db, folder):
    """From the files, with no help from the product."""
    for name, columns in OLD.items():
        names = [each.split()[0] for each in columns.split(", ")]
        with (folder / f"{name}.csv").open(encoding="utf-8", newline="") as file:
            rows = [renamed(row, **dict(zip(names, names, strict=True))).values() for row in csv.DictReader(file)]
        db.execute(f"create table if not exists {name} ({columns}, primary key ({KEYS[name]}))", f"delete from {name}")
        db.insert(name, [[None if v == "NULL" else v.removesuffix(" 00:00:00.000") for v in row] for row in rows])


def edit(path, change):
    path.write_text("\n".join(change(path.read_text("utf-8").splitlines())) + "\n", "utf-8")


def map_countries(path, but=()):
    with editing(path, "land") as sheet:
        for old, new, *_ in sheet.iter_rows(min_row=2):
            new.value = None if old.value in but else COUNTRIES[old.value]


def cap_quantity(path, order):
    with editing(path, "details") as sheet:
        column = [each.value.lower() for each in sheet[1]].index("quantity")
        [cell] = [row[column] for row in sheet.rows if row[0].value == order and str(row[column].value) == "130"]
        cell.value = 120


def counts(summary):
    assert (summary.status, summary.rows.balanced) == ("COMPLETED", True), summary.error
    return summary.rows.written, summary.rows.rejected


@pytest.mark.parametrize("kind", ["tables", "files"])
def test_from_the_first_rehearsal_to_the_sign_off(db, tmp_path, sample_data, kind):
    for name in OLD:
        shutil.copyfile(sample_data / "northwind" / f"{name}.csv", tmp_path / f"{name}.csv")
    fill_old_tables(db, tmp_path)
    db.execute(*(f"create table {name} ({columns.format(IDENTITY[db.kind])})" for name, columns in NEW.items()))
    db.execute("create table iso (name varchar(15), code varchar(2))")
    db.insert("iso", COUNTRIES.items())
    pipelines = clients, _, sales = declare(tmp_path, kind)
    countries, out = tmp_path / "countries.xlsx", tmp_path / "report.xlsx"

    def do(*arguments):
        result = command(db, *arguments, pipelines=pipelines)
        print(result.stderr)
        assert result.exit_code == 0, result.stderr
        return result.data

    # The first rehearsal lacks Poland and Norway: a customer each, with 7 and 6 orders. Two items have 130 units.
    assert [(each["values"], each["rows"]) for each in do("plan", "clients", "--unmapped", countries)["unmapped"]] == [
        (21, 91)
    ]
    map_countries(countries, but=["Poland", "Norway"])
    assert [counts(load(each, db, load="mock-1")) for each in pipelines] == [(89, 2), (77, 0), (815, 15)]
    map_countries(countries, but=["Norway"])
    assert counts(replay(clients, db, key="mock-1")) == (90, 1)
    do("report", "sales", "--out", out)
    cap_quantity(out, "10764")
    assert counts(replay(sales, db, out, "mock-1")) == (823, 7)
    so_far = f"{OLD_CONTENTS} where o.orderid <> 11072 and c.country <> 'Norway'"
    assert sorted(db.rows(NEW_CONTENTS)) == sorted(db.rows(so_far))

    map_countries(countries)
    db.execute(*(f"delete from {name}" for name in reversed(NEW)))
    second = [load(each, db, load="mock-2", corrections_from="mock-1") for each in pipelines]
    assert list(map(counts, second)) == [(91, 0), (77, 0), (829, 1)]
    assert second[-1].corrections.applied == 1
    compared = do("compare", "sales", "mock-1", "mock-2")
    assert (compared["new"], compared["fixed"], compared["examples"]["persisting"]) == (0, 6, ["11072"])
    do("report", "sales", "--out", out)
    cap_quantity(out, "11072")
    assert counts(replay(sales, db, out, "mock-2")) == (830, 0)
    assert sorted(db.rows(NEW_CONTENTS)) == sorted(db.rows(OLD_CONTENTS))
    assert db.rows("select count(*), sum(units) from sale_line") == [(2_155, 51_317 - 20)]

    numbers, deleted = (
        db.rows("select reference, sale_no from sale"),
        db.rows(f"{OLD_CONTENTS} where o.orderid = 10300"),
    )
    added = "11078,ALFKI,1,1998-05-07 00:00:00.000,NULL,NULL,1,9.50,Alfreds,Obere Str. 57,Berlin,NULL,12209,Germany"
    edit(tmp_path / "orders.csv", lambda lines: [*(each for each in lines if each[:5] != "10300"), added])
    edit(
        tmp_path / "order_details.csv",
        lambda lines: [
            *(each.replace("10248,42,9.80,10,", "10248,42,9.80,11,") for each in lines if each[:5] != "10300"),
            "11078,1,18.00,3,0.05",
        ],
    )
    fill_old_tables(db, tmp_path)
    deltas = [load(each, db, load="delta-1", since="mock-2").as_json() for each in pipelines]
    figures = [(each["rows"]["written"], each["updated"], each["unchanged"], each["gone"]) for each in deltas]
    assert figures == [(0, 0, 91, 0), (0, 0, 77, 0), (2, 1, 828, 1)]

    assert do("report", "--all")["verdict"] == "BALANCED"
    for each in pipelines:
        verification = ba.verify(each, db.url, load="delta-1")
        assert verification.verified, verification
    assert do("report", "--all", "--strict", "--out", out)["verdict"] == "VERIFIED"
    assert ["Result", "VERIFIED"] in [[each for each in row if each][:2] for row in values(out, "Sign-off")]

    # A delta deletes nothing.
    assert sorted(db.rows(NEW_CONTENTS)) == sorted(db.rows(OLD_CONTENTS) + deleted)
    assert set(numbers) < set(db.rows("select reference, sale_no from sale"))
    mapped = "select SOURCE_KEY, TARGET_KEY from DMS_KEYMAP where MAPPING_NAME = 'sales' and LOAD_KEY <> 'mock-1'"
    assert {tuple(map(int, pair)) for pair in db.rows(mapped)} == set(db.rows("select reference, sale_no from sale"))
