"""Purges the stored values of loads that have ended for good."""

from batch_assets.engine.session import LedgerSession
from batch_assets.ledger.loads import Load
from batch_assets.model.status import Status


def is_due(load: Load, before: float) -> bool:
    """One that is marked already is due too: its purge may have been killed, or a verification has found values."""
    has_ended = load.status in (Status.COMPLETED, Status.ABANDONED) and (load.ended_at or before) <= before
    return load.purged_at is not None or has_ended


def purge(access: LedgerSession, load: Load, before: float) -> tuple[Load, int] | None:
    """The load, and the count of the rows whose messages lost their values. None if it was started meanwhile."""
    if (marked := access.retry(lambda: _mark(access, load, before))) is None:
        return None
    return marked, access.retry(lambda: access.ledger.purges.remove_values(marked))


def _mark(access: LedgerSession, load: Load, before: float) -> Load | None:
    """Under the lock that a start takes, and before any value goes. So a replay has all of them, or is refused."""
    ledger = access.ledger
    if not is_due(ledger.loads.refresh(load), before):  # first with no lock, which a replay may hold
        return None
    with ledger.database.durable_transaction("purge mark"):
        load = ledger.loads.refresh(load, lock=True)
        if not is_due(load, before):
            return None
        under_way = ledger.verifications.latest(load, finished=False)
        if under_way and (load.purged_at is None or under_way.started_at <= before):
            ledger.verifications.give_up(under_way)
        return load if load.purged_at is not None else ledger.loads.mark_purged(load)
