"""The small source and target that most tests load."""

import batch_assets as ba


def numbers(db, count, *, stamped=False, keyed=True):
    """`src` with ids 1 to `count`, and an empty `dst` with no key, in which a repeated row would show."""
    key, stamp = " primary key" if keyed else "", ", batchid integer" if stamped else ""
    db.execute(
        f"create table src (id integer{key}, name varchar(50){stamp})",
        "create table dst (id integer, name varchar(50))",
    )
    db.insert("src (id, name)", [(id, f"name {id}") for id in range(1, count + 1)])


def pipeline(name="p", **options):
    return ba.Pipeline(name, **{"source": ba.Table("src"), "target": ba.Table("dst")} | options)


def written(db):
    return db.column("select id from dst order by id")


def control(db, column):
    return db.value(f"select {column} from CT_DEF_BATCH_CONTROL")


def archived(db, columns="SOURCE_KEY, MESSAGE", name="P"):
    return db.rows(f"select {columns} from DMS_ERRORMESSAGES_{name}_ARCH order by BATCHID, ROW_NO, MSG_NO")


def failing_once_at(*ids, error=RuntimeError):
    """A row function that raises the first time that it sees each of the ids."""
    waiting = set(ids)

    def process(row):
        if row["id"] in waiting:
            waiting.remove(row["id"])
            raise error("broken")
        return row

    return process
