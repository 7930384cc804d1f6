"""A loader for databases with no COPY, made of plain INSERT and UPDATE statements."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar, TypeAlias

from batch_assets.databases.connection import Miscounted
from batch_assets.databases.loader import Loaded, Loader, Refusal, Refusals, Staged, ValuesOf
from batch_assets.values.columns import Column
from batch_assets.values.tuples import RowTuple, projected

# After a refusal, rows are tried in blocks, and one by one only in the blocks that fail.
BLOCK = 16

Send: TypeAlias = Callable[[Sequence[int]], int]
"""Writes the rows with these numbers, and returns how many the database counted."""


class StatementLoader(Loader):
    mark: ClassVar[str]
    """The driver's placeholder."""

    @abstractmethod
    def lacks_parent(self, error: Exception) -> bool: ...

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

    def explain_orphans(self, refused: Refusals, columns: Sequence[Column], values_of: ValuesOf) -> Refusals:
        """Better refusals for rows that lack a parent, where the database does not say which."""
        return {}

    def load(self, columns: Sequence[Column], tuples: Sequence[RowTuple], plain: bool) -> Loaded:
        names = [column.name for column in columns]
        assigned = [column.name for column in self.assigned(columns)]
        table, marks = self.escaped(self.table), ", ".join([self.mark] * len(columns))
        insert = f"{self.verb('INSERT')} INTO {table} ({self.escaped(self.names(columns))}) VALUES ({marks})"
        sets, keys = ([f"{self.escaped(self.db.quote(n))} = {self.mark}" for n in ns] for ns in (assigned, self.key))
        update = f"{self.verb('UPDATE')} {table} SET {', '.join(sets)} WHERE {' AND '.join(keys)}"

        def sender(sql: str, parameters: Sequence[RowTuple], given: Sequence[str]) -> Send:
            return lambda numbers: self.send_rows(sql, list(map(parameters.__getitem__, numbers)), given)

        updates = [] if self.mode == "insert" else projected(tuples, [names.index(n) for n in (*assigned, *self.key)])
        return self._write(
            range(len(tuples)),
            columns,
            lambda indexes: dict(enumerate(projected(tuples, indexes))),
            sender(insert, tuples, names),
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
        loaded = self._narrow(send, numbers, len(numbers) if whole else 1)
        written, refused = self.retry_orphans(loaded, columns, values_of, lambda some: self._narrow(send, some, 1))
        return Loaded(written, refused | self.explain_orphans(refused, columns, values_of))

    def _narrow(self, send: Send, numbers: Sequence[int], size: int) -> Loaded:
        """A method, since a closure that calls itself is a cycle, and would keep the chunk's rows in memory."""
        written = 0
        refused: Refusals = {}
        for start in range(0, len(numbers), size):
            block = numbers[start : start + size]
            refusal = self._attempt(send, block)
            if refusal is None:
                written += len(block)
            elif len(block) == 1:
                refused[block[0]] = refusal
            else:
                inner = self._narrow(send, block, BLOCK if len(block) > BLOCK else 1)
                written += inner.written
                refused.update(inner.refused)
        return Loaded(written, refused)

    def _attempt(self, send: Send, block: Sequence[int]) -> Refusal | None:
        try:
            with self.db.savepoint():
                if send(block) < len(block):
                    raise Miscounted
        except Miscounted:
            return self.untouched()
        except Exception as error:
            if not self.db.is_refusal(error):
                raise
            return Refusal(self.db.message(error), self.lacks_parent(error))
        return None
