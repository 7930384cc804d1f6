"""What we know of calls and the journal does not yet. It rides on the next commit, so that a call costs only one."""

from collections.abc import Sequence

from batch_assets.ports.journal import BatchJournal, Entry


class Backlog:
    def __init__(self, journal: BatchJournal) -> None:
        self.journal = journal
        self.ended: list[Entry] = []
        self.unsent: list[Entry] = []

    def commit(self, intended: Sequence[Entry] = ()) -> None:
        """Also with nothing to record, it makes sure that the batch is still ours."""
        unsent = self.unsent
        self.unsent = [*unsent, *intended]  # should the reply to this COMMIT be lost, no call follows these intents
        self.journal.record(self.ended, intended, unsent)
        self.ended, self.unsent = [], []

    def flush(self) -> None:
        if self.ended or self.unsent:
            self.commit()

    def salvage(self) -> None:
        if self.ended or self.unsent:
            self.journal.salvage(self.ended, self.unsent)
