"""Writing on MariaDB."""

from collections.abc import Sequence
from functools import cached_property

from batch_assets.databases.mariadb.errors import NO_AUTO_INCREMENT, NO_PARENT, OUT_OF_RANGE, error_code
from batch_assets.databases.mariadb.packets import Packets
from batch_assets.databases.mariadb.sequences import counters
from batch_assets.databases.statement_loader import StatementLoader
from batch_assets.errors import ConfigurationError
from batch_assets.values.columns import Column
from batch_assets.values.tuples import RowTuple


class MariaDBLoader(StatementLoader):
    mark = "%s"

    def escaped(self, sql: str) -> str:
        return sql.replace("%", "%%")

    def send_rows(self, sql: str, rows: Sequence[RowTuple], names: Sequence[str]) -> int:
        return self.packets.send(sql, rows, names).rowcount

    @cached_property
    def packets(self) -> Packets:
        return Packets(self.db)

    def check_counters(self, error: Exception, columns: Sequence[Column]) -> None:
        if (code := error_code(error)) not in (*NO_AUTO_INCREMENT, OUT_OF_RANGE):
            return
        for name, sequence in self._counters.items():
            is_named = f"'{name}'" in self.db.message(error) and name not in (column.name for column in columns)
            if is_named if code == OUT_OF_RANGE else sequence is None:
                counter = f"sequence {sequence}" if sequence else "AUTO_INCREMENT"
                raise ConfigurationError(
                    f"The {counter} of {self.relation}.{name} has run past what that column can hold. "
                    "Give the column a wider type, such as BIGINT UNSIGNED, then start the load again."
                ) from None

    @cached_property
    def _counters(self) -> dict[str, str | None]:
        return counters(self.db, self.relation)

    def lacks_parent(self, error: Exception) -> bool:
        return error_code(error) in NO_PARENT

    def update_from(self, columns: Sequence[Column], rows: str) -> str:
        quote = self.db.quote
        sets = ", ".join(f"t.{quote(each.name)} = s.{quote(each.name)}" for each in self.assigned(columns))
        keys = " AND ".join(f"t.{quote(name)} = s.{quote(name)}" for name in self.key)
        return f"UPDATE {self.table} AS t JOIN ({rows}) AS s ON {keys} SET {sets}"
