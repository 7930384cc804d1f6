"""Writing on PostgreSQL: COPY straight into the target, or into a temporary table and on from there."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeAlias

import psycopg
from psycopg import sql

from batch_assets.databases.connection import Miscounted
from batch_assets.databases.conversion import Conversion
from batch_assets.databases.loader import Loaded, Loader, Refusal, Staged
from batch_assets.databases.postgresql.copy_data import FORMAT, is_binary
from batch_assets.databases.postgresql.routing import Routing
from batch_assets.databases.postgresql.sequences import Sequences
from batch_assets.databases.postgresql.traits import lacks_policy
from batch_assets.databases.stores import CopyStore
from batch_assets.errors import ConfigurationError
from batch_assets.values.columns import Column, Kind
from batch_assets.values.tuples import RowTuple

if TYPE_CHECKING:
    import polars as pl

# Bad data, broken constraints, a key that came twice, a view's check, and too big for an index.
REFUSALS = ("22000", "23000", "21000", "44000", "54000")
# In a trigger: a CASE with no branch for the row, RAISE, INTO STRICT with no row or several, and ASSERT.
TRIGGER_REFUSALS = ("20000", "P0001", "P0002", "P0003", "P0004")
NO_PARENT, OUT_OF_RANGE, EXHAUSTED = "23503", "22003", "2200H"
DENIED = "42501"
"""Both a missing permission, and a row that breaks a policy."""
UNTOUCHED = "BA001"
STAGE = "ba_stage"

# One subtransaction a row, with no round trip. Unlike halving the chunk, it leaves no dead rows in the target.
ROW_BY_ROW = """
#variable_conflict use_column
DECLARE s record; ba_before numeric;
BEGIN
    ba_written := 0;
    FOR s IN {rows} LOOP
        BEGIN
            ba_before := {arrived};
            {statement};
            IF NOT FOUND THEN
                IF {arrived} = ba_before THEN RAISE SQLSTATE '{untouched}'; END IF;
            END IF;
            ba_written := ba_written + 1;
        EXCEPTION WHEN SQLSTATE '{exhausted}' THEN RAISE;
        WHEN {refusals} THEN
            GET STACKED DIAGNOSTICS ba_detail = PG_EXCEPTION_DETAIL;
            ba_number := s.ba_n; ba_state := SQLSTATE; ba_words := SQLERRM;
            RETURN NEXT;
        END;
    END LOOP;
    ba_number := NULL;
    RETURN NEXT;
END
"""

# Another batch may insert the key between the two statements.
UPDATE_OR_INSERT = """{update};
IF NOT FOUND THEN
    BEGIN
        {insert};
    EXCEPTION WHEN unique_violation THEN
        {update};
        IF NOT FOUND THEN RAISE; END IF;
    END;
END IF"""

DEFERRABLE = """
SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = conrelid AND attnum = ANY(conkey))
FROM pg_constraint WHERE conrelid = %s::regclass AND contype IN ('p', 'u') AND condeferrable
"""

Fill: TypeAlias = Callable[[str, Sequence[Column]], int]
"""Copies the rows into a table whose columns are given, and returns their count."""


def is_refusal(error: psycopg.Error) -> bool:
    if (state := error.sqlstate) is None:
        return isinstance(error, psycopg.DataError)
    if state == DENIED:  # the words depend on the server's language
        return error.diag.source_function == "ExecWithCheckOptions"
    return state != EXHAUSTED and (state in TRIGGER_REFUSALS or f"{state[:2]}000" in REFUSALS)


class CopyLoader(Loader):
    copy_format = FORMAT
    takes_frames = True
    _refused_lately = False
    """Refusals come in runs, so the next chunk skips the attempt to write all at once."""

    def load(self, columns: Sequence[Column], tuples: Sequence[RowTuple], plain: bool) -> Loaded:
        # A value that only the server can parse is staged as text, so that a bad one costs just its own row.
        as_text = [column.kind in (Kind.OTHER, Kind.ARRAY) for column in columns]
        binary = plain and not any(as_text)

        def fill(table: str, into: Sequence[Column]) -> int:
            cursor = self.db.driver.cursor()
            with cursor.copy(f"COPY {table} ({self.names(into)}) FROM STDIN{' BINARY' if binary else ''}") as copy:
                if binary:
                    copy.set_types(["text" if column.kind is Kind.TEXT else column.base for column in into])
                write = copy.write_row
                for record in tuples:
                    write(record)
            return int(cursor.rowcount)

        count = len(tuples)
        try:
            return self._write(columns, fill, count, as_text)
        except Exception as error:
            if not self.db.is_refusal(error):
                raise
            if count == 1:
                return Loaded(0, {0: Refusal(self.db.message(error))})
        # Not even the temporary table took the rows: one has a NUL or a character that the encoding lacks.
        half = count // 2
        first = self.load(columns, tuples[:half], plain)
        rest = self.load(columns, tuples[half:], plain)
        return Loaded(first.written + rest.written, first.refused | {n + half: why for n, why in rest.refused.items()})

    def lacks_parent(self, error: Exception) -> bool:
        return getattr(error, "sqlstate", None) == NO_PARENT

    def expect_no_refusals(self) -> None:
        self._refused_lately = False

    def takes_series(self, series: "pl.Series", conversion: Conversion) -> bool:
        from batch_assets.databases.postgresql.columnar import fits, is_text

        if series.null_count() == len(series):
            return True
        column = conversion.column
        # The server would read a file's 03/04/2024 in its own way, where we refuse to guess.
        if conversion.spelling.typed_by_people and is_text(series) and column.kind is not Kind.TEXT:
            return False
        return conversion.is_direct and fits(series, column, conversion.found)

    def load_frame(self, columns: Sequence[Column], frame: "pl.DataFrame") -> Loaded | None:
        from batch_assets.databases.postgresql.columnar import copy_frame

        return self._write_or_decline(
            columns, lambda table, into: copy_frame(self.db.driver, table, frame, into), len(frame)
        )

    def load_copy(self, columns: Sequence[Column], store: CopyStore) -> Loaded | None:
        def fill(table: str, into: Sequence[Column]) -> int:
            cursor = self.db.driver.cursor()
            binary = " BINARY" if is_binary(columns) else ""
            with cursor.copy(f"COPY {table} ({self.names(into)}) FROM STDIN{binary}") as copy:
                copy.write(memoryview(store.data))
            return int(cursor.rowcount)

        return self._write_or_decline(columns, fill, len(store))

    def load_staged(self, columns: Sequence[Column], staged: Staged) -> Loaded:
        quote = self.db.quote
        values = {c.name: f"CAST(s.{quote(n)} AS {c.base})" for n, c in zip(staged.names, columns, strict=True)}
        rows = f"(SELECT {staged.number} AS ba_n, * FROM {staged.table} WHERE {staged.condition})"
        whole = self.mode != "update" or self.relation.is_unique(self.key)

        def run(which: str = "true") -> int:
            statements = self._statements(columns, values, f"FROM (SELECT * FROM {rows} r WHERE {which}) s")
            return sum(self.db.run(statement).rowcount for statement in statements)

        if whole and self._all_at_once(run, staged.rows):
            return Loaded(staged.rows, {})

        def one_by_one(numbers: list[int] | None) -> Loaded:
            chosen = f"JOIN unnest(ARRAY{numbers}) WITH ORDINALITY u (ba_n, ba_place) USING (ba_n) ORDER BY ba_place"
            *update, last = self._statements(columns, values)
            loaded, states = self._row_by_row(
                f"SELECT * FROM {rows} r {chosen if numbers else 'ORDER BY ba_n'}",
                UPDATE_OR_INSERT.format(update=update[0], insert=last) if update else last,
            )
            if OUT_OF_RANGE in states.values() and self.mode != "update":
                Sequences(self.db, self.relation).check_room({column.name for column in columns})
            denied = {loaded.refused[number].text: number for number, state in states.items() if state == DENIED}
            for text, number in denied.items():
                self._check_is_policy(text, partial(run, f"ba_n = {number}"))
            return loaded

        loaded = self.retry_orphans(one_by_one(None), columns, partial(self.staged_values, staged), one_by_one)
        self._refused_lately = any(not refusal.lacks_parent for refusal in loaded.refused.values())
        return loaded

    def _write_or_decline(self, columns: Sequence[Column], fill: Fill, count: int) -> Loaded | None:
        try:
            return self._write(columns, fill, count, [False] * len(columns))
        except Exception as error:
            if not self.db.is_refusal(error):
                raise
            return None

    def _write(self, columns: Sequence[Column], fill: Fill, count: int, as_text: Sequence[bool]) -> Loaded:
        """Raises a refusal only when the rows could not even be staged."""
        tried = self.mode == "insert" and self._allows_copy
        if tried and self._all_at_once(lambda: fill(self.table, columns), count):
            return Loaded(count, {})
        self._refused_lately |= tried
        into = [
            replace(column, name=f"c{index}", base="text" if text else column.base)
            for index, (column, text) in enumerate(zip(columns, as_text, strict=True))
        ]
        with self.db.savepoint():
            self.db.run(f"CREATE TEMP TABLE {STAGE} ({', '.join(f'{each.name} {each.base}' for each in into)})")
            fill(STAGE, into)
        names = [column.name for column in into]
        loaded = self.load_staged(columns, Staged(STAGE, names, "row_number() OVER () - 1", "true", count))
        self.db.run(f"DROP TABLE pg_temp.{STAGE}")
        return loaded

    def _all_at_once(self, write: Callable[[], int], count: int) -> bool:
        if self._refused_lately:
            return False
        try:
            with self.db.savepoint():
                before = self._arrived()
                if (written := write()) != count and (written or self._arrived() - before != count):
                    raise Miscounted
        except Exception as error:
            if isinstance(error, Miscounted) or self.db.is_refusal(error):
                return False
            raise
        return True

    def _arrived(self) -> int:
        return int(self.db.run(f"SELECT {self._routed}").fetchall()[0][0]) if self._routed else 0

    def _check_is_policy(self, text: str, write_again: Callable[[], int]) -> None:
        """Raise a denial that is not about its row. Only outside PL/pgSQL does the server tell which it is."""
        if lacks_policy(self.db, self.relation, inserts=self.mode != "update"):
            raise ConfigurationError(
                f"Row security is on for {self.relation}, and no policy lets this user write to it. Have its owner "
                "add one with CREATE POLICY, or use another user."
            )
        try:
            with self.db.savepoint():
                write_again()
                raise Miscounted  # to undo it
        except Exception as error:
            if not isinstance(error, Miscounted) and not self.db.is_refusal(error):
                raise
            if getattr(error, "sqlstate", None) != DENIED:
                raise ConfigurationError(f"{self.db} says: {text}") from None

    def _statements(self, columns: Sequence[Column], values: dict[str, str], source: str = "") -> list[str]:
        """They write `values`, which are expressions over `s`: the rows of `source`, or else one record."""
        quote, table = self.db.quote, f"{'ONLY ' * self.relation.only}{self.table} AS t"
        assigned = [column.name for column in self.assigned(columns) if column.name not in self._always_numbered]
        sets = ", ".join(f"{quote(name)} = {values[name]}" for name in assigned)
        keys = " AND ".join(f"t.{quote(name)} = {values[name]}" for name in self.key)
        update = f"UPDATE {table} SET {sets} {source} WHERE {keys}"
        if self.mode == "update":
            return [update]
        rows = f"SELECT {', '.join(values.values())} {source}" if source else f"VALUES ({', '.join(values.values())})"
        insert = f"INSERT INTO {self.table} ({self.names(columns)}) OVERRIDING SYSTEM VALUE {rows}"
        if self.mode == "insert":
            return [insert]
        if self._key_is_deferrable:
            return [update, f"{insert} WHERE NOT EXISTS (SELECT FROM {table} WHERE {keys})" if source else insert]
        sets = ", ".join(f"{quote(name)} = excluded.{quote(name)}" for name in assigned)
        return [f"{insert} ON CONFLICT ({', '.join(map(quote, self.key))}) DO UPDATE SET {sets}"]

    def _row_by_row(self, rows: str, statement: str) -> tuple[Loaded, dict[int, str]]:
        """Also gives each refusal's SQLSTATE."""
        body = ROW_BY_ROW.format(
            rows=rows,
            statement=statement,
            arrived=self._routed or "0",
            untouched=UNTOUCHED,
            exhausted=EXHAUSTED,
            refusals=" OR ".join(f"SQLSTATE '{state}'" for state in (*REFUSALS, *TRIGGER_REFUSALS, DENIED, UNTOUCHED)),
        )
        self.db.run(
            "CREATE OR REPLACE FUNCTION pg_temp.ba_row_by_row() RETURNS TABLE (ba_number int, ba_state text, "
            f"ba_words text, ba_detail text, ba_written int) LANGUAGE plpgsql AS {sql.quote(body, self.db.driver)}"
        )
        *found, last = self.db.run("SELECT * FROM pg_temp.ba_row_by_row()").fetchall()
        if self.db.is_pooled:
            self.db.run("DROP FUNCTION pg_temp.ba_row_by_row()")
        refused = {
            number: self.untouched()
            if state == UNTOUCHED
            else Refusal(f"{message}. {detail}" if detail else message, state == NO_PARENT)
            for number, state, message, detail, _ in found
        }
        return Loaded(last[-1], refused), {number: state for number, state, *_ in found}

    @cached_property
    def _routed(self) -> str | None:
        """Counts the rows that a trigger or rule sends on to a child table, which the statement does not."""
        return Routing(self.db, self.relation).arrived if self.mode == "insert" else None

    @cached_property
    def _allows_copy(self) -> bool:
        """COPY passes over rules, and is refused for views and under row security."""
        plain = "relkind IN ('r', 'p') AND NOT (relrowsecurity OR relhasrules)"
        query = f"SELECT {plain} FROM pg_class WHERE oid = %s::regclass"
        return bool(self.db.driver.execute(query, [self.table]).fetchone()[0])

    @cached_property
    def _key_is_deferrable(self) -> bool:
        """ON CONFLICT cannot use such a key."""
        return any(set(names) == set(self.key) for (names,) in self.db.driver.execute(DEFERRABLE, [self.table]))

    @cached_property
    def _always_numbered(self) -> list[str]:
        """Identity columns that an UPDATE may not set."""
        return self.catalog.always_numbered(self.relation)
