"""One call after the other: the intent commits first, and what may have arrived is not sent again unless it may be."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from uuid import NAMESPACE_OID, uuid5

from batch_assets.errors import BatchAssetsError, RowError, TransientError
from batch_assets.model.answers import Answer
from batch_assets.model.context import CALL, providing
from batch_assets.model.messages import Message, Row
from batch_assets.ports.journal import BatchJournal, Entry
from batch_assets.targets.outside.system import Caller, CallOptions, NoAnswer
from batch_assets.values.masking import Secrets

FAILS_BATCH = 3
"""So many calls in a row with no answer fail the batch."""
ENDS_CALLING = 6
"""Up to so many, each further batch of the process tries one call. After that they fail with none."""
OVERDUE_SECONDS = 3
"""A chunk that takes longer than this is left unfinished when the load is asked to stop."""
POLL_SECONDS = 0.5
TELLING_KEY = 8
"""A result key may hold a shorter redacted value by chance."""


@dataclass
class CircuitBreaker:
    """The latest calls of a process that got no answer. It outlives a batch, or each batch would add its own doubts."""

    calls: int = 0
    why: str = ""


class Sender:
    def __init__(self, caller: Caller, options: CallOptions, journal: BatchJournal, breaker: CircuitBreaker) -> None:
        self.caller = caller
        self.options = options
        self.journal = journal
        self.breaker = breaker
        self._has_called = False
        self._overdue_at = 0.0
        # What we know and the journal does not yet. It rides on the next commit, so that a call costs only one.
        self._ended: list[Entry] = []
        self._unsent: Sequence[Entry] = ()

    @contextmanager
    def sending(self) -> Iterator[None]:
        """However the block ends, the journal learns all that is known."""
        self._overdue_at = time.monotonic() + OVERDUE_SECONDS
        try:
            yield
            self._flush()
        except BaseException:
            if self._ended or self._unsent:
                self.journal.salvage(self._ended, self._unsent)
            raise

    def send(self, entries: Sequence[Entry]) -> None:
        """Make one call for these rows. Each then has its `answer`, or else `why` it has none."""
        self._check_breaker()
        repeated = entries[0].call_key is not None
        key = entries[0].call_key or call_key(entries)
        for entry in entries:
            entry.call_key = key
        began = time.monotonic()
        for tries in count(1):
            self._wait(self.journal.reserve_slot(1 / self.options.rate) if self.options.rate else 0)
            self._intend(() if repeated else entries)
            try:
                with providing(CALL, key):
                    answers = self._call(entries, key, repeated)
            except NoAnswer as failure:
                _conceal(failure, entries)
                repeated = repeated or failure.unknown
                self._note_failure(entries, failure, repeated)
                may_repeat = failure.transient and (self.options.idempotent or not failure.unknown)
                pause = self.caller.pause(failure, tries, time.monotonic() - began) if may_repeat else None
                if pause is None:
                    self._give_up(entries, failure, tries, repeated)
                    return
                self._flush()
                self._wait(pause)
            else:
                secrets = Secrets.of_all(entry.secrets for entry in entries)
                for entry, answer in zip(entries, answers, strict=True):
                    entry.answer = self._concealed(answer, entry, secrets) if secrets else answer
                self._ended += entries
                self.breaker.calls = 0
                return

    def _call(self, entries: Sequence[Entry], key: str, repeated: bool) -> Sequence[Answer]:
        rows = [_copy(entry.row or {}) for entry in entries]
        if entries[0].updates:
            replies = self.caller.update([entry.updates[0] for entry in entries], rows, key, repeated)
        else:
            replies = self.caller.call(rows, key, repeated)
        if any(isinstance(reply, NoAnswer) for reply in replies):
            raise NoAnswer("it answered for only some rows", unknown=True, transient=False)
        return [reply for reply in replies if isinstance(reply, Answer)]

    def _concealed(self, answer: Answer, entry: Entry, secrets: Secrets) -> Answer:
        """An answer may repeat any row of its call."""
        messages = self.journal.redaction.messages(answer.messages, secrets)
        if entry.secrets.are_in(answer.key, TELLING_KEY):
            return Answer(None, [*messages, Message("the result key holds a redacted value, so it is not kept", "W")])
        return Answer(answer.key, messages)

    def _intend(self, entries: Sequence[Entry]) -> None:
        self._unsent = entries  # should the reply to this COMMIT be lost, the intent is there and the call is not
        self.journal.record(self._ended, entries)
        self._ended, self._unsent, self._has_called = [], (), True

    def _flush(self) -> None:
        if self._ended or self._unsent:
            self.journal.record(self._ended, (), self._unsent)
            self._ended, self._unsent = [], ()

    def _wait(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        if seconds:
            self._flush()
        while True:
            if time.monotonic() > self._overdue_at and self.journal.is_stopping():
                raise TransientError("The load was asked to end while its target was slow to answer.")
            if (left := until - time.monotonic()) <= 0:
                return
            time.sleep(min(left, POLL_SECONDS))

    def _note_failure(self, entries: Sequence[Entry], failure: NoAnswer, may_have_arrived: bool) -> None:
        if not may_have_arrived:
            self._unsent = entries
        elif failure.unknown:
            for entry in entries:
                entry.why = str(failure)
            self._ended += entries

    def _give_up(self, entries: Sequence[Entry], failure: NoAnswer, tries: int, may_have_arrived: bool) -> None:
        """Fails the batch, unless the rows are merely in doubt and the next call may well go better."""
        why = str(failure) + (f" ({tries} tries)" if tries > 1 else "")
        self.breaker.calls += 1
        self.breaker.why = why
        if failure.unknown and failure.transient:
            return
        more = f" and {len(entries) - 1:,} more" if len(entries) > 1 else ""
        if not may_have_arrived:
            after = "It was not carried out, and a resume makes it again"
        elif self.options.idempotent:
            after = "It may have been carried out, and a resume makes it again under the same idempotency key"
        else:
            after = "It may have been carried out, so a resume sets it aside as in doubt"
        words = f"The call for the row with key {entries[0].source_key}{more} failed: {why.rstrip('.')}. {after}."
        if failure.transient:
            self.breaker.calls = ENDS_CALLING  # the next batch would only wait as long again
        if failure.__cause__ is not None:
            raise RowError(words) from failure.__cause__
        raise BatchAssetsError(words) from None

    def _check_breaker(self) -> None:
        if self.breaker.calls >= (FAILS_BATCH if self._has_called else ENDS_CALLING):
            raise BatchAssetsError(
                f"The target seems to be down, so no more rows are sent. The last of several failures in a row: "
                f"{self.breaker.why.rstrip('.')}. Run the load again when it is back."
            )


def _copy(row: Row) -> Row:
    """With its children, so that a call which changes them changes neither a repeat nor the counts."""
    return {
        name: [_copy(each) if type(each) is dict else each for each in value] if type(value) is list else value
        for name, value in row.items()
    }


def _conceal(failure: NoAnswer, entries: Sequence[Entry]) -> None:
    lead = failure.lead if str(failure).startswith(failure.lead) else ""
    failure.args = (lead + Secrets.of_all(entry.secrets for entry in entries).text(str(failure).removeprefix(lead)),)


def call_key(entries: Sequence[Entry]) -> str:
    """A key stands for exactly these rows. Were it reused for others, the system would drop them as a repeat."""
    if len(entries) == 1:
        return entries[0].row_key
    return str(uuid5(NAMESPACE_OID, " ".join(sorted(entry.row_key for entry in entries))))
