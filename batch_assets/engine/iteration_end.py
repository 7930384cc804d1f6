"""The end of an iteration: archive, analyze, and say how the load goes on."""

from contextlib import suppress

from batch_assets.engine import analysis, liveness, reducer_calls
from batch_assets.engine.session import Session
from batch_assets.errors import Fenced
from batch_assets.ledger.loads import Load
from batch_assets.limits import MAX_RECOVERIES
from batch_assets.model.status import Driver, Status

Verdict = tuple[Status, str | None]


def end_iteration(session: Session, load: Load) -> Load:
    """End the load's present turn, whether its run came through or died. Does nothing if that is done already."""
    ledger = session.ledger

    def clear_up() -> None:
        if not ledger.loads.may_go_on(load, though_stopping=True):
            raise Fenced
        liveness.reap(session, load, everyone=True)
        with ledger.transaction():
            ledger.messages.archive(ledger.loads.hold(load))

    try:
        session.retry(clear_up)
        analysis.analyze(session, load)
        current = session.retry(lambda: ledger.loads.refresh(load))
        status, error = session.retry(lambda: _verdict(session, current))
        if status is Status.COMPLETED:
            session.retry(session.target.complete)
            if (error := reducer_calls.before_completion(session, current)) is not None:
                status = Status.FAILED
        ended = _end_turn(session, load, status, error)
    except Fenced:
        return session.retry(lambda: ledger.loads.refresh(load))
    return reducer_calls.close(session, ended)


def past_reject_limit(session: Session, load: Load) -> str | None:
    if session.pipeline.max_rejects is None:
        return None
    _, rows = session.ledger.batches.counts(load)
    # Where a reader's rows were not counted ahead, a share means something only once all are read.
    uncounted = rows.source != load.planned.source_rows and isinstance(session.pipeline.max_rejects, str)
    limit = session.pipeline.reject_limit(rows.source - rows.out_of_scope)
    if limit is None or rows.rejected <= limit or (uncounted and session.ledger.batches.open_ids(load, limit=1)):
        return None
    return (
        f"{rows.rejected:,} rows are rejected, and max_rejects ({session.pipeline.max_rejects}) allows {limit:,}. "
        "Correct them and run `batch-assets replay`, or raise the limit."
    )


def _verdict(session: Session, load: Load) -> Verdict:
    batches = session.ledger.batches
    failed = batches.all(load, Status.FAILED)
    if load.halt is Status.FAILED:
        return Status.FAILED, load.error
    if failed:
        others = f" (and so did {len(failed) - 1:,} more)" if len(failed) > 1 else ""
        return Status.FAILED, f"Batch {failed[0].id} failed{others}: {failed[0].error}"
    is_open = bool(batches.open_ids(load, load.kind_at_work, 1))
    if not (load.replaying and is_open) and (past := past_reject_limit(session, load)):
        return Status.FAILED, past
    if is_open:
        return _with_work_left(session, load)
    if batches.open_ids(load, limit=1):
        return Status.STOPPED, "The replay is done, and the load has batches left. Run it again to resume."
    _, rows = batches.counts(load)
    if rows.in_doubt:
        return Status.STOPPED, (
            f"{rows.in_doubt:,} rows are in doubt: they were sent, and may or may not have arrived. "
            "`batch-assets status` lists them, and `batch-assets settle` settles them."
        )
    if rows.rejected and not rows.written + rows.filtered and session.pipeline.max_rejects is None:
        reason = session.ledger.messages.reasons(load, 1)[0].text
        return Status.FAILED, f"Every row was rejected, most of them for: {reason}"
    return Status.COMPLETED, None


def _with_work_left(session: Session, load: Load) -> Verdict:
    if load.halt is Status.STOPPED:
        return Status.STOPPED, load.error
    if load.driver in (Driver.RUN, Driver.PYTHON) and not _is_whole(session, load):
        return Status.FAILED, "Its run ended before its batches did. Start it again to resume."
    if load.recoveries >= MAX_RECOVERIES and not _is_whole(session, load):
        return Status.FAILED, (
            f"{load.recoveries + 1} runs in a row ended before their batches did. See their logs in Dagster, "
            "then start the load again to resume."
        )
    return Status.RUNNING, None


def _is_whole(session: Session, load: Load) -> bool:
    """Whether the iteration completed all its batches, which were the lowest open ones."""
    if load.iteration is None or not load.iteration.ranges:
        return False
    lowest = session.ledger.batches.open_ids(load, load.kind_at_work, 1)
    return not lowest or lowest[0] > load.iteration.ranges[-1][1]


def _end_turn(session: Session, load: Load, status: Status, error: str | None) -> Load:
    ledger = session.ledger
    ended: Load | None = None

    def end(*, mirror: bool) -> Load:
        nonlocal ended
        with ledger.transaction():
            if ended is not None and ledger.loads.get(load.id, lock=True) == ended:
                return ended  # only the reply to the COMMIT was lost, and the reducer still waits for us
            current = ledger.loads.hold(load)
            ledger.messages.archive(current)  # of a worker that came late
            whole, pointer = _is_whole(session, current), current.pointer
            if whole and current.iteration and not current.replaying:
                single_run, parallel = current.iteration.single_run, current.iteration.parallel
                pointer = ledger.batches.last_id(current) + 1 if single_run else pointer + parallel
                if mirror:
                    ledger.control.write(load.pipeline, BATCHID=pointer, SQL_ERROR=None)
            goes_on = status is Status.RUNNING
            ended = ledger.loads.change(
                current,
                status=status,
                # A stop that was asked for since the verdict stands for the next turn.
                **({} if goes_on else {"error": error, "halt": None}),
                turn=current.turn + 1,
                pointer=pointer,
                recoveries=0 if whole else current.recoveries + 1,
                holder=current.holder if goes_on and current.driver is not Driver.SENSOR else None,
                run_id=None,
                iteration=None,
            )
            return ended

    try:
        return session.retry(lambda: end(mirror=True))
    except Exception as failure:
        if session.databases.owner(failure) is None or session.is_transient(failure):
            raise
        status, error = Status.FAILED, f"CT_DEF_BATCH_CONTROL could not be updated: {session.describe(failure)}"
        with suppress(Exception):
            ledger.control.report_error(load.pipeline, error)
        return session.retry(lambda: end(mirror=False))
