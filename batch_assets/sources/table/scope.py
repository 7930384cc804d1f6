"""A load's scope: fixed at planning, told to the operator, and counted again later."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from batch_assets.databases import operator_sql
from batch_assets.databases.fixing import has_query
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.overlap import reads, reads_namesake
from batch_assets.databases.sql import Condition
from batch_assets.ports.plan import Layout
from batch_assets.ports.source import Recount
from batch_assets.values.codec import key_text
from batch_assets.values.columns import Kind

MOST_SHOWN = 10
KEYS_PER_PAGE = 20_000


class Census(NamedTuple):
    rows: int
    in_scope: int
    key_sum: str | None
    """Of whole-number keys in scope. Likely to change when some rows give way to as many others."""


def take_census(table: KeyedTable, scope: Condition) -> Census:
    """In one pass."""
    sums = [sa.func.count(), sa.func.count() if scope is sa.true() else sa.func.count(sa.case((scope, 1)))]
    if table.key and table.key[-1].kind is Kind.INTEGER:  # remainders, so that the sum cannot overflow
        sums.append(sa.func.sum(sa.case((scope, table.order[-1] % 1_000_003))))  # type: ignore[arg-type]
    [(rows, in_scope, *key_sum)] = table.database.queries.fetch(sa.select(*sums).select_from(table.table))
    return Census(rows, in_scope, str(key_sum[0]) if key_sum else None)


def landmarks(table: KeyedTable, scope: Condition, census: Census) -> Mapping[str, Any]:
    """What `recount` needs to tell the planned rows from later ones."""
    last = None
    if table.key and census.in_scope:
        query = table.select(table.key).where(scope).order_by(*map(sa.desc, table.order)).limit(1)
        last = next(map(list, table.database.queries.fetch(query, table.key)), None)
    return {"last": last, "key_sum": census.key_sum, "selects_nothing": not census.in_scope}


def recount(table: KeyedTable, layout: Layout, load: str, totals: Sequence[str]) -> Recount:
    scope, database = operator_sql.condition(layout["where"], load), table.database
    with database.snapshot():
        now = take_census(table, scope)
        sums = {name: str(database.queries.sum(table.table, table.column(name), scope)) for name in totals}
        if layout["stamp"]:
            [later] = table.counts(sa.true(), within=scope & table.table.c[layout["stamp"]].is_(None))
            return Recount(now.rows, now.in_scope, sums, later, later_is_all=True)
        if layout.get("last") is None:
            was_empty = layout.get("selects_nothing", False)
            return Recount(now.rows, now.in_scope, sums, now.in_scope * was_empty, later_is_all=was_empty)
        [later] = table.counts(sa.true(), within=scope & table.between(layout["last"], None))
        among = take_census(table, scope & table.between(None, layout["last"])) if later else now
    return Recount(now.rows, now.in_scope, sums, later, among.key_sum == layout["key_sum"] is not None)


def keys_out_of_scope(table: KeyedTable, layout: Layout, load: str) -> Iterator[Sequence[str]]:
    """Each page is a query of its own, so the caller may use the database in between."""
    if not (table.key and layout["where"]):
        return
    if layout["stamp"]:
        outside: Condition = table.table.c[layout["stamp"]].is_(None)
    else:
        outside = sa.case((operator_sql.condition(layout["where"], load), 1), else_=0) == 0
    outside = sa.and_(outside, *(table.table.c[name].is_not(None) for name in table.key_names))
    query, after = table.select(table.key).where(outside).order_by(*table.order).limit(KEYS_PER_PAGE), None
    while keys := table.database.queries.fetch(query.where(table.between(after, None)), table.key):
        yield list(map(key_text, keys))
        after = keys[-1]


def live_conditions(layout: Layout) -> list[str]:
    """The SQL that is asked again for each chunk. Stamps need none."""
    return [] if layout["stamp"] else list(filter(None, [layout["where"], *layout.get("live", ())]))


def fixed_queries(layout: Layout) -> list[str]:
    return [text for text, *_ in layout.get("fixed", ()) if has_query(text)]


def scope_notes(table: KeyedTable, layout: Layout, target: KeyedTable | None, redacts: bool) -> list[str]:
    """A subquery can reach a redacted value under any name, so a pipeline that `redacts` is shown none."""
    hidden = fixed_queries(layout) if redacts else ()
    fixed = [
        (" ".join(text.split()), "a value that `redact` hides" if text in hidden and shown is not None else shown)
        for text, _, shown in layout.get("fixed", ())
    ]
    notes = [f"For this load, {text} is fixed at {'NULL' if shown is None else shown}." for text, shown in fixed]
    if len(notes) > MOST_SHOWN:
        notes[MOST_SHOWN:] = [f"{len(notes) - MOST_SHOWN:,} more subqueries and clocks are fixed too."]
    if layout.get("selects_nothing") and (empty := next((text for text, shown in fixed if shown is None), None)):
        notes.append(
            f"No row is in scope. {empty} is NULL, as over an empty table, and no comparison with NULL is true. "
            "To take all rows then, wrap it in coalesce(..., a value below them all)."
        )
    if target and any(reads(table.database, sql, target) for sql in live_conditions(layout)):
        notes.append(
            f"WHERE_CLAUSE or the plan reads the target {target.relation} in a part that is asked again for each "
            "chunk, such as IN, EXISTS or a subquery that depends on the row. So the load's own writes can change "
            "which rows it selects, and `verify` may not find them again."
        )
    subqueries = [*fixed_queries(layout), *filter(None, [layout["where"], *layout.get("live", ())])]
    if target and any(reads_namesake(table.database, sql, target) for sql in subqueries):
        notes.append(
            f"A subquery reads {target.relation.name} in the source's database, {table.database}, and not the target "
            "of that name. If it is meant as a watermark, it leaves out rows that the target lacks: read the value "
            "from the target, and write it into the condition."
        )
    return notes
