"""Writes rows to one table, and tells what some of their columns hold afterwards."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

from batch_assets.databases.conversion import Conversion
from batch_assets.databases.keyed import KeyedTable
from batch_assets.databases.loader import Loaded, Loader, Refusal, Refusals
from batch_assets.errors import ConfigurationError
from batch_assets.model.messages import Message, Origin
from batch_assets.model.table import Mode
from batch_assets.ports.chunks import Outcome
from batch_assets.targets.table.fitter import Fitter
from batch_assets.targets.table.lookup import fitted_keys, look_up
from batch_assets.targets.table.matcher import ColumnMatcher
from batch_assets.values.columns import Column
from batch_assets.values.fitting import already_fit
from batch_assets.values.tuples import RowTuple


class Fitted(NamedTuple):
    """Rows that have the same columns, column by column, as the driver must get them."""

    conversions: Sequence[Conversion]
    data: Sequence[Sequence[Any]]
    positions: Sequence[int]
    plain: bool

    @property
    def columns(self) -> list[Column]:
        return [each.column for each in self.conversions]

    def where(self, chosen: Iterable[bool]) -> "Fitted":
        if all(flags := list(chosen)):
            return self
        data = [list(compress(values, flags)) for values in self.data]
        return self._replace(data=data, positions=list(compress(self.positions, flags)))

    def values(self, column: Column) -> Sequence[Any]:
        return self.data[self.columns.index(column)]

    def tuples(self, columns: Sequence[Column] | None = None) -> list[RowTuple]:
        return list(zip(*(self.data if columns is None else map(self.values, columns)), strict=True))

    def extended(
        self, conversions: Sequence[Conversion], data: Iterable[Sequence[Any]], plain: bool = True
    ) -> "Fitted":
        return Fitted([*self.conversions, *conversions], [*self.data, *data], self.positions, self.plain and plain)


class ColumnGroup(NamedTuple):
    """Rows that have the same columns."""

    data: Mapping[str, Sequence[Any]]
    positions: Sequence[int]


@dataclass
class Written:
    """All by the rows' positions."""

    refused: Refusals = field(default_factory=dict)
    keys: dict[int, Any] = field(default_factory=dict)
    referred: dict[int, RowTuple] = field(default_factory=dict)
    """What the columns hold that children refer to."""
    before: dict[int, RowTuple] = field(default_factory=dict)
    """Of rows that were there already: what those columns held, and then the summed ones."""


@dataclass(frozen=True)
class Wanted:
    """The columns about which a `RowWriter` tells."""

    key: Sequence[Column] = ()
    referred: Sequence[Column] = ()
    summed: Sequence[Column] = ()


class RowWriter:
    def __init__(
        self,
        table: KeyedTable,
        mode: Mode,
        new_key: Column | None,
        wanted: Wanted,
        matcher: ColumnMatcher,
        fitter: Fitter,
    ) -> None:
        """The key of `table` is the one by which `mode` finds rows."""
        self.table = table
        self.database = table.database
        self.relation = table.relation
        self.mode = mode
        self.wanted = wanted
        self.matcher = matcher
        self.fitter = fitter
        self.new_key = new_key
        is_asked = mode == "insert" and new_key in (*wanted.key, *wanted.referred)
        self._new_keys = self.database.new_keys(self.relation, new_key) if new_key and is_asked else None
        self.loader = (
            self._new_keys.loader if self._new_keys else self.database.loader(self.relation, mode, table.key_names)
        )

    def fit(self, outcome: Outcome, groups: Iterable[ColumnGroup]) -> list[Fitted]:
        """Rejects the rows whose values do not fit. They stay among the others, and must not be written."""
        fitted = []
        for given, positions in groups:
            names, columns = self.matcher.match(given, partial(outcome.chunk.row, positions[0]))
            conversions = self.fitter.conversions(outcome.output, names, columns)
            data, plain = [given[name] for name in names], True
            for index, conversion in enumerate(conversions):
                if not conversion.all_fit(data[index]):
                    data[index] = values = list(data[index])
                    self.fitter.fit(outcome, conversion, values, positions)
                    plain = plain and already_fit(values, conversion.column)
            fitted.append(Fitted(conversions, data, positions, plain))
            self._check_key(outcome, fitted[-1])
        return fitted

    def _check_key(self, outcome: Outcome, rows: Fitted) -> None:
        for column in self.wanted.key if self.new_key is None else ():
            self._require(rows, [column])
            empty = compress(rows.positions, (value is None for value in rows.values(column)))
            for position in set(empty) - outcome.rejected:
                text = f"{column.name} is empty, and the key map needs it to find the row in {self.relation}"
                outcome.tell(position, [Message(text, field=column.name, id=Origin.VALUE)])

    def _require(self, rows: Fitted, columns: Collection[Column]) -> None:
        if lacking := [column.name for column in columns if column not in rows.columns]:
            raise ConfigurationError(
                f"The rows have no {lacking[0]}, by which the key map or their children find them in {self.relation}. "
                f"If the database fills that column, give the target new_key={lacking[0]!r}."
            )

    def write(self, groups: Iterable[Fitted], earlier_keys: Mapping[int, Any], filled: Collection[str] = ()) -> Written:
        """Rows with an earlier key update the row that has it, which may have values in the `filled` columns."""
        written = Written()
        for rows in groups:
            if earlier_keys:
                changed = rows.where(map(earlier_keys.__contains__, rows.positions))
                self._update(self._with_nulls(changed, filled), earlier_keys, written)
                rows = rows.where(position not in earlier_keys for position in rows.positions)
            if rows.positions and self.mode == "insert":
                self._insert(rows, written)
            elif rows.positions:
                self._overwrite(rows, self.table, self.loader, written)
        return written

    def _with_nulls(self, rows: Fitted, filled: Collection[str]) -> Fitted:
        """For the columns that the rows now leave out, and in which an insert would put NULL."""
        given = {*rows.columns, self.new_key}
        lacking = [each for each in self.relation.columns if each.name in filled and each not in given]
        if self.mode != "insert" or not lacking:
            return rows
        lacking = [each for each in lacking if each.nullable and each.name not in self._defaults]
        return rows.extended(
            list(map(self.fitter.conversion_into, lacking)), [[None] * len(rows.positions)] * len(lacking)
        )

    @cached_property
    def _defaults(self) -> list[str]:
        return self.database.catalog.with_defaults(self.relation)

    def _insert(self, rows: Fitted, written: Written) -> None:
        wanted = self.wanted
        self._require(rows, [column for column in wanted.referred if column != self.new_key])
        if self._new_keys is None:
            rows = self._accepted(rows, self.loader.load(rows.columns, rows.tuples(), rows.plain), written)
        else:
            loaded, keys = self._new_keys.load(rows.columns, rows.tuples(), rows.plain)
            rows, column = self._accepted(rows, loaded, written), self._new_keys.column
            rows = rows.extended([self.fitter.conversion_into(column)], [list(keys.values())])
        self._note_keys(rows, written)
        if wanted.referred:
            written.referred.update(zip(rows.positions, rows.tuples(wanted.referred), strict=True))

    def _note_keys(self, rows: Fitted, written: Written) -> None:
        if key := self.wanted.key:
            keys = rows.tuples(key) if len(key) > 1 else rows.values(key[0])
            written.keys.update(zip(rows.positions, keys, strict=True))

    def _update(self, rows: Fitted, earlier_keys: Mapping[int, Any], written: Written) -> None:
        if not rows.positions:
            return
        key = self.wanted.key
        stored = [earlier_keys[position] for position in rows.positions]
        keys = [each if isinstance(each, tuple) else (each,) for each in stored]
        if not key or None in stored or {len(each) for each in keys} != {len(key)}:
            why = f"the row has changed, but the key map has no key by which to find it in {self.relation}"
            written.refused.update(dict.fromkeys(rows.positions, Refusal(why)))
            return
        keys, plain, _ = fitted_keys(self.database.values, key, keys)
        if self.new_key is not None:
            rows = rows.extended([self.fitter.conversion_into(self.new_key)], zip(*keys, strict=True), plain)
        else:
            same = [now == then for now, then in zip(rows.tuples(key), keys, strict=True)]
            why = f"its key in {self.relation} would change, and a delta updates a row only under the key that it has"
            others = compress(rows.positions, (not each for each in same))
            written.refused.update(dict.fromkeys(others, Refusal(why, field=key[0].name)))
            rows = rows.where(same)
        if rows.positions:
            self._overwrite(rows, self._by_key, self._updater, written)

    @cached_property
    def _by_key(self) -> KeyedTable:
        return KeyedTable(self.database, self.relation, [column.name for column in self.wanted.key])

    @cached_property
    def _updater(self) -> Loader:
        return self.database.loader(self.relation, "update", self._by_key.key_names)

    def _overwrite(self, rows: Fitted, table: KeyedTable, loader: Loader, written: Written) -> None:
        """For rows that the table may have already, under its key."""
        wanted = self.wanted
        if asked := [*wanted.referred, *wanted.summed]:
            found = zip(rows.positions, look_up(table, rows.tuples(table.key), asked), strict=True)
            written.before.update((position, row) for position, row in found if row is not None)
        if asked := [*wanted.referred, *(column for column in wanted.key if column not in rows.columns)]:
            why = f"its {', '.join(table.key_names)} is empty, so it could not be found again in {self.relation}"
            is_whole = [None not in key for key in rows.tuples(table.key)]
            written.refused.update(
                dict.fromkeys(compress(rows.positions, (not each for each in is_whole)), Refusal(why))
            )
            if not (rows := rows.where(is_whole)).positions:
                return
        rows = self._accepted(rows, loader.load(rows.columns, rows.tuples(), rows.plain), written)
        if len(asked) == len(wanted.referred):
            self._note_keys(rows, written)
        for position, row in zip(
            rows.positions, look_up(table, rows.tuples(table.key), asked) if asked else (), strict=False
        ):
            if row is None:
                raise ConfigurationError(
                    f"A row that was written to {self.relation} cannot be found by its {', '.join(table.key_names)}. "
                    "A trigger may have changed that, or row security hides it. Name another key=."
                )
            written.referred[position] = row[: len(wanted.referred)]
            if len(asked) > len(wanted.referred):
                written.keys[position] = row[-1]

    def _accepted(self, rows: Fitted, loaded: Loaded, written: Written) -> Fitted:
        """Notes the refusals, and returns the other rows."""
        if not loaded.refused:
            return rows
        loaded = self.fitter.with_fields(loaded, rows.conversions, lambda n, some: [rows.data[n][at] for at in some])
        written.refused.update({rows.positions[index]: refusal for index, refusal in loaded.refused.items()})
        return rows.where(index not in loaded.refused for index in range(len(rows.positions)))
