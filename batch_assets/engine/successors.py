"""The other loads that have written to a load's target."""

from batch_assets.engine.session import LedgerSession
from batch_assets.ledger.loads import Load


def _others(access: LedgerSession, load: Load) -> list[Load]:
    """Those that were at work after this one began."""
    return [
        other
        for other in access.ledger.loads.since(load.started_at)
        if other.id != load.id
        and other.plan
        and not _is_replaced(other, load)
        and _same_target(load, other)
        and access.ledger.batches.written_by([other])
    ]


def _is_replaced(one: Load, by: Load) -> bool:
    return one.id < by.id and (one.pipeline, one.load_key) == (by.pipeline, by.load_key)


def _same_target(one: Load, other: Load) -> bool:
    if one.pins and other.pins:
        return bool(one.pins.target.name) and one.pins.target == other.pins.target
    return bool(one.planned.target) and one.planned.target == other.planned.target


def is_alone(access: LedgerSession, load: Load) -> bool:
    """Whether its target should hold nothing else: it was empty, and no other load has written to it since."""
    was_empty = load.planned.was_empty
    if was_empty is None and load.target_id and load.planned.baseline:  # format 1 did not note it
        earlier = [other for other in access.ledger.loads.into(load.target_id) if other.id < load.id]
        was_empty = load.planned.baseline["rows"] + access.ledger.batches.written_by(earlier) == 0
    return bool(was_empty) and not _others(access, load)


def replaced_by(access: LedgerSession, load: Load) -> Load | None:
    """A later load that found the target empty, or without as many rows as this one wrote."""
    written = access.ledger.batches.added_by([load])

    def lacked_rows(later: Load) -> bool:
        then, now = load.planned.baseline, later.planned.baseline
        return bool(later.planned.was_empty or (then and now and now["rows"] <= then["rows"] - written))

    return next((each for each in _others(access, load) if each.id > load.id and written and lacked_rows(each)), None)


def updated_by(access: LedgerSession, load: Load) -> Load | None:
    """Another load that may have changed this one's rows."""
    return next((each for each in _others(access, load) if each.target_id is None), None)


def superseded(later: Load) -> str:
    return f"This load was superseded: its rows gave way to those of load {later.load_key} of {later.pipeline}."
