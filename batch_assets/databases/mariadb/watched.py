"""PyMySQL's connection, made to give up on a dead network. It has no public way to see its reads and writes."""

import io
import socket
import time
import weakref
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeAlias

import pymysql
from pymysql.constants import CR

from batch_assets import limits
from batch_assets.databases.watchdog import SILENT, Watchdog

Connect: TypeAlias = Callable[[dict[str, Any]], Any]

SERVER = "CONCAT_WS(' ', @@hostname, @@port, @@server_id)"
# Another server behind the same address knows nothing of the session.
AT_WORK = f"""
SELECT {SERVER} <> %s OR EXISTS (
    SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = %s AND COMMAND <> 'Sleep' AND COALESCE(STATE, '')
    NOT IN ('Reading from net', 'Writing to net', 'Receiving from client', 'Sending to client'))
"""
UNREACHED = (CR.CR_CONN_HOST_ERROR, CR.CR_SERVER_GONE_ERROR, CR.CR_SERVER_LOST)
KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 3}
PIECE_BYTES = 2**16
"""Each piece that has been sent is a sign of life."""


def watched(connect: Connect, options: dict[str, Any]) -> Any:
    options = {"connect_timeout": 10} | options
    # PyMySQL's connect_timeout does not cover the server's greeting.
    bounded = options | dict.fromkeys(("read_timeout", "write_timeout"), options["connect_timeout"])
    driver = connect(bounded)
    with driver.cursor() as cursor:
        cursor.execute(f"SELECT {SERVER}, CONNECTION_ID()")
        session = cursor.fetchone()
    driver._read_timeout, driver._write_timeout = options.get("read_timeout"), options.get("write_timeout")
    for name, value in KEEPALIVE.items():
        if hasattr(socket, name) and not driver.unix_socket:
            driver._sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    stream = _Stream(driver, Watchdog(driver._sock.fileno(), lambda: _is_at_work(connect, bounded, session)))
    driver._rfile, driver._write_bytes = io.BufferedReader(stream, PIECE_BYTES), stream.send
    return driver


def _is_at_work(connect: Connect, options: dict[str, Any], session: tuple[str, int]) -> bool:
    try:
        probe = connect(options | {"read_timeout": limits.SILENCE_SECONDS})
    except pymysql.Error as error:
        return not error.args or error.args[0] not in UNREACHED
    try:
        with closing(probe), probe.cursor() as cursor:
            cursor.execute(AT_WORK, session)
            return bool(cursor.fetchone()[0])
    except pymysql.Error:  # it let us in, so the network works
        return True


class _Stream(io.RawIOBase):
    """A connection's bytes. The watchdog ends when it is closed."""

    def __init__(self, driver: Any, watchdog: Watchdog) -> None:
        self._source = driver._rfile.detach()
        self._write = weakref.WeakMethod(driver._write_bytes)  # a circle would keep a forgotten connection open
        self._watchdog = watchdog

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count: int = self._waiting(self._source.readinto, buffer)
        return count

    def send(self, data: bytes) -> None:
        for start in range(0, len(data), PIECE_BYTES):
            self._waiting(self._write(), data[start : start + PIECE_BYTES])

    def _waiting(self, move: Any, data: Any) -> Any:
        self._watchdog.waiting_since = time.monotonic()
        try:
            return move(data)
        finally:
            self._watchdog.waiting_since = None
            if self._watchdog.has_cut:
                raise pymysql.OperationalError(CR.CR_SERVER_LOST, SILENT) from None

    def close(self) -> None:
        self._watchdog.close()
        self._source.close()
        super().close()
