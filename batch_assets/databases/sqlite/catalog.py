"""Tables as SQLite describes them."""

import re
from dataclasses import replace
from itertools import groupby

from batch_assets.databases.catalog import Catalog
from batch_assets.errors import ConfigurationError
from batch_assets.values.columns import Column, Form, Kind, Relation

# In the order of SQLite's own rules of affinity. The kinds after FLOAT all have numeric affinity.
KINDS = {
    "INT": Kind.INTEGER,
    "CHAR|CLOB|TEXT": Kind.TEXT,
    "BLOB": Kind.BYTES,
    "^$|^ANY$": Kind.ANY,
    "REAL|FLOA|DOUB": Kind.FLOAT,
    "DATETIME|TIMESTAMP": Kind.DATETIME,
    "DATE": Kind.DATE,
    "TIME": Kind.TIME,
    "BOOL": Kind.BOOLEAN,
    "NUM|DEC|MONEY": Kind.DECIMAL,
    "": Kind.OTHER,
}


class SQLiteCatalog(Catalog):
    def instance(self) -> object:
        return self.db.run("SELECT file FROM pragma_database_list WHERE name = 'main'").fetchall()

    def describe(self, name: str, schema: str | None) -> Relation | None:
        if schema not in (None, "main"):
            return None
        ask = self.db.driver.execute
        listed = ask("SELECT name, type FROM pragma_table_list WHERE name = ? COLLATE NOCASE", [name]).fetchall()
        if not listed:
            return None
        found = ask('SELECT name, type, "notnull", pk, hidden FROM pragma_table_xinfo(?)', [name]).fetchall()
        key = tuple(each[0] for each in sorted(found, key=lambda each: each[3]) if each[3])
        columns = []
        for column, declared, required, _, hidden in found:
            is_rowid = key == (column,) and declared.upper() == "INTEGER"
            columns.append(_column(column, declared, not (required or is_rowid), hidden > 1))
        indexed = ask(
            "SELECT l.name, i.name FROM pragma_index_list(?) l, pragma_index_info(l.name) i "
            'WHERE l."unique" AND NOT l.partial ORDER BY l.name, i.seqno',
            [name],
        ).fetchall()
        unique = [tuple(each[1] for each in group) for _, group in groupby(indexed, lambda each: each[0])]
        keys = dict.fromkeys(each for each in (key, *unique) if each and None not in each)
        return Relation(listed[0][0], None, tuple(columns), tuple(keys), listed[0][1] == "view", key)

    def version(self, relation: Relation) -> object:
        return self.db.driver.execute("SELECT * FROM pragma_table_xinfo(?)", [relation.name]).fetchall()

    def check_target(self, relation: Relation) -> None:
        if relation.is_view:
            raise ConfigurationError(f"The target {relation} is a view, for which SQLite counts no rows. Name a table.")


def _column(name: str, declared: str, nullable: bool, generated: bool) -> Column:
    kind = next(kind for pattern, kind in KINDS.items() if re.search(pattern, declared.upper()))
    column = Column(name, kind, declared, declared, nullable, generated, enforced=False)
    if "JSON" in declared.upper():
        return replace(column, form=Form.JSON)
    if kind is Kind.DECIMAL and (digits := re.search(r"\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)", declared)):
        return replace(column, precision=int(digits[1]), scale=int(digits[2] or 0))
    return replace(column, bits=64) if kind in (Kind.INTEGER, Kind.FLOAT) else column
