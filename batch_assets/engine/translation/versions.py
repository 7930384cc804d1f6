"""Looks values up in the versions of a value map that the starts of one load have stored.

Mostly a later version only adds entries. Where it gives another result than an earlier one, the value is disputed, and
the ledger notes which start has translated each row that has it. So `verify` knows every row's version.
"""

from collections.abc import Mapping, Sequence

from batch_assets.engine.translation.lookup import Result, RowKeys
from batch_assets.engine.translation.value_maps import Version
from batch_assets.errors import ConfigurationError
from batch_assets.ledger.translations import Translations
from batch_assets.model.messages import Message
from batch_assets.values.tuples import RowTuple


class Values:
    """By one version."""

    def __init__(self, version: Version, *, blank_is_null: bool) -> None:
        self.version = version
        self.blank_is_null = blank_is_null

    def find(self, values: Sequence[RowTuple], row_keys: RowKeys) -> Sequence[Result]:
        found = {value: self.result(value) for value in set(values)}
        return list(map(found.__getitem__, values))

    def passes(self, value: RowTuple) -> bool:
        """NULL does, and a file's empty cell unless it has an entry."""
        if value.count(None) == len(value):
            return True
        is_blank = self.blank_is_null and not any(str(each).strip() for each in value if each is not None)
        return is_blank and self.version.entry(value) is None

    def result(self, value: RowTuple) -> Result:
        result = () if self.passes(value) else self.version.result(value)
        return Message("has no entry in its value map") if result is None else result


class StoredValues:
    """By the latest version, for a load at work."""

    def __init__(self, store: Translations, load_id: int, starts: Mapping[int, Values], *, has_keys: bool) -> None:
        """`starts` goes by epoch. `has_keys` says whether a row has the same SOURCE_KEY each time it is read."""
        self.store = store
        self.load_id = load_id
        self.starts = starts
        self.has_keys = has_keys

    def find(self, values: Sequence[RowTuple], row_keys: RowKeys) -> Sequence[Result]:
        epoch = max(self.starts)
        if self.has_keys and (disputed := self._disputed(values)):
            keys = {key: None for key, value in zip(row_keys(), values, strict=True) if value in disputed}
            self.store.mark_rows(self.load_id, epoch, list(keys))
        return self.starts[epoch].find(values, row_keys)

    def _results(self, value: RowTuple) -> list[Result]:
        """Oldest first."""
        results = [each.result(value) for each in self.starts.values()]
        return [each for each in results if not isinstance(each, Message)] or results[:1]

    def _disputed(self, values: Sequence[RowTuple]) -> set[RowTuple]:
        distinct = set(values) if len(self.starts) > 1 else ()
        return {value for value in distinct if len(set(map(repr, self._results(value)))) > 1}


class RecalledValues(StoredValues):
    """By the version that each row was loaded with."""

    def find(self, values: Sequence[RowTuple], row_keys: RowKeys) -> Sequence[Result]:
        first = {value: self._results(value)[0] for value in set(values)}
        results = list(map(first.__getitem__, values))
        if disputed := self._disputed(values):
            if not self.has_keys:
                raise ConfigurationError(
                    "A value map was changed between the load's starts, and its source has no key to tell which rows "
                    "got which version."
                )
            keys = {index: key for index, key in enumerate(row_keys()) if values[index] in disputed}
            epochs = self.store.epochs(self.load_id, list(set(keys.values())))
            for index, key in keys.items():
                if earlier := [epoch for epoch in self.starts if epoch <= epochs.get(key, 0)]:
                    results[index] = self.starts[max(earlier)].result(values[index])
        return results
