"""Where several source rows update one row, the target may hold the values of any of them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from typing import Any, TypeAlias

from batch_assets.databases.scratch import Scratch
from batch_assets.model.verification import Finding
from batch_assets.ports.comparison import Comparison, NeedsScan
from batch_assets.targets.table.comparison.pieces import dump, packed, taken_out

Faults: TypeAlias = Sequence[Sequence[Finding]]
"""Of one source row: the findings about it, and about each of its children."""
NONE_RIGHT = "SELECT max(faults) FROM rivals GROUP BY key HAVING count(faults) = count(*)"


class Rivals:
    """Holds the findings of such rows back, until it is known that none with the same key is right."""

    def __init__(self, tag: str, *, possible: bool, scans: bool) -> None:
        self.tag = tag
        self.possible = possible
        self.scans = scans

    def add(self, result: Comparison, keys: Mapping[int, Any], wrong: Mapping[int, Faults]) -> None:
        """By position, the key of each row that was compared, and what is wrong with some."""
        if not self.possible:
            for faults in wrong.values():
                result.add_each(faults)
        elif not self.scans:
            result.counts[self.tag] += len(wrong)
        elif keys:
            rows = [(key, [list(map(astuple, each)) for each in wrong.get(at, ())]) for at, key in keys.items()]
            result.kept += packed(None, rows, self.tag)

    def collect(self, scratch: Scratch, counts: Mapping[str, int], kept: Iterable[str]) -> Iterator[str]:
        """Gives the pieces that are not its own. Read them all before `settle`."""
        if counts[self.tag]:
            raise NeedsScan("Several rows may have updated one key.")
        scratch.execute("CREATE TABLE rivals (key TEXT, faults TEXT)")

        def take(_: object, rows: list[Any]) -> None:
            entries = ((dump(key), dump(faults) if faults else None) for key, faults in rows)
            scratch.executemany("INSERT INTO rivals VALUES (?, ?)", entries)

        return taken_out(kept, self.tag, take)

    def settle(self, scratch: Scratch, result: Comparison) -> None:
        for (faults,) in scratch.execute(NONE_RIGHT):
            result.add_each([Finding(*finding) for finding in each] for each in json.loads(faults))
