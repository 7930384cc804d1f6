"""Which of a processor's columns goes to which of the target's."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

from batch_assets.databases.keyed import KeyedTable
from batch_assets.errors import ConfigurationError
from batch_assets.values.columns import Column, Relation, match
from batch_assets.values.masking import REDACTED

Matched: TypeAlias = tuple[tuple[str, ...], tuple[Column, ...]]


def left_out_note(target: Relation, source_columns: Iterable[str]) -> list[str]:
    found = {name: target.column(name) for name in source_columns}
    lacking = [name for name, column in found.items() if column is None]
    computed = [name for name, column in found.items() if column and column.generated]
    return [
        f"{target} {why} the source's {', '.join(names)}, so {'that is' if len(names) == 1 else 'those are'} left out."
        for why, names in [("has no column for", lacking), ("computes its own value for", computed)]
        if names
    ]


class ColumnMatcher:
    def __init__(
        self,
        target: KeyedTable,
        source_columns: Sequence[str],
        note: Callable[[str], None] | None = None,
        stamp: str | None = None,
        redacts: bool = False,
        dropped: Sequence[str] = (),
    ) -> None:
        self.redacts = redacts
        """Whether to withhold a name that only the processor knows, since it may have made it of a value."""
        self.target = target
        self.source_columns = list(source_columns)
        self.note = note
        self.stamp = stamp
        """The BATCHID of a target that is its own stamped source. It is never written."""
        self.dropped = dropped
        """The columns that get their values elsewhere, whatever a row brings for them."""
        self.filled: set[str] = set()
        """The columns that have been matched so far."""
        self._known: dict[tuple[str, ...], Matched] = {}

    def match(self, names: Iterable[str], source_row: Callable[[], Iterable[str]] = tuple) -> Matched:
        """The names that are written, and their columns. `source_row` is asked when the plan knew no columns."""
        names = tuple(names)
        if names not in self._known:
            self._known[names] = self._match(names, self.source_columns or list(source_row()))
        return self._known[names]

    def _match(self, names: Sequence[str], source: Sequence[str]) -> Matched:
        relation = self.target.relation
        if self.note is not None:
            for text in left_out_note(relation, source):
                self.note(text)
            self.note = None

        def rank(name: str, column: Column) -> tuple[bool, bool]:
            """Of two names for one column, what the processor set beats what it passed on."""
            return name not in source, name == column.name

        candidates: dict[Column, list[str]] = {}
        for name in names:
            column = relation.column(str(name))
            if column is None:
                if any(other.casefold() == str(name).casefold() for other in relation.names):
                    raise ConfigurationError(
                        f"{name} could be several columns of {relation}. Spell it as the target does."
                    )
                if match(str(name), source) is None:
                    shown = REDACTED if self.redacts else name
                    raise ConfigurationError(
                        f"The processor returned the column {shown}, which the target {relation} lacks. "
                        f"Add it to the table, or leave it out. The target has: {', '.join(relation.names)}."
                    )
            elif column.name in self.dropped:
                continue
            elif column.generated and match(str(name), source) is None:
                raise ConfigurationError(
                    f"The processor returned the column {name}, which {relation} computes itself. Leave it out."
                )
            elif not column.generated and column.name != self.stamp:
                candidates.setdefault(column, []).append(name)
        chosen = {}
        for column, alike in candidates.items():
            chosen[column], *others = sorted(alike, key=partial(rank, column=column), reverse=True)
            if others and rank(others[0], column) == rank(chosen[column], column):
                raise ConfigurationError(
                    f"Both {chosen[column]} and {others[0]} could be {column.name} of {relation}. "
                    "Spell the right one as the target does."
                )
        if not chosen:
            raise ConfigurationError(
                f"None of the columns {', '.join(map(str, names))} is in the target {relation}, "
                f"which has: {', '.join(relation.names)}."
            )
        if lacking := [column.name for column in self.target.key if column not in chosen]:
            raise ConfigurationError(
                f"The rows have no {', '.join(lacking)}, by which the rows of {relation} are found."
            )
        self.filled.update(column.name for column in chosen)
        return tuple(chosen.values()), tuple(chosen)
