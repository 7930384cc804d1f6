"""One of an iteration's parallel processes: claims batches, and sees each through its faults."""

import random
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from batch_assets.engine import analysis, liveness
from batch_assets.engine.chunk_loop import ChunkLoop
from batch_assets.engine.iteration_end import past_reject_limit
from batch_assets.engine.session import Session
from batch_assets.errors import Fenced, RowError, UserCodeError
from batch_assets.ledger.batches import StoredBatch
from batch_assets.ledger.loads import Load
from batch_assets.limits import PATIENCE_SECONDS
from batch_assets.model.status import Status

POLL_SECONDS = 0.25
PROGRESS_SECONDS = 30


class Worker:
    def __init__(self, session: Session, load: Load, interrupted: Callable[[], object] = bool) -> None:
        assert load.iteration is not None
        self.session = session
        self.ledger = session.ledger
        self.load = load
        self.iteration = load.iteration
        self.interrupted = interrupted
        self.failures: list[StoredBatch] = []
        self.cause: BaseException | None = None
        """The exception behind the first failure."""
        self._reported_at = time.monotonic()
        self._rejects_checked = (0, 0)

    def work(self, first: int, last: int, *, keep_delay: bool = True) -> None:
        """Process a range of BATCHIDs. In a single run, then help with the other ranges."""
        session = self.session
        with suppress(Fenced):
            session.retry(lambda: liveness.reap(session, self.load))
            if keep_delay and self.iteration.delay:
                self._wait_for_start()
            barred = session.retry(self._is_past_limit)
            while not barred and (batch := session.retry(lambda: self._claim(first, last))):
                ended = self._see_through(batch)
                analysis.analyze(session, self.load)
                barred = ended.rejected > 0 and session.retry(self._is_past_limit)

    def _is_past_limit(self) -> bool:
        return not self.load.replaying and past_reject_limit(self.session, self.load) is not None

    def _may_go_on(self) -> bool:
        if self.interrupted():
            self.ledger.loads.request_stop(self.load, Status.STOPPED, "It was interrupted.")
        return self.ledger.loads.may_go_on(self.load)

    def _wait_for_start(self) -> None:
        """Each process takes the next free moment, so that DELAY holds however unevenly they were launched."""
        session, loads = self.session, self.ledger.loads

        def seconds_to_wait() -> float:
            with self.ledger.transaction():
                load, now = loads.hold(self.load), loads.clock()
                start_at = max(now, load.next_start_at or now)
                loads.change(load, next_start_at=start_at + self.iteration.delay)
                return start_at - now

        until = session.retry(seconds_to_wait) + time.monotonic()
        while (left := until - time.monotonic()) > 0:
            if not session.retry(lambda: self._may_go_on() and self.ledger.batches.any_pending(self.load)):
                return
            time.sleep(min(left, POLL_SECONDS))

    def _claim(self, first: int, last: int) -> StoredBatch | None:
        batches, load, tag = self.ledger.batches, self.load, self.session.tag
        if (unanswered := batches.claim_again(load, tag)) or not self._may_go_on():
            return unanswered
        liveness.stay_present(self.session, load)
        if (own := batches.claim(load, tag, first, last)) or not self.iteration.single_run:
            return own
        liveness.reap(self.session, load)
        return batches.claim(load, tag, self.iteration.ranges[0][0], self.iteration.ranges[-1][1], from_end=True)

    def _see_through(self, batch: StoredBatch) -> StoredBatch:
        """Run the batch to an end. After a transient error, go on from whatever the ledger says was committed."""
        session = self.session
        faults, since = 0, 0.0
        while True:
            loop = None
            try:
                loop = ChunkLoop(session, self.load, batch)
                status = loop.run(partial(self._between_chunks, loop))
                return self._end(loop.batch, status)
            except (Fenced, KeyboardInterrupt):
                raise
            except BaseException as error:  # also a sys.exit() in the user's code, or a panic in Polars
                if not faults or (loop and loop.batch.chunks > batch.chunks):
                    faults, since = 0, time.monotonic()
                faults += 1
                pause, words = self._pause(error, faults, since), self._account_of(error)
                session.reconnect()
                if pause is None:
                    self.cause = self.cause or error
                    return self._fail(loop.batch if loop else batch, words)
            if faults == 1:
                session.log.warning(f"Batch {batch.id} will go on from its checkpoint after: {words.splitlines()[0]}")
            time.sleep(pause)
            again = session.retry(lambda: self.ledger.batches.claim_again(self.load, session.tag))
            if again is None:
                return session.retry(partial(self.ledger.batches.get, self.load, batch.id))
            batch = again

    def _pause(self, error: BaseException, faults: int, since: float) -> float | None:
        """How long to wait before the next attempt. None if there is to be none."""
        cause = error.__cause__ if isinstance(error, UserCodeError) and error.__cause__ else error
        if self.session.is_transient(error):
            patient = time.monotonic() - since < PATIENCE_SECONDS
            return random.uniform(0, min(2, 0.05 * 2**faults)) if patient else None
        retry = self.session.pipeline.retry
        if retry and isinstance(cause, retry.errors) and not isinstance(error, RowError) and faults < retry.attempts:
            return retry.pause(faults)
        return None

    def _account_of(self, error: BaseException) -> str:
        words = self.session.describe(error)
        if isinstance(error, UserCodeError):
            return f"{words}\n{error.user_traceback()}"
        return words or f"{type(error).__name__}: {error}\n{''.join(traceback.format_exception(error))}"

    def _between_chunks(self, loop: ChunkLoop) -> bool:
        if time.monotonic() - self._reported_at > PROGRESS_SECONDS:
            self._report(loop.batch, "is at work")
        rejects = (loop.batch.id, loop.batch.rejected)
        if loop.batch.rejected and rejects != self._rejects_checked:
            if self._is_past_limit():
                return False
            self._rejects_checked = rejects
        return self._may_go_on()

    def _fail(self, batch: StoredBatch, words: str) -> StoredBatch:
        self.failures.append(replace(batch, error=words))
        return self.session.retry(lambda: self._end(batch, Status.FAILED, words))

    def _end(self, batch: StoredBatch, status: Status, error: str | None = None) -> StoredBatch:
        with self.ledger.transaction():
            batch = self.ledger.batches.change(batch, status=status, error=error, worker=None)
            if self.session.pipeline.analyzer is not None:
                self.ledger.analyses.add(self.load, batch.id, status=status)
        # A single run may have thousands of batches, and each line costs Dagster milliseconds.
        if not self.iteration.single_run or time.monotonic() - self._reported_at > PROGRESS_SECONDS:
            self._report(batch, f"is {status}")
        return batch

    def _report(self, batch: StoredBatch, state: str) -> None:
        self._reported_at = time.monotonic()
        rows = f"{batch.found:,}" if batch.planned is None else f"{batch.found:,} of {batch.planned:,}"
        self.session.log.info(
            f"BATCHID {batch.id} {state}: {rows} rows; {batch.written:,} written, {batch.filtered:,} filtered, "
            f"{batch.rejected:,} rejected."
        )
