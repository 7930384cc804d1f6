"""Makes sure that a comparison has left out no chunk and no column."""

from collections.abc import Callable, Iterable, Mapping

from batch_assets.ports.chunks import Outcome
from batch_assets.ports.comparison import EXPECTED, Aside, Comparer, Comparison, NeedsScan, Unverifiable
from batch_assets.targets.table.comparison.expected import ComparedTable
from batch_assets.values.columns import meant

COLUMN = "column "
"""Among the counts, before the name of each column that expected rows had."""


class Covering(Comparer):
    def __init__(self, compared: ComparedTable, comparer: Comparer) -> None:
        self.compared = compared
        self.comparer = comparer
        self.name = type(comparer).__name__

    def compare(self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]) -> Comparison:
        result = self.comparer.compare(outcome, aside)
        result.counts[self.name] = result.counts[EXPECTED]
        result.counts.update(COLUMN + name for name in self.compared.given)
        return result

    def finish(self, counts: Mapping[str, int], kept: Iterable[str]) -> Comparison:
        if counts[self.name] != counts[EXPECTED]:  # a new index or load has changed which comparer is chosen
            raise NeedsScan("The target's keys or loads have changed meanwhile.")
        check_columns(self.compared, counts)
        result = self.comparer.finish(counts, kept)
        check_visible(self.compared, counts, result)
        return result


def check_columns(compared: ComparedTable, counts: Mapping[str, int]) -> None:
    request, relation = compared.request, compared.table.relation
    unseen = [name for name in sorted(request.filled) if not counts[COLUMN + compared.path + name]]
    if counts[EXPECTED] and (names := [name for name in unseen if meant(name, tuple(request.ignored)) is None]):
        is_there = all(map(relation.column, names))
        raise Unverifiable(
            f"The load filled {', '.join(names)} of {relation}, which "
            + ("the source and the processor no longer give" if is_there else "it no longer has")
            + ". Put that back, or name it in `verify_ignore`."
        )


def check_visible(compared: ComparedTable, counts: Mapping[str, int], result: Comparison) -> None:
    if counts["missing"] or result.counts["missing"]:
        for note in compared.database.catalog.hidden_rows(compared.table.relation):
            raise Unverifiable(f"Rows seem to be missing. {note}")
