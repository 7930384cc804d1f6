"""A loader for databases with no COPY, made of plain INSERT and UPDATE statements."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from batch_assets.databases.loader import Loaded, Loader, Send, Staged, ValuesOf
from batch_assets.values.columns import Column
from batch_assets.values.tuples import RowTuple, projected


class StatementLoader(Loader):
    mark: ClassVar[str]
    """The driver's placeholder."""

    @abstractmethod
    def update_from(self, columns: Sequence[Column], rows: str) -> str:
        """An UPDATE of the target from the query `rows`, whose columns are named as the target's."""

    def verb(self, word: str) -> str:
        return word

    def escaped(self, sql: str) -> str:
        """SQL that is about to get placeholders."""
        return sql

    def send_rows(self, sql: str, rows: Sequence[RowTuple], names: Sequence[str]) -> int:
        """Run a statement for each row, whose values are for the columns `names`. Returns the database's count."""
        cursor = self.db.driver.cursor()
        cursor.executemany(sql, rows)
        return int(cursor.rowcount)

    def check_counters(self, error: Exception, columns: Sequence[Column]) -> None:
        """Raise a clear error if this one says that the table has run out of numbers, which is no row's fault."""

    def insert(self, columns: Sequence[Column]) -> str:
        """With a placeholder for each column."""
        into, marks = f"{self.table} ({self.names(columns)})", ", ".join([self.mark] * len(columns))
        return f"{self.verb('INSERT')} INTO {self.escaped(into)} VALUES ({marks})"

    def load(self, columns: Sequence[Column], tuples: Sequence[RowTuple], plain: bool) -> Loaded:
        names = [column.name for column in columns]
        assigned = [column.name for column in self.assigned(columns)]
        sets, keys = ([f"{self.escaped(self.db.quote(n))} = {self.mark}" for n in ns] for ns in (assigned, self.key))
        update = f"{self.verb('UPDATE')} {self.escaped(self.table)} SET {', '.join(sets)} WHERE {' AND '.join(keys)}"

        def sender(sql: str, parameters: Sequence[RowTuple], given: Sequence[str]) -> Send:
            return lambda numbers: self.send_rows(sql, list(map(parameters.__getitem__, numbers)), given)

        updates = [] if self.mode == "insert" else projected(tuples, [names.index(n) for n in (*assigned, *self.key)])
        return self._write(
            range(len(tuples)),
            columns,
            lambda indexes: dict(enumerate(projected(tuples, indexes))),
            sender(self.insert(columns), tuples, names),
            sender(update, updates, [*assigned, *self.key]),
        )

    def load_staged(self, columns: Sequence[Column], staged: Staged) -> Loaded:
        quote, run = self.db.quote, self.db.run
        selected = ", ".join(f"{quote(n)} AS {quote(c.name)}" for n, c in zip(staged.names, columns, strict=True))
        found = run(f"SELECT {staged.number} FROM {staged.table} WHERE {staged.condition} ORDER BY 1").fetchall()

        def rows(numbers: Sequence[int]) -> str:
            return (
                f"SELECT {selected} FROM {staged.table} WHERE {staged.condition} "
                f"AND {staged.number} BETWEEN {numbers[0]} AND {numbers[-1]} ORDER BY {staged.number}"
            )

        insert = f"{self.verb('INSERT')} INTO {self.table} ({self.names(columns)})"
        return self._write(
            [number for (number,) in found],
            columns,
            partial(self.staged_values, staged),
            lambda numbers: run(f"{insert} {rows(numbers)}").rowcount,
            lambda numbers: run(self.update_from(columns, rows(numbers))).rowcount,
        )

    def _write(
        self, numbers: Sequence[int], columns: Sequence[Column], values_of: ValuesOf, insert: Send, update: Send
    ) -> Loaded:
        def send(some: Sequence[int]) -> int:
            # Not ON DUPLICATE KEY UPDATE: through any other unique index, that would overwrite a different row.
            if self.mode != "insert" and ((updated := update(some)) or self.mode == "update"):
                return updated
            try:
                return insert(some)
            except Exception as error:
                self.check_counters(error, columns)
                raise

        # Where a key may match several rows, a block's count does not show that each of its rows matched.
        whole = self.mode == "insert" or self.relation.is_unique(self.key)
        return self.narrowed(send, numbers, columns, values_of, whole)
