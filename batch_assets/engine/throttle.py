"""A pipeline's throttle as the operator sets it, and why it holds a load back now."""

from collections.abc import Mapping
from dataclasses import replace
from math import inf
from typing import Any

from batch_assets.databases import operator_sql
from batch_assets.engine.session import LedgerSession, Session
from batch_assets.errors import ConfigurationError
from batch_assets.ledger import versions
from batch_assets.model.pipeline import DEFAULT_LOAD
from batch_assets.model.throttle import Throttle, parse_window

SINCE = "0004"


def pause_reason(access: LedgerSession, throttle: Throttle, load: str, *, ask_all: bool = False) -> str | None:
    """None if work may go on. Raises where that cannot be told."""
    reasons: list[str | None] = []
    for ask in (_outside_window, _lagging, _asked_to_pause):
        if ask_all or not any(reasons):
            reasons.append(ask(access, throttle, load))
    return next(filter(None, reasons), None)


def _outside_window(access: LedgerSession, throttle: Throttle, load: str) -> str | None:
    if throttle.window is None or parse_window(throttle.window).is_open(access.ledger.loads.clock()):
        return None
    return f"it is outside the window {throttle.window}"


def _lagging(access: LedgerSession, throttle: Throttle, load: str) -> str | None:
    if throttle.max_replica_lag is None:
        return None
    name, lag = max(access.database.replication.lags().items(), key=lambda pair: pair[1], default=("", 0))
    if lag <= throttle.max_replica_lag:
        return None
    state = "is not connected" if lag == inf else f"lags by {lag:,.1f} s"
    return f"the replica {name} {state}, and max_replica_lag is {throttle.max_replica_lag:g} s"


def _asked_to_pause(access: LedgerSession, throttle: Throttle, load: str) -> str | None:
    if throttle.pause_when is None:
        return None
    what, fix = (
        "The throttle's pause_when",
        "It must give one value, true or false, as `select count(*) > 50 from jobs` does.",
    )
    checked = operator_sql.checked_sql(access.database, throttle.pause_when, what, {})
    try:
        with access.database.execute(operator_sql.statement(checked, load)) as result:
            rows = result.fetchmany(2) if result.returns_rows else []
    except Exception as error:
        if not access.database.raised(error) or access.is_transient(error):
            raise
        raise ConfigurationError(f"{what} failed: {access.database.message(error)}. Mend the query.") from None
    if len(rows) != 1 or len(rows[0]) != 1:
        gave = "no row" if not rows else "several rows" if len(rows) > 1 else "several columns"
        raise ConfigurationError(f"{what} gave {gave}. {fix}")
    if not isinstance(value := rows[0][0], int) or value not in (0, 1):
        raise ConfigurationError(f"{what} gave {'NULL' if value is None else repr(str(value)[:40])}. {fix}")
    return f"pause_when is true: {' '.join(throttle.pause_when.split())}" if value else None


def declared(session: Session) -> Throttle:
    return session.pipeline.throttle or Throttle()


def current(access: LedgerSession, name: str) -> tuple[Throttle, list[str]]:
    """The throttle, and what to know of it. Given a `Session`, it is the one that the next start would go by."""
    is_stored = (versions.stored_version(access.database) or "") >= SINCE
    if isinstance(access, Session):
        return access.ledger.throttles.merged(name, declared(access)) if is_stored else (declared(access), [])
    return (is_stored and access.ledger.throttles.get(name)) or Throttle(), []


def check(access: LedgerSession, throttle: Throttle, load: str) -> list[str]:
    """Refuse a throttle that cannot be kept. Returns what the operator should know of it."""
    reason = pause_reason(access, throttle, load, ask_all=True)
    notes = [f"For now the throttle lets no row pass: {reason}."] if reason else []
    if throttle.max_replica_lag is not None and not access.database.replication.lags():
        notes.append(f"No replica is connected to {access.database}, so max_replica_lag has nothing to watch yet.")
    return notes


def check_next_start(session: Session, load: str) -> list[str]:
    if not session.database.exists():
        return []
    throttle, notes = current(session, session.pipeline.name)
    return [*notes, *check(session, throttle, load)]


def store(access: LedgerSession, name: str, changes: Mapping[str, Any]) -> None:
    """The code's edits are stored too, or the next start would take them for the later ones."""
    with access.ledger.transaction("throttle"):
        access.ledger.control.lock(name)
        access.ledger.throttles.store(name, declared(access) if isinstance(access, Session) else None, changes)


def change(access: LedgerSession, name: str, changes: Mapping[str, Any], load: str | None) -> None:
    """Stores all values or none."""
    if isinstance(access, Session) and not access.database.exists():
        access.target.check()  # rather than leave an empty file under a mistyped name
    access.database.reach()
    access.retry(lambda: check(access, replace(Throttle(), **changes), load or DEFAULT_LOAD))
    access.prepare_ledger()
    access.retry(lambda: store(access, name, changes))
