"""Reads through SQLAlchemy alone, with values as the driver gives them."""

import sqlalchemy as sa

from batch_assets.databases.catalog import Catalog
from batch_assets.databases.database import Database
from batch_assets.databases.queries import Queries
from batch_assets.databases.values import Values
from batch_assets.values.columns import Column, Kind, Relation


class GenericCatalog(Catalog):
    def describe(self, name: str, schema: str | None) -> Relation | None:
        inspector = sa.inspect(self.db.connection)
        if not inspector.has_table(name, schema):
            return None
        # Many dialects reflect poorly, and every one can run a query.
        nothing = sa.select(sa.text("*")).select_from(sa.table(name, schema=schema)).where(sa.text("1 = 0"))
        with self.db.execute(nothing) as result:
            columns = tuple(Column(str(each), Kind.ANY) for each in result.keys())  # noqa: SIM118 (not a dict)
        try:
            key = tuple(inspector.get_pk_constraint(name, schema)["constrained_columns"])
        except (NotImplementedError, sa.exc.SQLAlchemyError):
            self.db.connection.rollback()
            key = ()
        return Relation(name, schema, columns, (key,) if key else (), primary=key)


class GenericDatabase(Database):
    def __init__(self, url: sa.URL, tag: str) -> None:
        super().__init__(url, tag)
        self.catalog = GenericCatalog(self)
        self.values = Values(self)
        self.queries = Queries(self, self.values)
