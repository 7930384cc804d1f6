"""PgBouncer in transaction mode, before a test's own PostgreSQL."""

import shutil
import signal
from contextlib import ExitStack, closing
from typing import ClassVar

from batch_assets_tests.support.db import Db
from batch_assets_tests.support.servers import Server

# What a client can find in a session that it did not put there. A pooler sets some parameters for each client.
LEFTOVERS = """
select 'setting ' || name from pg_settings where source = 'session'
    and name not in ('application_name', 'client_encoding', 'DateStyle', 'TimeZone', 'standard_conforming_strings')
union all select 'name ' || application_name from pg_stat_activity
    where datname = current_database() and application_name like 'batch_assets%'
union all select 'table ' || relname from pg_class where relnamespace = pg_my_temp_schema()
union all select 'function ' || proname from pg_proc where pronamespace = pg_my_temp_schema()
union all select 'cursor ' || name from pg_cursors where name <> ''
union all select 'statement ' || name from pg_prepared_statements
union all select 'lock ' || objid from pg_locks where locktype = 'advisory' and pid = pg_backend_pid()
"""


class Pooler(Server):
    """`with Pooler(postgres_server, default_pool_size=2) as pooler`, then `pooler.before(db)`.

    It serves all of the server's databases, to the user postgres and to those that `users` names.
    """

    name = "PgBouncer"
    defaults: ClassVar = {"pool_mode": "transaction", "default_pool_size": 4, "max_client_conn": 200}
    stop_signal = signal.SIGKILL
    abort_signal = "KILL"

    def __init__(self, server, users=(), **settings):
        super().__init__(**settings)
        self.server = server
        self.users = ["postgres", *users]

    @staticmethod
    def program():
        return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")

    @classmethod
    def is_installed(cls):
        return bool(cls.program())

    @property
    def admin(self):
        return self.before(self.server.admin)

    def before(self, db):
        """The same database by way of the pooler."""
        return Db(db.url.replace(f":{self.server.port}/", f":{self.port}/"))

    def on_each_backend(self, db, sql):
        """Takes the whole pool of a database, so nothing else may be using it. Gives all rows of all backends."""
        with ExitStack() as stack:
            pool = range(self.settings["default_pool_size"])
            clients = [stack.enter_context(closing(self.before(db).connect())) for _ in pool]
            for client in clients:
                client.execute("begin")
            cursors = [client.execute(sql) for client in clients]
            rows = [row for cursor in cursors if cursor.description for row in cursor]
            for client in clients:
                client.execute("commit")
            return rows

    def leftovers(self, db):
        """What the next clients would find. Empty if all is well."""
        return sorted({what for (what,) in self.on_each_backend(db, LEFTOVERS)})

    def _install_command(self):
        return ["mkdir", self.data]

    def _serve_command(self):
        users, file = self.data / "users", self.data / "pgbouncer.ini"
        users.write_text("".join(f'"{name}" ""\n' for name in self.users))
        own = {"listen_addr": "127.0.0.1", "listen_port": self.port, "unix_socket_dir": ""}
        settings = self.settings | own | {"auth_type": "trust", "auth_file": users}
        lines = ["[databases]", f"* = host=127.0.0.1 port={self.server.port}", "[pgbouncer]"]
        file.write_text("\n".join([*lines, *(f"{key} = {value}" for key, value in settings.items()), ""]))
        return [self.program(), file]
