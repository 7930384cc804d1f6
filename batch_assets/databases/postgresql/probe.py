"""Asks PostgreSQL, over a new connection, whether one of our backends is at work."""

import re
from contextlib import closing
from typing import Any

import psycopg

from batch_assets import limits
from batch_assets.databases.postgresql.marks import Mark
from batch_assets.databases.watchdog import cut_after

STARTED = "extract(epoch FROM pg_postmaster_start_time())::int8"
# Another server behind the same address knows nothing of the backend. A state that is hidden counts as work.
AT_WORK = f"""
SELECT {STARTED} <> %(started)s OR EXISTS (
    SELECT FROM pg_stat_activity a WHERE pid = %(pid)s AND coalesce(state, '') !~ '^idle'
    AND wait_event_type IS DISTINCT FROM 'Client'
    AND (NOT %(pooled)s OR EXISTS (SELECT FROM pg_locks WHERE pid = a.pid AND {{held}})))
"""
# As libpq says it. A server's refusal, as for too many connections, has no code either.
UNREACHED = re.compile("timeout expired|timed out|refused|unreachable|no route|closed the connection|reset by", re.I)


class Probe:
    def __init__(self, driver: psycopg.Connection[Any], options: dict[str, Any], mark: Mark) -> None:
        # The same server, also where the URL names several, or its name now stands for another.
        place = {"host": driver.info.host, "hostaddr": driver.info.hostaddr or None, "port": driver.info.port}
        place["target_session_attrs"] = "any"
        self._options: dict[str, Any] = options | place
        self._query = AT_WORK.format(held=mark.is_held)
        self.pid: int | None = driver.info.backend_pid
        self.started: int | None = None
        self.is_pooled = False

    def __call__(self) -> bool:
        try:
            connection = psycopg.connect(**self._options, autocommit=True)
        except psycopg.Error as error:
            return UNREACHED.search(str(error)) is None
        try:
            with closing(connection), cut_after(connection.fileno(), limits.SILENCE_SECONDS):
                asked = {"started": self.started, "pid": self.pid, "pooled": self.is_pooled}
                return (True,) in connection.execute(self._query, asked).fetchall()
        except psycopg.Error:  # it let us in, so the network works, and a pool may be full
            return True
