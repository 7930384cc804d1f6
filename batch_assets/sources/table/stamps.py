"""Writes each row's batch number into the source table's BATCHID column."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.sql import Condition, Expression
from batch_assets.errors import TransientError
from batch_assets.limits import MAX_BATCHES
from batch_assets.ports.plan import Plan, PlannedBatch
from batch_assets.sources.table.parts import part_condition
from batch_assets.values.codec import key_text
from batch_assets.values.columns import Column, Kind


def stamp_value(table: KeyedTable, stamp: Column, number: int) -> Expression:
    return table.database.values.bind(str(number) if stamp.kind is Kind.TEXT else number)


def census(table: KeyedTable, stamp: Column, spec: Mapping[str, Any], number: int) -> list[int]:
    """Within a batch's key range: its own rows, those of other batches, and all rows."""
    column, own = table.table.c[stamp.name], stamp_value(table, stamp, number)
    return table.counts(column == own, column != own, sa.true(), within=table.between(spec["after"], spec["upto"]))


def key_print(table: KeyedTable, spec: Mapping[str, Any]) -> str | None:
    """Likely to change when rows of a batch's key range give way to as many others. None with no key."""
    if not table.key:
        return None
    inside = table.between(spec["after"], spec["upto"])
    if table.key[-1].kind is Kind.INTEGER:  # remainders, so that the sum cannot overflow
        return str(
            table.database.queries.fetch(sa.select(sa.func.sum(table.order[-1] % 1_000_003)).where(inside))[0][0]
        )
    last = table.select(table.key).where(inside).order_by(*map(sa.desc, table.order)).limit(1)
    return next(map(key_text, table.database.queries.fetch(last, table.key)), None)


@dataclass
class TableStamps:
    source: KeyedTable
    stamp: Column
    scope: Condition
    load: str
    batches: Sequence[PlannedBatch]
    size: int
    forced: bool
    in_ledger_database: bool

    @property
    def table(self) -> str:
        return str(self.source.relation)

    def _counts(self) -> dict[str | None, int]:
        column = self.source.table.c[self.stamp.name]
        # Business data may have any number of values, and one more than a plan can have shows that it is not ours.
        query = sa.select(column, sa.func.count()).group_by(column).limit(MAX_BATCHES + 2)
        return {
            value if value is None else _number(value): count
            for value, count in self.source.database.queries.fetch(query)
        }

    def found(self) -> dict[str, int]:
        return {value: count for value, count in self._counts().items() if value is not None}

    def intended(self) -> dict[str, int]:
        return {str(number): batch.rows or 0 for number, batch in enumerate(self.batches, 1)}

    def write(self, plan: Plan) -> Plan:
        source, database = self.source, self.source.database
        update = database.stamper.update(source.relation, source.table)
        with database.giving_way(), database.transaction("stamps"):
            stale = source.table.c[self.stamp.name].is_not(None) & (sa.case((self.scope, 1), else_=0) == 0)
            database.execute(update.where(stale).values({self.stamp.name: None}))
            if source.key:
                for number, batch in enumerate(self.batches, 1):
                    rows = self._part(batch) & source.between(batch.spec["after"], batch.spec["upto"])
                    database.execute(
                        update.where(rows).values({self.stamp.name: stamp_value(source, self.stamp, number)})
                    )
            else:
                for _, group in groupby(enumerate(self.batches, 1), lambda pair: id(pair[1].spec["part"])):
                    numbered = list(group)
                    first, batch = numbered[0]
                    count = database.stamper.stamp_unkeyed(
                        source.relation, source.table, self.stamp, self._part(batch), first, self.size
                    )
                    if count > len(numbered) * self.size:
                        raise TransientError(f"{self.table} gained rows while it was being planned.")
            return self._recounted(plan)

    def _part(self, batch: PlannedBatch) -> Condition:
        return self.scope & part_condition(self.source, batch.spec["part"], self.load)

    def _recounted(self, plan: Plan) -> Plan:
        counts = self._counts()
        rows, unstamped = sum(counts.values()), counts.get(None, 0)
        batches = []
        for number, batch in enumerate(self.batches, 1):
            own = counts.get(str(number), 0)
            seen = (
                census(self.source, self.stamp, batch.spec, number)
                if self.source.key
                else [own, rows - unstamped - own, rows]
            )
            spec = {**batch.spec, "census": seen, "keys": key_print(self.source, batch.spec)}
            batches.append(replace(batch, rows=own, spec=spec))
        return replace(plan, batches=batches, source_rows=rows, out_of_scope=unstamped)


def _number(value: Any) -> str:
    """The same for 3, 3.0 and '3  ', as columns of different types give back a stamp."""
    return re.sub(r"\.0*$", "", str(value).strip())
