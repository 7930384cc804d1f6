"""Tables for the types of each database, filled and read through the plain drivers."""

import itertools
import re
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import Decimal

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pymysql

import batch_assets as ba
from batch_assets_tests.matrix import edges
from batch_assets_tests.matrix.judge import Value

ERRORS = (psycopg.Error, pymysql.MySQLError, sqlite3.Error, ValueError)
NEUTRAL = {
    "postgresql": [
        "set timezone = 'UTC'; set datestyle = 'ISO'; set intervalstyle = 'postgres'; set bytea_output = 'hex'",
        "set client_encoding = 'UTF8'; set extra_float_digits = 3; set array_nulls = on; set xmloption = content",
        "set standard_conforming_strings = on",
    ],
    "mariadb": ["set time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES'"],
    "sqlite": ["pragma journal_mode = wal", "pragma synchronous = off"],
}
_numbers = itertools.count(1)


@dataclass(eq=False)
class Typed:
    """One type, with the edge values that it holds."""

    place: "Place | Folder"
    type: str | pa.DataType
    sort: str
    edges: dict[int, str] = field(default_factory=dict)
    """By the id of its row. One more row has NULL."""
    values: dict[int, Value | None] = field(default_factory=dict)
    spelled: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    """What each value became in PostgreSQL's text, where that was found to be right."""
    alone: "Pack | None" = None
    """The source that has only this type."""

    def __repr__(self):
        return f"{self.place.kind} {self.type}"


@dataclass(eq=False)
class Pack:
    """A table or file with the columns id, v0, v1 and so on. Each row has a value in at most one of them."""

    name: str
    types: list[Typed]

    @property
    def place(self):
        return self.types[0].place

    def cells(self):
        """Each row's id, with the index and the type of its column."""
        return [(id, index, typed) for index, typed in enumerate(self.types) for id in typed.values]


class Place:
    """A database."""

    def __init__(self, db, judge, zone="UTC"):
        self.db, self.kind, self.judge, self.zone = db, db.kind, judge, zone
        self.cursor = db.connect().cursor()
        for statement in NEUTRAL[db.kind] + (edges.POSTGRESQL_OWN if db.kind == "postgresql" else []):
            self.cursor.execute(statement)

    def close(self):
        self.cursor.connection.close()

    def types(self):
        listed = {"postgresql": edges.POSTGRESQL, "mariadb": edges.MARIADB, "sqlite": edges.SQLITE}[self.kind]
        sorts = {type: sort for sort, types in listed.items() for type in types}
        if self.db.is_mysql:
            del sorts["uuid"], sorts["inet6"]
        if self.kind == "postgresql":
            self.cursor.execute(
                "select format_type(oid, -1) from pg_type where typtype in ('b', 'r', 'm') and typcategory <> 'A' "
                "and typnamespace = 'pg_catalog'::regnamespace order by oid"
            )
            sorts |= {type: "other" for (type,) in self.cursor.fetchall() if type not in sorts}
        return [Typed(self, type, sort) for type, sort in sorts.items()]

    def source(self, pack):
        return ba.Table(pack.name, url=self.db.url)

    def table(self, types, key="primary key"):
        pack = Pack(f"t{next(_numbers)}", types)
        columns = ", ".join(f"v{index} {typed.type}" for index, typed in enumerate(types))
        self.cursor.execute(f"create table {pack.name} (id integer {key}, {columns})")
        return pack

    def fill(self, typed):
        """Makes the type's own source, which keeps the values that read back as they were given."""
        typed.alone = self.table([typed])
        sorts = edges.EDGES if typed.type == "text" else [typed.sort]
        texts = {next(_numbers): text for text in dict.fromkeys(text for sort in sorts for text in edges.EDGES[sort])}
        if typed.type.startswith("reg"):  # these take any number, for an object that does not exist
            texts = {id: text for id, text in texts.items() if not text.isdigit()}
        for id, text in [*texts.items(), (next(_numbers), None)]:
            try:
                self._insert(typed, id, text)
            except ERRORS:
                continue
        for id, (stored,) in self.read(typed.alone).items():
            given = Value(typed.sort, (texts.get(id),))
            if id not in texts or (stored and self.judge.same(given, stored, typed.type, "UTC")):
                typed.values[id] = stored
            else:
                self.cursor.execute(f"delete from {typed.alone.name} where id = {id}")
        typed.edges = {id: texts[id] for id in typed.values if id in texts}

    def pack(self, types):
        pack = self.table(types)
        for index, typed in enumerate(types):
            self.cursor.execute(f"insert into {pack.name} (id, v{index}) select id, v0 from {typed.alone.name}")
        return pack

    def _insert(self, typed, id, text):
        values, mark = [text], "?" if self.kind == "sqlite" else "%s"
        if text is not None and typed.sort == "bytes":
            values = [bytes.fromhex(text[2:])]
        elif text is not None and self.kind == "mariadb" and typed.sort == "number":
            values = [Decimal(text)]
        elif text is not None and self.kind == "mariadb" and typed.sort == "instant":
            values = [text.removesuffix("+00")]
        elif typed.type in ("money", "money[]"):
            mark = f"%s::{typed.type.replace('money', 'numeric')}"
        elif text is not None and typed.type == "priced":
            values, mark = [text] * 2, "row((%s::pair).a, (%s::pair).b)"
        self.cursor.execute(f"insert into {typed.alone.name} values ({id}, {mark})", values)

    def read(self, pack):
        """The values of each row, by its id."""
        selected = ", ".join(self._selected(typed, f"v{index}") for index, typed in enumerate(pack.types))
        self.cursor.execute(f"select id, {selected} from {pack.name}")
        return {
            id: list(map(self._value, pack.types, read[::2], read[1::2]))  # two readings of each column
            for id, *read in self.cursor.fetchall()
        }

    def empty(self, pack):
        self.cursor.execute(f"delete from {pack.name}")

    def renumber(self, pack, ids):
        """Gives each row the id of another."""
        cases = " ".join(f"when {old} then {-new}" for old, new in ids.items())
        self.cursor.execute(f"update {pack.name} set id = case id {cases} else -id end")
        self.cursor.execute(f"update {pack.name} set id = -id")

    def _selected(self, typed, v):
        type = typed.type
        if self.kind == "postgresql":
            amounts = {"money": "{0}::numeric", "money[]": "{0}::numeric[]", "priced": "row(({0}).a::numeric, ({0}).b)"}
            exactly = {"real": f"{v}::float8", "double precision": v}.get(type, f"concat({v})")
            return f"case num_nulls({v}) when 0 then concat({amounts.get(type, '{0}').format(v)}) end, {exactly}"
        if self.kind == "mariadb" and typed.sort != "bytes":
            v = (
                f"{v} + 0e0"
                if type.startswith(("float", "double"))
                else f"{v} + 0"
                if "bit" in type
                else f"concat({v})"
            )
        return f"{v}, null"

    def _value(self, typed, read, also):
        if read is None:
            return None
        sort = typed.sort
        if self.kind == "sqlite":
            sort = {str: "text", bytes: "bytes"}.get(type(read), "number")
        if isinstance(read, bytes):
            return Value(sort, (f"\\x{read.hex()}",))
        if isinstance(read, float):
            read, also = self.judge.ask("%s::real::text", read) if typed.type == "float" else repr(read), read
        if self.kind == "mariadb" and sort == "instant":
            read += "+00"
        if re.fullmatch(r"char\(4\)|bpchar", typed.type):
            sort = "padded"
        texts = [str(read), str(Decimal(also)) if isinstance(also, float) else also or str(read)]
        return Value(sort, tuple(dict.fromkeys(texts)))


class Folder:
    """Parquet files, which are only sources."""

    kind = "parquet"

    def __init__(self, path):
        self.path = path

    def types(self):
        return [Typed(self, kind, sort) for kind, (sort, _) in edges.PARQUET.items()]

    def source(self, pack):
        return ba.Files(self.path / pack.name)

    def fill(self, typed):
        typed.edges = {next(_numbers): text for text in edges.PARQUET[typed.type][1]}
        for id, text in typed.edges.items():
            exactly = [str(Decimal(float(text)))] if typed.type == pa.float64() else []
            typed.values[id] = Value(typed.sort, (text, *exactly))
        typed.values[next(_numbers)] = None
        typed.alone = self.pack([typed])

    def pack(self, types):
        pack = Pack(f"{next(_numbers)}.parquet", types)
        ids = [id for id, _, _ in pack.cells()]
        columns = {
            f"v{index}": pa.array([edges.PARQUET[typed.type][1].get(typed.edges.get(id)) for id in ids], typed.type)
            for index, typed in enumerate(types)
        }
        pq.write_table(pa.table({"id": ids} | columns), self.path / pack.name)
        return pack
