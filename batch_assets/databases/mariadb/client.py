"""PyMySQL's connections."""

import ssl
from contextlib import suppress
from typing import Any

import pymysql

from batch_assets.databases.connection import Connection
from batch_assets.databases.mariadb.errors import ACCESS_DENIED, error_code

VECTOR = 242
# PyMySQL takes a type that it does not know for ASCII, and drops the connection when that fails. These come as bytes.
pymysql.connections.TEXT_TYPES.add(VECTOR)


class _Client(pymysql.connections.Connection):
    def _create_ssl_ctx(self, options: Any) -> Any:
        """Without options PyMySQL checks no certificate, but would still spend 50 ms on reading the authorities'."""
        if options:
            return super()._create_ssl_ctx(options)  # type: ignore[misc]
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context


def connect(options: dict[str, Any]) -> Any:
    """The server knows a password by the bytes in which it was set. PyMySQL by itself would try only Latin-1."""
    password = options.get("password") or ""
    in_utf8: dict[str, Any] = {"password": password.encode()} if password else {}
    try:
        return _Client(**options | in_utf8)
    except pymysql.OperationalError as error:
        if error_code(error) == ACCESS_DENIED and not password.isascii():
            with suppress(UnicodeEncodeError):
                return _Client(**options)
        raise


def is_mysql(db: Connection) -> bool:
    return "mariadb" not in db.driver.get_server_info().lower()


def product(db: Connection) -> str:
    return "MySQL" if is_mysql(db) else "MariaDB"
