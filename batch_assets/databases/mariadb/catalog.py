"""Tables as MariaDB and MySQL describe them."""

import re
from dataclasses import replace
from itertools import groupby

import pymysql
import sqlalchemy as sa

from batch_assets.databases.catalog import Catalog, elsewhere_note
from batch_assets.databases.mariadb import sequences
from batch_assets.databases.mariadb.errors import NO_SUCH_TABLE, error_code
from batch_assets.errors import ConfigurationError
from batch_assets.model.table import Mode
from batch_assets.values.columns import Column, Form, Kind, Relation
from batch_assets.values.tuples import RowTuple

KINDS = {
    "(tiny|small|medium|big)?int|year|bit": Kind.INTEGER,
    "decimal": Kind.DECIMAL,
    "float|double": Kind.FLOAT,
    "(var)?char|(tiny|medium|long)?text": Kind.TEXT,
    "(var)?binary|(tiny|medium|long)?blob|vector|geom.*|(multi)?(point|linestring|polygon)": Kind.BYTES,
    "uuid": Kind.UUID,
    "date": Kind.DATE,
    "time": Kind.TIME,
    "datetime|timestamp": Kind.DATETIME,
    ".*": Kind.OTHER,
}
REMOTE_ENGINES = ("FEDERATED", "SPIDER")
TEXT_BYTES = {"tinytext": 2**8 - 1, "text": 2**16 - 1, "mediumtext": 2**24 - 1}


class MariaDBCatalog(Catalog):
    def describe(self, name: str, schema: str | None) -> Relation | None:
        table = self.db.quote(schema, name)
        if (columns := self._columns(table)) is None:
            return None
        indexed = [each for each in self.db.run(f"SHOW INDEX FROM {table}").fetchall() if not each[1]]
        keys = (tuple(each[4] for each in group) for _, group in groupby(indexed, lambda each: each[2]))
        unique = tuple(key for key in keys if None not in key)  # on MySQL, a part may be an expression
        primary = tuple(each[4] for each in indexed if each[2] == "PRIMARY")
        return Relation(name, schema, columns, unique, self._storage(name, schema)[0] == "VIEW", primary)

    def version(self, relation: Relation) -> object:
        return self._columns(self.db.quote(relation.schema, relation.name))

    def _columns(self, table: str) -> tuple[Column, ...] | None:
        try:  # SHOW, unlike information_schema, also knows temporary tables
            return tuple(shown_column(*each) for each in self.db.run(f"SHOW FULL COLUMNS FROM {table}").fetchall())
        except pymysql.MySQLError as error:
            if error_code(error) in NO_SUCH_TABLE:
                return None
            raise

    def _storage(self, name: str, schema: str | None) -> RowTuple:
        query = sa.text(
            "SELECT table_type, engine, transactions FROM information_schema.tables "
            "LEFT JOIN information_schema.engines USING (engine) "
            "WHERE table_schema = COALESCE(:schema, DATABASE()) AND table_name = :name"
        )
        return tuple(self.db.execute(query, {"schema": schema, "name": name}).first() or (None, None, None))

    def instance(self) -> object:
        return self.db.run("SELECT @@hostname, @@port, @@datadir").fetchall()

    def view_query(self, relation: Relation) -> str:
        """Empty for a user who lacks SHOW VIEW."""
        query = (
            "SELECT view_definition FROM information_schema.views WHERE table_schema = :schema AND table_name = :name"
        )
        asked = {"schema": relation.schema or self.db.url.database, "name": relation.name}
        return "".join(self.db.execute(sa.text(query), asked).scalars())

    def table_id(self, relation: Relation) -> str:
        return f"{relation.schema or self.db.url.database}.{relation.name}"

    def portable_name(self, relation: Relation) -> str:
        if self.ledger_schema not in (None, self.db.url.database):  # several databases may share such a ledger
            return self.table_id(relation)
        return relation.name if relation.schema == self.db.url.database else str(relation)

    def check_target(self, relation: Relation) -> None:
        _, engine, transactions = self._storage(relation.name, relation.schema)
        if transactions != "YES":
            raise ConfigurationError(
                f"{relation} is a view, so we cannot tell whether its writes roll back. Name a table."
                if relation.is_view
                else f"{relation} uses the {engine} engine, which cannot roll back, so a crash would repeat rows. "
                f"Run: ALTER TABLE {self.db.quote(relation.schema, relation.name)} ENGINE=InnoDB"
            )

    def check_writes(self, relation: Relation, mode: Mode) -> list[str]:
        engine = str(self._storage(relation.name, relation.schema)[1]).upper()
        notes = [elsewhere_note(relation, f"a foreign table, by {engine}")] if engine in REMOTE_ENGINES else []
        if not self.db.run("SELECT @@foreign_key_checks").fetchall()[0][0]:
            notes.append(
                f"The server has foreign_key_checks off, so {relation} takes rows whose parent is missing. To have "
                "them rejected, run: SET GLOBAL foreign_key_checks = ON"
            )
        return notes

    def advance_identities(self, relation: Relation) -> list[str]:
        return sequences.advance(self.db, relation)


def shown_column(name: str, declared: str, collation: str | None, *rest: str) -> Column:
    """From a row of SHOW FULL COLUMNS."""
    return replace(column_of(name, declared, *rest[:4]), collation=collation)


def column_of(name: str, declared: str, nullable: str, key: str, default: object, extra: str) -> Column:
    base, arguments = re.findall(r"(\w+)(?:\(([\d,]+)\))?", declared)[0]
    numbers = [int(number) for number in arguments.split(",") if number]
    kind = next(kind for pattern, kind in KINDS.items() if re.fullmatch(pattern, base))
    column = Column(name, kind, declared, base, nullable == "YES", bool(re.search("(VIRTUAL|STORED) GENERATED", extra)))
    if base in ("char", "varchar", "binary"):
        return replace(column, length=numbers[0])
    if base in ("enum", "set"):
        return replace(column, form=Form.ENUM)
    if base == "json":  # MySQL's. That of MariaDB is a text with a check.
        return replace(column, form=Form.JSON)
    if base == "bit":
        column = replace(column, form=Form.BITS, length=numbers[0])
    if base in TEXT_BYTES:
        return replace(column, length=TEXT_BYTES[base])
    if kind in (Kind.TIME, Kind.DATETIME):
        return replace(column, scale=numbers[0] if numbers else 0, zoned=base == "timestamp")
    if len(numbers) == 2:
        column = replace(column, precision=numbers[0], scale=numbers[1])
    if kind is Kind.FLOAT:
        return replace(column, bits=32 if base == "float" else 64)
    wide = declared == "bit(64)" or (base == "bigint" and "unsigned" in declared)
    return replace(column, bits=65 if wide else 64) if kind is Kind.INTEGER else column
