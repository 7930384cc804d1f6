"""The sequences that number a table's rows on PostgreSQL."""

from typing import NamedTuple

from psycopg import sql

from batch_assets.databases.connection import Connection
from batch_assets.errors import ConfigurationError
from batch_assets.values.columns import Column, Kind, Relation

# One that the column owns, or whose next value is its default or its domain's. Not one that a default computes with.
SEQUENCES = r"""
SELECT attname, format('%%I.%%I', nspname, c.relname), seqincrement, seqstart, seqmin, seqmax,
    has_sequence_privilege(seqrelid, 'SELECT'), has_sequence_privilege(seqrelid, 'USAGE'),
    has_sequence_privilege(seqrelid, 'UPDATE'), has_schema_privilege(relnamespace, 'USAGE')
FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
LEFT JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
JOIN LATERAL (
    SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refclassid = classid
    AND (refobjid, refobjsubid) = (attrelid, attnum) AND deptype IN ('a', 'i')
  UNION
    SELECT refobjid FROM pg_depend WHERE refclassid = 'pg_class'::regclass
    AND classid = CASE WHEN d.oid IS NULL THEN 'pg_type' ELSE 'pg_attrdef' END::regclass
    AND objid = coalesce(d.oid, t.oid)
    AND pg_get_expr(coalesce(adbin, typdefaultbin), attrelid) ~ $r$^\(*nextval\('([^']|'')+'::regclass\)(\)::\w+)*$$r$
) used (oid) ON true
JOIN pg_sequence ON seqrelid = used.oid JOIN pg_class c ON c.oid = seqrelid JOIN pg_namespace n ON n.oid = relnamespace
WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""


class Sequence(NamedTuple):
    column: Column
    name: str
    step: int
    start: int
    low: int
    high: int
    may_select: bool
    may_use: bool
    may_update: bool
    may_name: bool


class Sequences:
    def __init__(self, db: Connection, relation: Relation) -> None:
        self.db = db
        self.relation = relation
        self.table = db.quote(relation.schema, relation.name)
        numbers = {column.name: column for column in relation.columns if column.kind in (Kind.INTEGER, Kind.DECIMAL)}
        found = db.driver.execute(SEQUENCES, [self.table]).fetchall()
        self.all = [Sequence(numbers[name], *rest) for name, *rest in found if name in numbers]

    def advance(self) -> list[str]:
        """Move each past its column's values, and never back. Returns a warning for each that this user cannot move."""
        return [warning for sequence in self.all if (warning := self._advance(sequence))]

    def _advance(self, sequence: Sequence) -> str | None:
        column, up = self.db.quote(sequence.column.name), sequence.step > 0
        furthest = self._value(
            f"SELECT {'max' if up else 'min'}({column}) FROM {self.table} "
            f"WHERE {column} BETWEEN {sequence.low} AND {sequence.high}"
        )
        if furthest is None:
            return None
        name, known, may_set = self._literal(sequence), self._next(sequence), sequence.may_update and sequence.may_name
        if known is None and may_set:  # it may have been restarted anywhere, and only taking a value tells where
            known = self._value(f"SELECT nextval({name})")
        upcoming = sequence.start if known is None else known
        if (furthest - upcoming) * sequence.step < 0:
            return None
        # In whole steps, since sequences that take turns must keep out of each other's way.
        value = min(max(furthest + (upcoming - furthest) % sequence.step, sequence.low), sequence.high)
        statement = f"SELECT setval({name}, {value})"
        if_behind = f" FROM {sequence.name} WHERE last_value {'<=' if up else '>='} {value}"
        if may_set:
            self.db.run(statement + if_behind * sequence.may_select)
            return None
        return (
            f"{self.relation}.{sequence.column.name} now holds {furthest}, which its sequence {sequence.name} "
            f"{'may give' if known is None else 'will give'} out again, and this user may not move it. "
            f"Have its owner run: {statement}{if_behind};"
        )

    def check_room(self, given: set[str]) -> None:
        """Refuse to go on once a sequence has outgrown a column that the rows leave to it."""
        for sequence in self.all:
            column = sequence.column
            if column.name in given or (upcoming := self._next(sequence)) is None:
                continue
            digits = column.precision and column.precision - (column.scale or 0)
            bound = 2 ** (column.bits - 1) if column.bits else 10**digits if digits else None
            if bound and not -bound <= upcoming - sequence.step < bound:
                raise ConfigurationError(
                    f"The sequence {sequence.name} has run past what {self.relation}.{column.name} can hold, which is "
                    f"{column.declared}. Run: ALTER TABLE {self.table} ALTER {self.db.quote(column.name)} TYPE bigint"
                )

    def _next(self, sequence: Sequence) -> int | None:
        """The value that it will give next, if this user can tell without taking it."""
        if sequence.may_name and sequence.may_select:
            return self._value(f"SELECT last_value::numeric + is_called::int * {sequence.step} FROM {sequence.name}")
        if sequence.may_name and sequence.may_use:
            return self._value(f"SELECT pg_sequence_last_value({self._literal(sequence)})::numeric + {sequence.step}")
        return None

    def _literal(self, sequence: Sequence) -> str:
        return sql.quote(sequence.name, self.db.driver)

    def _value(self, query: str) -> int | None:
        [(value,)] = self.db.run(query).fetchall()
        return None if value is None else int(value)
