"""The other loads that have written to a load's target."""

from collections.abc import Iterator, Mapping
from typing import Any

from batch_assets.ledger import Ledger
from batch_assets.ledger.loads import Load
from batch_assets.ports.target import TargetDescription


def _others(ledger: Ledger, load: Load) -> list[Load]:
    """Those that have its target."""
    return [other for other in _meanwhile(ledger, load) if _same_target(load, other) and _has_written(ledger, other)]


def into_same_target(ledger: Ledger, load: Load) -> list[Load]:
    """Of any pipeline and any time, itself among them."""
    ours = load.pins and load.pins.target
    return [other for other in ledger.loads.since(0) if ours and other.pins and other.pins.target.matches(ours)]


def _meanwhile(ledger: Ledger, load: Load) -> list[Load]:
    """Those that were at work after this one began. A delta is one with the loads that it continues."""
    first = _first(ledger, load)
    return [
        other
        for other in ledger.loads.since(first.started_at)
        if other.id not in load.chain and other.plan and not _is_replaced(other, first)
    ]


def _first(ledger: Ledger, load: Load) -> Load:
    return (load.planned.continues and ledger.loads.get(load.chain[-1])) or load


def _has_written(ledger: Ledger, load: Load) -> bool:
    return bool(ledger.batches.written_by([load]))


def _tables(load: Load) -> list[str]:
    """The names of its target and of the children's tables, as they are pinned."""
    return [*([load.pins.target.name] if load.pins else []), *(name for name, _ in load.planned.child_tables.values())]


def _writers(ledger: Ledger, load: Load, table: str) -> list[Load]:
    return [other for other in _meanwhile(ledger, load) if table in _tables(other) and _has_written(ledger, other)]


def _is_replaced(one: Load, by: Load) -> bool:
    return one.id < by.id and (one.pipeline, one.load_key) == (by.pipeline, by.load_key)


def _same_target(one: Load, other: Load) -> bool:
    if one.pins and other.pins:
        return bool(one.pins.target.name) and one.pins.target == other.pins.target
    return bool(one.planned.target) and one.planned.target == other.planned.target


def is_alone(ledger: Ledger, load: Load) -> bool:
    """Whether its target should hold nothing else: it was empty, and no other load has written to it since."""
    was_empty = _first(ledger, load).planned.was_empty
    if was_empty is None and load.target_id and load.planned.baseline:  # format 1 did not note it
        earlier = [other for other in ledger.loads.into(load.target_id) if other.id < load.id]
        was_empty = load.planned.baseline["rows"] + ledger.batches.written_by(earlier) == 0
    table = load.pins.target.name if load.pins else ""
    is_shared = table and (_tables(load).count(table) > 1 or _writers(ledger, load, table))
    return bool(was_empty) and not (is_shared or _others(ledger, load))


def child_tables(target: TargetDescription, prefix: str = "") -> Iterator[tuple[str, tuple[str, bool]]]:
    """For a plan."""
    for name, child in target.children.items():
        yield prefix + name, (child.identity.name, child.table is not None and child.table.is_empty())
        yield from child_tables(child, f"{prefix}{name}.")


def shared_children(ledger: Ledger, load: Load) -> list[str]:
    """The paths of the children whose tables may hold other rows too."""
    first = _first(ledger, load).planned.child_tables
    return [
        path
        for path, (table, _) in load.planned.child_tables.items()
        if list(first.get(path, ())) != [table, True] or table == _tables(load)[0] or _writers(ledger, load, table)
    ]


def replaced_by(ledger: Ledger, load: Load) -> Load | None:
    """A later load that found the target empty, or without as many rows as this one wrote."""
    later = (each for each in _others(ledger, load) if each.id > load.id)
    return next(
        (each for each in later if lacks_rows(ledger, load, each.planned.was_empty, each.planned.baseline)), None
    )


def lacks_rows(ledger: Ledger, load: Load, is_empty: bool | None, baseline: Mapping[str, Any] | None) -> bool:
    """Whether a load's rows have left its target, by what a later plan finds there."""
    written, then = ledger.batches.added_by([load]), load.planned.baseline
    if is_empty:
        return bool(written or load.planned.continues)
    return bool(written and then and baseline and baseline["rows"] <= then["rows"] - written)


def updated_by(ledger: Ledger, load: Load) -> Load | None:
    """Another load that may have changed this one's rows."""
    of_children = (each for table, _ in load.planned.child_tables.values() for each in _writers(ledger, load, table))
    return next((each for each in [*_others(ledger, load), *of_children] if each.target_id is None), None)


def superseded(later: Load) -> str:
    return f"This load was superseded: its rows gave way to those of load {later.load_key} of {later.pipeline}."
