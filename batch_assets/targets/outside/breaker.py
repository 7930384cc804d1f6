"""Ends a process's calls when one after the other fails, so that an outage does not put the whole load in doubt."""

import time
from dataclasses import dataclass

from batch_assets.errors import BatchAssetsError

FAILS_BATCH = 3
"""So many calls in a row with no answer fail the batch."""
ENDS_CALLING = 6
"""Up to so many, each further batch of the process tries one call. After that they fail with none."""


@dataclass
class CircuitBreaker:
    """The latest calls of a process that got no answer. It outlives a batch, or each batch would add its own doubts."""

    calls: int = 0
    why: str = ""
    answered_at: float = 0

    def reset(self) -> None:
        self.calls, self.answered_at = 0, time.monotonic()

    def add(self, why: str, began: float) -> None:
        """A failure does not count if another call was answered while this one was being tried."""
        self.calls, self.why = self.calls + (began >= self.answered_at), why

    def trip(self, why: str) -> None:
        self.calls, self.why = ENDS_CALLING, why

    def check(self, batch_has_called: bool) -> None:
        if self.calls >= (FAILS_BATCH if batch_has_called else ENDS_CALLING):
            raise BatchAssetsError(
                f"No more rows are sent, since one call after the other has failed. The last: {self.why.rstrip('.')}. "
                "Run the load again to go on. It then tells whether any rows are left in doubt."
            )
