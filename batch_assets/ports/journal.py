"""The record of calls to a system outside the database, as a target sees it. The ledger keeps it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple, Protocol

from batch_assets.model.answers import Answer
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Row
from batch_assets.model.redaction import Redaction
from batch_assets.values.masking import Secrets


class CallState(StrEnum):
    SENT = "sent"  # or about to be: the intent commits first
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    IN_DOUBT = "in_doubt"  # and counted so by its batch
    RESEND = "resend"  # in doubt, and waiting in a batch of its own


@dataclass
class Entry:
    """One source row in the journal. With no `call_key` it has not been sent."""

    source_key: str
    batch_id: int
    row_key: str
    """The idempotency key of a call that holds only this row."""
    row_no: int = 0
    call_key: str | None = None
    row: Row | None = None
    """As it is sent. The journal keeps it until there is an answer."""
    answer: Answer | None = None
    why: str | None = None
    """Why a call has no answer, where the process lived to tell."""
    secrets: Secrets = field(default_factory=Secrets)
    """The row's redacted values, which the journal must not keep."""
    row_hash: str | None = None
    """Of the row as it is sent."""
    updates: Sequence[str | None] = ()
    """In a call that updates what an earlier load has sent: the result key of that, alone."""
    is_resent: bool = False
    """Whether the operator has settled that it is to be sent again. Until then its hash is that of the first call."""


class RowSums(NamedTuple):
    """What a row adds to one of the `totals`: while in doubt, and once it is known to have arrived."""

    in_doubt: str
    written: str
    target: str


class Doubt(NamedTuple):
    entry: Entry
    source_row: Row
    sums: Mapping[str, RowSums]


class BatchJournal(Protocol):
    """Of one attempt at one batch. It raises `Fenced` rather than record an intent for a batch that was taken over."""

    found: int
    """The batch's rows before the next chunk."""
    redaction: Redaction

    def entries(self, keys: Sequence[str]) -> list[Entry]:
        """An entry for each SOURCE_KEY of the next chunk."""

    def unanswered(self) -> list[list[Entry]]:
        """The calls that earlier attempts left with no answer, each with its rows as they were sent."""

    def record(self, ended: Sequence[Entry], intended: Sequence[Entry] = (), unsent: Sequence[Entry] = ()) -> None:
        """In one commit: how calls ended, the intent to make one, and intents that came to nothing."""

    def salvage(self, ended: Sequence[Entry], unsent: Sequence[Entry]) -> None:
        """`record` for an attempt that is failing. It outlasts transient errors, and replaces the connections."""

    def close_chunk(self, keys: Sequence[str], doubts: Sequence[Doubt]) -> None:
        """Inside the chunk's transaction: these rows are now counted, some of them as in doubt."""

    def known_results(self, keys: Sequence[str]) -> set[str]:
        """Those of some result keys that rows of the load have got already."""

    def shared_results(self) -> set[str]:
        """Of a delta: the result keys that several rows of the loads before it have got. It reads all their keys."""

    def reserve_slot(self, interval: float) -> float:
        """Take the pipeline's next free moment for a call, and return the seconds until then."""

    def is_stopping(self) -> bool:
        """Whether the load was asked to end."""


class Journal(Protocol):
    def __call__(self, batch: BatchContext, redaction: Redaction) -> BatchJournal: ...
