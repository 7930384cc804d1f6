"""PyMySQL's connections."""

import ssl
from contextlib import suppress
from typing import Any

import pymysql
from pymysql.constants import CLIENT, COMMAND
from pymysql.protocol import OKPacketWrapper

from batch_assets.databases.connection import Connection
from batch_assets.databases.mariadb.errors import ACCESS_DENIED, error_code
from batch_assets.databases.mariadb.texts import LenientResult
from batch_assets.errors import ConfigurationError

FILE_REQUEST = b"\xfb"
VECTOR = 242
# PyMySQL takes a type that it does not know for ASCII, and drops the connection when that fails. These come as bytes.
pymysql.connections.TEXT_TYPES.add(VECTOR)


class _Client(pymysql.connections.Connection):
    """A server may answer any statement by asking for a file. This one opens none, whatever the URL's options say."""

    def __init__(self, **options: Any) -> None:
        # The flag lets the server accept LOAD DATA LOCAL. It is the option that would let PyMySQL open files.
        options.update(client_flag=options.get("client_flag", 0) | CLIENT.LOCAL_FILES, local_infile=False)
        super().__init__(**options)

    def load_data(self: Any, statement: str, name: str, data: bytes, packet_bytes: int) -> tuple[int, int]:
        """Run a LOAD DATA LOCAL whose file `name` stands for `data`. Returns the counts of rows and of warnings."""
        self._execute_command(COMMAND.COM_QUERY, statement)
        if self._read_packet().get_all_data() != FILE_REQUEST + name.encode():
            raise self.hang_up()
        try:
            for start in range(0, len(data), packet_bytes):
                self.write_packet(data[start : start + packet_bytes])
            self.write_packet(b"")
        except BaseException:  # the server would take our next statement for more data
            self._force_close()
            raise
        if not (answer := self._read_packet()).is_ok_packet():
            raise self.hang_up()
        result: Any = OKPacketWrapper(answer)
        return result.affected_rows, result.warning_count

    def _read_query_result(self: Any, unbuffered: bool = False) -> Any:
        self._result = None
        result: Any = LenientResult(self)
        try:
            (result.init_unbuffered_query if unbuffered else result.read)()
        except RuntimeError as error:
            if "LOAD_LOCAL" not in str(error):
                raise
            raise self.hang_up() from None
        self._result = result
        if result.server_status is not None:
            self.server_status = result.server_status
        return result.affected_rows

    def hang_up(self: Any) -> ConfigurationError:
        self._force_close()
        return ConfigurationError(
            f"The server at {self.host}:{self.port} asked for a file that it was not offered, and got nothing. If your "
            "own SQL has LOAD DATA LOCAL, read that file with ba.Files. If not, check who answers at that address."
        )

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
