"""A start by hand: take the load, and plan it or resume it. A start by the loop never comes here."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from batch_assets.engine import liveness, planning, reducer_calls, rework
from batch_assets.engine.processes import Process
from batch_assets.engine.session import Session
from batch_assets.errors import ConfigurationError, Fenced, LoadHeld, TransientError, UserCodeError
from batch_assets.ledger.loads import Load
from batch_assets.model.control import ControlRow
from batch_assets.model.messages import Row
from batch_assets.model.pipeline import DEFAULT_LOAD, check_load_key
from batch_assets.model.status import BatchKind, Driver, Status
from batch_assets.model.table import Table

RIVAL = "Another start came in between."


@dataclass(frozen=True)
class Start:
    driver: Driver
    key: str = DEFAULT_LOAD
    process: Process | None = None
    """The process whose death leaves the load with no driver."""
    run_id: str | None = None
    single_run: bool = False
    again: bool = False
    force: bool = False
    replay: bool = False
    corrections: Mapping[str, Row] = field(default_factory=dict)
    run_has_ended: liveness.RunHasEnded = liveness.no_run_has_ended


@contextmanager
def started(session: Session, start: Start) -> Iterator[Load]:
    """Gives the load, planned and RUNNING, or as it stands when there is nothing to do."""
    check_load_key(start.key)
    load = None
    with liveness.heartbeat(session):
        try:
            with reporting_errors(session):
                if not session.database.exists():
                    planning.check_parts(session)  # rather than leave an empty file under a mistyped name
                session.prepare_ledger()
                load, replaces, is_new_start = session.retry(lambda: _take(session, start))
                if load.plan is None:
                    load = _plan(session, load, replaces, start)
            yield reducer_calls.begin(session, load) if is_new_start else reducer_calls.close(session, load)
        finally:
            if load is not None:
                liveness.sign_off(session, load)


@contextmanager
def reporting_errors(session: Session) -> Iterator[None]:
    """Turns a database's error into a message, and leaves what went wrong in SQL_ERROR."""
    try:
        yield
    except (LoadHeld, Fenced):
        raise
    except Exception as error:
        if (words := session.describe(error)) is None:
            raise
        with suppress(Exception):  # the error itself matters more
            session.reconnect()
            session.ledger.control.report_error(session.pipeline.name, words)
        if isinstance(error, UserCodeError):
            raise
        prefix = f"Pipeline {session.pipeline.name}: "
        raise ConfigurationError(prefix + words.removeprefix(prefix)) from None


def declared_control(session: Session) -> dict[str, object]:
    source = session.pipeline.source
    return session.pipeline.control.columns() | {"TABLE_NAME": str(source) if isinstance(source, Table) else None}


def check_predecessors(session: Session, key: str) -> None:
    for name in session.pipeline.after_names:
        before = session.ledger.loads.latest(name, key)
        if before is None or before.status is not Status.COMPLETED:
            state = "has not been started" if before is None else f"is {before.status}"
            raise LoadHeld(
                f"{session.pipeline.name} comes after {name}, whose load {key} {state}. Complete that first."
            )


def _take(session: Session, start: Start) -> tuple[Load, Load | None, bool]:
    """The load; the one that it replaces; and whether this is a start, as against nothing to do or going on."""
    ledger, name = session.ledger, session.pipeline.name
    # First with no lock, because the holder may be planning in a long transaction, or frozen in one.
    load = ledger.loads.latest(name, start.key)
    if load is not None:
        tags = [worker.tag for worker in ledger.workers.all(load) if worker.tag != session.tag]
        if _is_ours(session, load, start):
            if load.plan is not None:
                return load, None, not load.reducer_open and load.iteration is None
        elif (who := liveness.holder(session, load, start.run_has_ended)) is not None:
            raise LoadHeld(f"{load} is held by {who}. Wait for it, or stop it with `batch-assets stop`.")
        if ledger.loads.refresh(load).ticket != load.ticket:  # or these would be the connections of the winner
            raise TransientError(RIVAL)
        session.database.end_sessions(tags)
        if load.plan is None:
            with ledger.transaction():
                _discard(session, load)
            return _take(session, start)
        if not start.again:
            planning.check_same_target(session.pipeline, load)
        elif not start.force:
            planning.check_target_is_empty(session)  # before anything of the load that it would replace is changed
        load = reducer_calls.close(session, load)
        if not start.again and not _has_work(session, load, start):
            return load, None, False
    elif start.replay:
        raise ConfigurationError(f"There is no load {start.key} to replay.")
    resumes = load is not None and not start.again
    _check_can_start(session, load if resumes else None, start)

    notes = ledger.control.merge(name, declared_control(session))
    settings = ledger.control.settings(name)
    with ledger.transaction():
        ledger.control.lock(name)
        latest = ledger.loads.latest(name, start.key)
        latest = latest and ledger.loads.get(latest.id, lock=True)
        if (latest and (latest.ticket, latest.run_id)) != (load and (load.ticket, load.run_id)):
            raise TransientError(RIVAL)
        if latest is not None:
            latest = _clear_up(session, latest, replaced=not resumes)
        taken = _occupy(
            session, latest if latest and resumes else ledger.loads.create(name, start.key, start.driver), start
        )
        if resumes:
            ledger.control.write(name, SQL_ERROR=None)
        if start.replay:
            rework.plan_replay(session, taken, settings, start.corrections)
    # Only now, or a start that loses the race could call `rollback` after the winner's `begin`.
    if resumes and load is not None and (load.run_id or load.holder):
        taken = reducer_calls.close(session, taken, interrupted=True)
    elif not resumes and latest is not None:
        latest = reducer_calls.close(session, latest)
    for note in notes + (_scope_notes(taken, settings) if resumes else []):
        session.log.warning(note)
    if resumes and not start.replay:
        session.log.info(f"{taken}: resuming.")
    return taken, None if resumes else latest, not taken.reducer_open


def _is_ours(session: Session, load: Load, start: Start) -> bool:
    """A step that Dagster runs again, or a start whose COMMIT went through though its reply was lost."""
    same_run = start.run_id is not None and load.run_id == start.run_id
    arrived = any(worker.tag == session.tag for worker in session.ledger.workers.all(load))
    return load.status is Status.RUNNING and (same_run or arrived)


def _has_work(session: Session, load: Load, start: Start) -> bool:
    if load.status is Status.ABANDONED:
        raise ConfigurationError(
            f"{load} was abandoned. Start another with --load, or plan this one anew with --again."
        )
    if start.replay:
        unfinished = load.replaying and load.status is not Status.COMPLETED
        if unfinished or session.ledger.messages.count_open(load):
            return True
        if load.status is Status.RUNNING:
            raise LoadHeld(f"{load} has no open rejects, and has not ended. Run it to its end, or stop it.")
        session.log.warning(f"{load} has no open rejects, so there is nothing to replay.")
        return False
    if load.status is Status.COMPLETED:
        session.log.warning(
            f"{load} is already completed, so nothing is loaded. Start another with a new key (--load KEY), "
            "or plan this one anew with --again (in Dagster: `again` in the run config)."
        )
    return load.status is not Status.COMPLETED


def _check_can_start(session: Session, resumed: Load | None, start: Start) -> None:
    if resumed is None:
        check_predecessors(session, start.key)
        return
    planning.check_parts(session)
    open_batches = [batch for batch in session.ledger.batches.unfinished(resumed) if batch.kind is BatchKind.PLANNED]
    session.source.verify(resumed.planned.layout, [] if start.replay else [batch.spec for batch in open_batches])


def _clear_up(session: Session, load: Load, *, replaced: bool) -> Load:
    """Fence whatever an earlier start left running, and archive what it left."""
    ledger = session.ledger
    ledger.batches.reopen(load, Status.RUNNING, Status.STOPPED, Status.FAILED)
    ledger.workers.leave(load, *(worker.tag for worker in ledger.workers.all(load)))
    ledger.messages.archive(load)
    if replaced and load.status is Status.RUNNING:
        return ledger.loads.change(load, status=Status.STOPPED, epoch=load.epoch + 1, holder=None, run_id=None)
    return load


def _occupy(session: Session, load: Load, start: Start) -> Load:
    drives = start.driver in (Driver.COMMAND, Driver.PYTHON)
    session.ledger.workers.arrive(load, session.tag, Process.local().dump(), drives=drives)
    return session.ledger.loads.change(
        load,
        status=Status.RUNNING,
        epoch=load.epoch + 1,
        driver=start.driver,
        holder=start.process and start.process.dump(),
        run_id=start.run_id,
        replaying=start.replay,
        recoveries=0,
        **dict.fromkeys(["halt", "error", "iteration"]),
    )


def _plan(session: Session, load: Load, replaces: Load | None, start: Start) -> Load:
    """A load that could not be planned leaves no trace, so the next start is a first start again."""

    def plan() -> Load:
        if replaces is not None and not start.force:
            planning.check_target_is_empty(session)
        settings = session.ledger.control.settings(load.pipeline)
        return planning.plan_load(session, load, settings, replaces, single_run=start.single_run)

    try:
        return session.retry(plan)
    except BaseException:
        with suppress(Exception):  # else the next start does it
            session.reconnect()
            _discard(session, load)
        raise


def _discard(session: Session, load: Load) -> None:
    if session.ledger.loads.discard_unplanned(load):
        session.ledger.workers.leave(load, *(worker.tag for worker in session.ledger.workers.all(load)))


def _scope_notes(load: Load, settings: ControlRow) -> list[str]:
    changed = [("TABLE_NAME", load.planned.table, settings.table), ("WHERE_CLAUSE", load.planned.where, settings.where)]
    return [
        f"{column} has changed, but {load} keeps what it was planned with: {then or 'nothing'}."
        for column, then, now in changed
        if then != now
    ]
