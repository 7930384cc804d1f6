"""The other loads that have written to a load's target."""

from collections.abc import Iterator

from batch_assets.engine.session import LedgerSession
from batch_assets.ledger.loads import Load
from batch_assets.ports.target import TargetDescription


def _others(access: LedgerSession, load: Load) -> list[Load]:
    """Those that have its target."""
    return [other for other in _meanwhile(access, load) if _same_target(load, other) and _has_written(access, other)]


def _meanwhile(access: LedgerSession, load: Load) -> list[Load]:
    """Those that were at work after this one began. A delta is one with the loads that it continues."""
    first = _first(access, load)
    return [
        other
        for other in access.ledger.loads.since(first.started_at)
        if other.id not in load.chain and other.plan and not _is_replaced(other, first)
    ]


def _first(access: LedgerSession, load: Load) -> Load:
    return (load.planned.continues and access.ledger.loads.get(load.chain[-1])) or load


def _has_written(access: LedgerSession, load: Load) -> bool:
    return bool(access.ledger.batches.written_by([load]))


def _tables(load: Load) -> list[str]:
    """The names of its target and of the children's tables, as they are pinned."""
    return [*([load.pins.target.name] if load.pins else []), *(name for name, _ in load.planned.child_tables.values())]


def _writers(access: LedgerSession, load: Load, table: str) -> list[Load]:
    return [other for other in _meanwhile(access, load) if table in _tables(other) and _has_written(access, other)]


def _is_replaced(one: Load, by: Load) -> bool:
    return one.id < by.id and (one.pipeline, one.load_key) == (by.pipeline, by.load_key)


def _same_target(one: Load, other: Load) -> bool:
    if one.pins and other.pins:
        return bool(one.pins.target.name) and one.pins.target == other.pins.target
    return bool(one.planned.target) and one.planned.target == other.planned.target


def is_alone(access: LedgerSession, load: Load) -> bool:
    """Whether its target should hold nothing else: it was empty, and no other load has written to it since."""
    was_empty = _first(access, load).planned.was_empty
    if was_empty is None and load.target_id and load.planned.baseline:  # format 1 did not note it
        earlier = [other for other in access.ledger.loads.into(load.target_id) if other.id < load.id]
        was_empty = load.planned.baseline["rows"] + access.ledger.batches.written_by(earlier) == 0
    table = load.pins.target.name if load.pins else ""
    is_shared = table and (_tables(load).count(table) > 1 or _writers(access, load, table))
    return bool(was_empty) and not (is_shared or _others(access, load))


def child_tables(target: TargetDescription, prefix: str = "") -> Iterator[tuple[str, tuple[str, bool]]]:
    """For a plan."""
    for name, child in target.children.items():
        yield prefix + name, (child.identity.name, child.table is not None and child.table.is_empty())
        yield from child_tables(child, f"{prefix}{name}.")


def shared_children(access: LedgerSession, load: Load) -> list[str]:
    """The paths of the children whose tables may hold other rows too."""
    first = _first(access, load).planned.child_tables
    return [
        path
        for path, (table, _) in load.planned.child_tables.items()
        if list(first.get(path, ())) != [table, True] or table == _tables(load)[0] or _writers(access, load, table)
    ]


def replaced_by(access: LedgerSession, load: Load) -> Load | None:
    """A later load that found the target empty, or without as many rows as this one wrote."""
    written = access.ledger.batches.added_by([load])
    has_rows = written or load.planned.continues

    def lacked_rows(later: Load) -> bool:
        then, now = load.planned.baseline, later.planned.baseline
        return bool(later.planned.was_empty or (written and then and now and now["rows"] <= then["rows"] - written))

    return next((each for each in _others(access, load) if each.id > load.id and has_rows and lacked_rows(each)), None)


def updated_by(access: LedgerSession, load: Load) -> Load | None:
    """Another load that may have changed this one's rows."""
    of_children = (each for table, _ in load.planned.child_tables.values() for each in _writers(access, load, table))
    return next((each for each in [*_others(access, load), *of_children] if each.target_id is None), None)


def superseded(later: Load) -> str:
    return f"This load was superseded: its rows gave way to those of load {later.load_key} of {later.pipeline}."
