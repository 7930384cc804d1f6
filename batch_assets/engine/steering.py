"""Stopping and abandoning a load from outside."""

from batch_assets.engine import liveness, reducing
from batch_assets.engine.concluding import conclude
from batch_assets.engine.session import Session
from batch_assets.ledger.loads import Load
from batch_assets.model.errors import ConfigurationError, LoadHeld
from batch_assets.model.status import Status


def stop(session: Session, load: Load, reason: str = "It was stopped by the operator.") -> Load:
    """Ask the load to end at its next chunk boundaries. One that nobody is driving is stopped at once."""
    session.patiently(lambda: session.ledger.loads.ask_halt(load, Status.STOPPED, reason))
    load = session.patiently(lambda: session.ledger.loads.refresh(load))
    if load.status is Status.RUNNING and load.plan is not None and liveness.holder(session, load) is None:
        return conclude(session, load)
    return load


def abandon(session: Session, load: Load) -> Load:
    """Close an unfinished load for good, which frees its stamps. What it wrote stays written."""
    ledger = session.ledger
    if load.status is Status.COMPLETED:
        raise ConfigurationError(f"{load} is completed, so there is nothing to abandon.")
    if (who := liveness.holder(session, load)) is not None:
        raise LoadHeld(f"{load} is held by {who}. Stop it first, with `batch-assets stop`.")
    load = stop(session, load)
    if load.status is Status.COMPLETED:
        return load
    with ledger.transaction():
        load = ledger.loads.hold(load)
        if load.status is not Status.ABANDONED:
            changes = {"error": "It was abandoned by the operator.", "halt": None, "holder": None, "run_id": None}
            load = ledger.loads.change(load, status=Status.ABANDONED, epoch=load.epoch + 1, **changes)
    return reducing.close(session, load)
