"""Fills the key map as chunks are written, and lets a delta write only what is new or has changed."""

from collections.abc import Mapping, Sequence

from batch_assets.engine.session import Session
from batch_assets.ledger.batches import StoredBatch
from batch_assets.ledger.key_map import Fate, Mapped
from batch_assets.ledger.loads import Load
from batch_assets.model.status import BatchKind
from batch_assets.ports.chunks import DerivedOutput, Outcome, kept_groups
from batch_assets.ports.source import SourceDescription
from batch_assets.ports.target import ChunkWriter
from batch_assets.values.hashes import row_hashes


class KeyKeeper(ChunkWriter):
    """Round the writer of a target that `keeps_keys`."""

    def __init__(
        self, writer: ChunkWriter, session: Session, load: Load, batch: StoredBatch, source: SourceDescription
    ) -> None:
        self.writer = writer
        self.key_map = session.ledger.key_map
        self.load = load
        self.ignored = session.pipeline.ignored_names
        # A load of an earlier release may have had calls answered in a chunk that did not commit.
        self.may_have_met = batch.kind is not BatchKind.PLANNED or not load.planned.keeps_keys
        self.spelling = _spellings(source)
        earlier = filter(None, map(session.ledger.loads.get, load.planned.continues))
        self.earlier_columns = {name for each in earlier for name in session.ledger.batches.filled(each)}
        self._keys: Sequence[str] = ()
        self._unchanged: set[int] = set()

    def limit(self, size: int) -> int:
        return self.writer.limit(size)

    def prepare(self, outcome: Outcome) -> None:
        self._keys = keys = outcome.chunk.keys()[: outcome.count]
        groups = outcome.output.tuples()
        for names, tuples, positions in groups:
            outcome.hashes.update(zip(positions, row_hashes(names, tuples, self.ignored, self.spelling), strict=True))
        self._unchanged = set()
        if continued := self.load.planned.continues:
            entries = self.key_map.find(continued, [keys[position] for position in outcome.hashes])
            self._compare(outcome, entries)
        kept = kept_groups(groups, outcome.hashes.keys() - self._unchanged) if self._unchanged else groups
        outcome.output = DerivedOutput(outcome.output, kept)
        self.writer.prepare(outcome)

    def _compare(self, outcome: Outcome, entries: Mapping[str, Mapped]) -> None:
        earlier_keys = {}
        for position, row_hash in outcome.hashes.items():
            if (entry := entries.get(self._keys[position])) is None or position in outcome.rejected:
                continue
            if row_hash is not None and row_hash == entry.row_hash:
                self._unchanged.add(position)
            else:
                earlier_keys[position] = entry.target_key
        outcome.earlier_keys, outcome.earlier_columns = earlier_keys, self.earlier_columns
        outcome.filtered += len(self._unchanged)

    def write(self, outcome: Outcome) -> None:
        self.writer.write(outcome)
        keys, aside = self._keys, outcome.rejected | outcome.in_doubt
        given = outcome.output.positions()
        written = [position for position in given if position not in aside] if aside else given
        fates = {}
        if len(written) < len(keys):
            unchanged = self._unchanged.difference(given)
            fates = dict.fromkeys(set(range(len(keys))).difference(written), Fate.FILTERED)
            fates |= dict.fromkeys(unchanged, Fate.UNCHANGED) | dict.fromkeys(outcome.rejected, Fate.REJECTED)
            fates |= dict.fromkeys(outcome.in_doubt, Fate.IN_DOUBT)
            outcome.unchanged = len(unchanged)
        outcome.updated = len(outcome.earlier_keys.keys() & written) if outcome.earlier_keys else 0
        entered = list(map(keys.__getitem__, written))
        if self.may_have_met:
            self.key_map.forget(self.load, entered)
            self.key_map.forget_fates(self.load, keys)
        self.key_map.add(
            self.load, entered, list(map(outcome.target_keys.get, written)), list(map(outcome.hashes.get, written))
        )
        self.key_map.add_fates(self.load, {keys[position]: fates[position] for position in sorted(fates)})


def _spellings(source: SourceDescription) -> str:
    """How its texts are read. With another decimal mark, the same text is another value."""
    own = f"{source.spelling.decimal or ''} {source.spelling.date_format or ''}".strip()
    return own + "".join(map(_spellings, source.children.values()))
