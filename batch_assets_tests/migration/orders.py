"""Old orders with items, and a new schema that numbers them itself."""

import batch_assets as ba

IDENTITY = {
    "sqlite": "integer primary key",
    "postgresql": "int generated always as identity primary key",
    "mariadb": "int auto_increment primary key",
}
JOINED = (
    "select o.number, o.note, i.line, i.quantity from orders o left join items i on i.order_id = o.id order by 1, 3"
)
OLD_JOINED = (
    "select o.number, o.note, i.line, i.quantity from old_orders o left join old_items i on i.order_id = o.id "
    "{} order by 1, 3"
)


def create(db, orders=6, item_extra=""):
    """Order n has n % 4 items. The new table has a row already, so that no key stays the same."""
    db.execute(
        "create table old_orders (id int primary key, number varchar(20), note varchar(40))",
        "create table old_items (order_id int, line int, quantity int, primary key (order_id, line))",
        f"create table orders (id {IDENTITY[db.kind]}, number varchar(20) unique, "
        "note varchar(10) check (length(note) <= 10))",
        "create table items (order_id int not null, line int, quantity int check (quantity > 0), "
        f"primary key (order_id, line), foreign key (order_id) references orders (id){item_extra})",
    )
    db.insert("old_orders", [(10 * n, f"N{n}", f"note {n}") for n in range(1, orders + 1)])
    db.insert("old_items", [(10 * n, line, 10 * n + line) for n in range(1, orders + 1) for line in range(n % 4)])


def pipeline(target=None, **options):
    items = ba.Table("items", on={"order_id": "id"})
    return ba.Pipeline(
        "orders",
        source=ba.Table("old_orders", children={"items": ba.Table("old_items", on={"order_id": "id"})}),
        target=ba.Table("orders", **{"new_key": "id", "children": {"items": items}} | (target or {})),
        **options,
    )


def assert_arrived(db, but=()):
    kept = f"where o.id not in ({', '.join(map(str, but))})" if but else ""
    assert db.rows(JOINED) == db.rows(OLD_JOINED.format(kept))


def key_map(db, load="default"):
    return dict(db.rows(f"select SOURCE_KEY, TARGET_KEY from DMS_KEYMAP where LOAD_KEY = '{load}'"))


def true_keys(db):
    pairs = db.rows("select old.id, o.id from old_orders old join orders o on o.number = old.number")
    return {str(old): str(new) for old, new in pairs}


def rejects(db, name="orders"):
    archive = db.value(f"select max(archive) from ba_loads where pipeline = '{name}'")
    return db.rows(f"select SOURCE_KEY, FIELD, MESSAGE from {archive} where MSG_TYPE = 'E' order by LOAD_ID, 1, 2")
