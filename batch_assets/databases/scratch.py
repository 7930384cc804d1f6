"""Room for more than fits in memory."""

import sqlite3
from typing import TypeAlias

Scratch: TypeAlias = sqlite3.Connection


def open_scratch() -> Scratch:
    """A private SQLite database, which spills into the temporary folder and is gone when its process is."""
    scratch = sqlite3.connect("", check_same_thread=False)  # any thread may be the one to collect it
    scratch.execute("PRAGMA cache_size = -32000")
    return scratch


def first_repeat(scratch: Scratch, table: str, column: str) -> str | None:
    """A value that is in a column twice or more."""
    found = scratch.execute(f"SELECT {column} FROM {table} GROUP BY 1 HAVING count(*) > 1 LIMIT 1").fetchone()
    return None if found is None else str(found[0])
