"""Looks for secrets in all that a load has left behind."""

import re
import zipfile
import zlib
from base64 import b64decode

TABLES = {
    "sqlite": "select name from sqlite_master where type = 'table'",
    "postgresql": "select tablename from pg_tables where schemaname = 'public'",
}


def ledger_text(db):
    tables = [name for name in db.column(TABLES.get(db.kind, "show tables")) if re.match("ba_|dms_|ct_", name, re.I)]
    assert "ba_loads" in tables
    kept = [zlib.decompress(b64decode(data)).decode() for data in db.column("select data from ba_kept_rows")]
    return "\n".join([*kept, *(f"{name}: {row}" for name in tables for row in db.rows(f"select * from {name}"))])


def workbook_text(path):
    with zipfile.ZipFile(path) as book:
        return "\n".join(book.read(name).decode(errors="replace") for name in book.namelist())


def traces(pattern, *texts):
    """Each with some of what surrounds it."""
    found = [(text, each) for text in map(str, texts) for each in re.finditer(pattern, text, re.I)]
    return [text[max(0, each.start() - 150) : each.end() + 50] for text, each in found]
