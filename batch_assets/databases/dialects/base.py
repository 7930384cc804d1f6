"""A dialect of which we know nothing."""

from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

from batch_assets.databases.connection import Connection


class Dialect:
    has_schemas: ClassVar[bool] = False

    def __init__(self, db: Connection) -> None:
        self.db = db

    def create_schema(self, schema: str) -> None:
        """Unless it is there, which takes no right to create one."""
        raise NotImplementedError

    def inside(self, schema: str) -> AbstractContextManager[None]:
        """Within it, a name with no schema means this one. Only under the schema lock."""
        return nullcontext()

    def mark_ours(self, table: str, schema: str) -> None:
        """Lets `schemas_with` find a table that lies outside this database."""

    def schemas_with(self, table: str) -> list[str]:
        """The schemas in which this database has a table of that name."""
        return []

    def is_denied(self, error: BaseException) -> bool:
        """Whether the user lacks a right."""
        return False
