"""A database seen from outside the product: plain drivers and raw SQL."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

import psycopg
import pymysql


@dataclass(frozen=True)
class Db:
    """Each call opens its own connection, so a Db holds no locks and survives a restart of the server."""

    url: str

    @property
    def kind(self):
        """One of "sqlite", "postgresql" and "mariadb", which also stands for MySQL."""
        return "mariadb" if self.is_mysql else self.url.partition(":")[0]

    @property
    def is_mysql(self):
        return self.url.startswith("mysql:")

    def connect(self):
        """A connection of the driver, in autocommit. The caller closes it."""
        if self.kind == "sqlite":
            return sqlite3.connect(self.url.removeprefix("sqlite:///"), isolation_level=None, timeout=60)
        if self.kind == "postgresql":
            return psycopg.connect(self.url, autocommit=True, prepare_threshold=None)  # also behind a pooler
        parts = urlsplit(self.url)
        return pymysql.connect(
            host=parts.hostname,
            port=parts.port,
            user=parts.username,
            password=unquote(parts.password or ""),
            database=parts.path.lstrip("/") or None,
            charset="utf8mb4",
            autocommit=True,
            ssl_disabled=True,  # else each connection spends 50 ms on reading certificates
        )

    def execute(self, *statements):
        """Runs the statements in order on one connection. `%` and `:` mean nothing special."""
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            for statement in statements:
                cursor.execute(statement)

    def set(self, **settings):
        """Gives a PostgreSQL database its own settings, for all sessions from now on."""
        name = self.url.rpartition("/")[2]
        self.execute(*(f"alter database {name} set {key} = '{value}'" for key, value in settings.items()))

    def rows(self, sql):
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall())

    def column(self, sql):
        return [row[0] for row in self.rows(sql)]

    def value(self, sql):
        """The only value of a query that gives one row and one column."""
        [(value,)] = self.rows(sql)
        return value

    def insert(self, table, rows):
        """Inserts tuples in one transaction. `table` is SQL: quote it where needed, or add a column list."""
        rows = list(rows)
        if not rows:
            return
        with closing(self.connect()) as connection, closing(connection.cursor()) as cursor:
            if self.kind == "postgresql":
                with cursor.copy(f"copy {table} from stdin") as copy:
                    for row in rows:
                        copy.write_row(row)
                return
            mark, table = ("?", table) if self.kind == "sqlite" else ("%s", table.replace("%", "%%"))
            cursor.execute("begin")
            cursor.executemany(f"insert into {table} values ({', '.join([mark] * len(rows[0]))})", rows)
            cursor.execute("commit")

    def quote(self, name):
        mark = "`" if self.kind == "mariadb" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def user(self, *grants):
        """A new PostgreSQL user who may make a ledger, and has the grants. Gives its name, and its own Db."""
        name = f"user_{self.url.rpartition('/')[2]}"
        self.execute(
            f"create user {name}", *(f"grant {each} to {name}" for each in ("create on schema public", *grants))
        )
        return name, Db(self.url.replace("//postgres@", f"//{name}@"))
