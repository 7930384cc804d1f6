"""Compares a system outside the database, as the user's `read_back` shows it, with the rows that it should hold."""

from collections.abc import Callable, Mapping
from typing import Any

from batch_assets.errors import call_user
from batch_assets.model.messages import Row
from batch_assets.model.verification import Finding
from batch_assets.ports.chunks import Outcome
from batch_assets.ports.comparison import EXPECTED, Aside, Comparer, CompareRequest, Comparison, Unverifiable
from batch_assets.targets.outside.system import ReadBack
from batch_assets.values.columns import loose, value_of
from batch_assets.values.meaning import untyped_meanings

KEYS_PER_CALL = 100


class ReadBackComparer(Comparer):
    def __init__(self, read_back: ReadBack, request: CompareRequest) -> None:
        self.read_back = read_back
        self.result_keys = request.result_keys
        self.ignored = set(map(loose, request.ignored))

    def compare(self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]) -> Comparison:
        result, keys, left_out = Comparison(), outcome.chunk.keys(), aside()
        pairs = zip(outcome.output.positions(), outcome.output.rows(), strict=True)
        rows = [(keys[position], row) for position, row in pairs if position not in left_out]
        result.counts[EXPECTED] = len(rows)
        for start in range(0, len(rows), KEYS_PER_CALL):
            self._compare(dict(rows[start : start + KEYS_PER_CALL]), result)
        return result

    def _compare(self, rows: Mapping[str, Row], result: Comparison) -> None:
        known = self.result_keys(list(rows))
        if unnamed := [key for key, result_key in known.items() if result_key is None]:
            raise Unverifiable(
                f"The target gave no result key for the row with key {unnamed[0]}, so it cannot be read back."
            )
        held = self._read(list(dict.fromkeys(filter(None, known.values())))) if known else {}
        for key, row in rows.items():
            if (found := held.get(known.get(key) or "")) is None:
                result.add(Finding("missing", key))
                continue
            meanings = (
                (str(name), *untyped_meanings(value, value_of(found, str(name))))
                for name, value in row.items()
                if loose(str(name)) not in self.ignored
            )
            if changes := [Finding("changed", key, *each) for each in meanings if each[1] != each[2]]:
                result.add(*changes)

    def _read(self, keys: list[str]) -> dict[str, Any]:
        held = call_user("in `read_back`", self.read_back, keys)
        if not isinstance(held, Mapping) or not all(isinstance(row, Mapping | None) for row in held.values()):
            raise Unverifiable("`read_back` must return a dict that has a dict of values under each key that exists.")
        return {str(key): row for key, row in held.items()}
