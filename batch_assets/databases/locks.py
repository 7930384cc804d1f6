"""Row locks, and who holds the locks that we wait for."""

from collections.abc import Sequence

import sqlalchemy as sa

from batch_assets.databases.connection import Connection
from batch_assets.databases.sql import Expression
from batch_assets.values.columns import Relation


class Locks:
    def __init__(self, db: Connection) -> None:
        self.db = db

    def row_version(self, relation: Relation, table: sa.TableClause) -> Expression | None:
        """A number that changes with each write of a row, and never comes back. None where rows have none."""
        return None

    def blockers(self, tag: str) -> Sequence[str]:
        """The sessions for whose locks a connection with this tag is waiting, as far as this user may see them."""
        return ()


def session_name(word: str, id: int, user: str | None, client: str | None, seconds: float | None) -> str:
    """It leaves out the session's query, which may hold values and passwords."""
    known = [user and f"user {user}", client, None if seconds is None else f"in a transaction for {seconds:,.0f} s"]
    return f"{word} {id}" + (f" ({', '.join(filter(None, known))})" if any(known) else "")
