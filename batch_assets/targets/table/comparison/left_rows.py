"""Allows for the rows that a delta has left in a table with no key, where only their number is known."""

from collections.abc import Callable, Iterable, Mapping

from batch_assets.ports.chunks import Outcome
from batch_assets.ports.comparison import Aside, Comparer, Comparison, MappedKeys, Unverifiable


class LeavingRows(Comparer):
    def __init__(self, comparer: Comparer, keys: MappedKeys) -> None:
        self.comparer = comparer
        self.keys = keys

    def compare(self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]) -> Comparison:
        return self.comparer.compare(outcome, aside)

    def finish(self, counts: Mapping[str, int], kept: Iterable[str]) -> Comparison:
        result = self.comparer.finish(counts, kept)
        if not (spare := result.counts["extra"] + result.counts["doubled"]):
            return result
        left = sum(entry.is_left for page in self.keys.entries() for entry in page)
        if spare > left:
            return result
        if spare < left and not (result.counts["missing"] or result.counts["changed"]):
            raise Unverifiable(
                f"The target has no key, so it cannot be told whether its {spare:,} other rows are among the {left:,} "
                "that earlier loads wrote and this delta has left."
            )
        del result.counts["extra"], result.counts["doubled"]
        return result
