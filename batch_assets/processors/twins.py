"""`row["city"] = ...` sets the source's column City. It does not add a second one."""

from collections.abc import Collection, Sequence

from batch_assets.ports.chunks import Chunk, TupleOutput
from batch_assets.ports.source import SourceDescription
from batch_assets.ports.target import TargetDescription
from batch_assets.values.columns import loose
from batch_assets.values.tuples import projected


class Twins:
    """Finds a name that a row function added beside the source's own spelling of it."""

    def __init__(self, source: SourceDescription, target: TargetDescription) -> None:
        self._plain = loose if source.spelling.typed_by_people else str.casefold
        self._target = target.names

    def merged(self, output: TupleOutput, chunk: Chunk) -> TupleOutput:
        groups = output.tuples()
        if all(len({self._plain(str(name)) for name in group.names}) == len(group.names) for group in groups):
            return output
        merged = TupleOutput()
        for names, tuples, positions in groups:
            kept = self._kept(names, list(chunk.row(positions[0])))
            group = merged.group(tuple(kept))
            group.values.extend(projected(tuples, list(kept.values())))
            group.positions.extend(positions)
        return merged

    def _kept(self, names: Sequence[str], source: Collection[str]) -> dict[str, int]:
        """The names that stay, each with the index of its value."""
        kept = {name: index for index, name in enumerate(names)}
        for index, added in enumerate(names):
            twins = [name for name in kept if name in source and self._plain(name) == self._plain(str(added))]
            if added in source or len(twins) != 1 or {added, twins[0]} <= set(self._target):
                continue
            # A name that differs by more than letter case is a new one on purpose, unless the target says otherwise.
            if twins[0] in self._target or (added.casefold() == twins[0].casefold() and added not in self._target):
                kept[twins[0]] = kept.pop(added)
            else:
                del kept[twins[0]]
                kept[added] = index
        return kept
