"""A database: a connection, and one part for each job."""

from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar

from batch_assets.databases.catalog import Catalog
from batch_assets.databases.connection import Connection
from batch_assets.databases.loader import Loader
from batch_assets.databases.locks import Locks
from batch_assets.databases.new_keys import NewKeys
from batch_assets.databases.queries import Queries
from batch_assets.databases.replication import Replication
from batch_assets.databases.staging import Staging
from batch_assets.databases.stamper import Stamper
from batch_assets.databases.values import Values
from batch_assets.model.table import Mode
from batch_assets.values.columns import Column, Relation


class Database(Connection):
    """A subclass sets the parts. One that can only be a source needs just the first three."""

    catalog: Catalog
    values: Values
    queries: Queries
    staging: Staging
    stamper: Stamper
    loader_class: ClassVar[type[Loader]]
    new_keys_class: ClassVar[type[NewKeys]]
    locks_class: ClassVar[type[Locks]] = Locks
    replication_class: ClassVar[type[Replication]] = Replication

    @cached_property
    def locks(self) -> Locks:
        return self.locks_class(self)

    @cached_property
    def replication(self) -> Replication:
        return self.replication_class(self)

    def loader(self, relation: Relation, mode: Mode, key: Sequence[str]) -> Loader:
        return self.loader_class(self, self.catalog, relation, mode, key)

    def new_keys(self, relation: Relation, column: Column) -> NewKeys:
        return self.new_keys_class(self.loader(relation, "insert", ()), column)
