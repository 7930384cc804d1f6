"""Writes rows to a table, and singles out those that the database refuses."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from batch_assets.databases.base import Database, RowTuple
from batch_assets.databases.sql import Query
from batch_assets.model.table import Mode
from batch_assets.values.columns import Column, Relation
from batch_assets.values.spelling import Spelling
from batch_assets.values.tuples import tuple_getter

if TYPE_CHECKING:
    import polars as pl


class Refusal(NamedTuple):
    words: str
    lacks_parent: bool = False
    """It broke a foreign key, which a later row of the chunk may mend."""


Refusals: TypeAlias = dict[int, Refusal]


class Loaded(NamedTuple):
    written: int
    """As the database counted them."""
    refused: Refusals


class Staged(NamedTuple):
    """Rows in a temporary table. `names` pair up with the target's columns, and refusals go by the `number` column."""

    table: str
    names: Sequence[str]
    number: str
    condition: str
    rows: int


class Loader(ABC):
    """Each method runs inside the chunk's transaction. Refusals go by index, unless `Staged` numbers them."""

    def __init__(self, database: Database, relation: Relation, mode: Mode, key: Sequence[str]) -> None:
        self.database = database
        self.relation = relation
        self.mode = mode
        self.key = key
        self.table = database.quote(relation.schema, relation.name)

    @abstractmethod
    def load(self, columns: Sequence[Column], tuples: Sequence[RowTuple], plain: bool) -> Loaded:
        """Write rows of fitted values. `plain` says that all have their kind's Python type."""

    @abstractmethod
    def load_staged(self, columns: Sequence[Column], staged: Staged) -> Loaded: ...

    def takes_frame(self, columns: Sequence[Column], frame: "pl.DataFrame", spelling: Spelling) -> bool:
        """Whether `load_frame` would store each value exactly."""
        return False

    def load_frame(self, columns: Sequence[Column], frame: "pl.DataFrame") -> Loaded | None:
        """Write a DataFrame whole, or return None if it must go row by row after all."""
        return None

    def fetch_encoded(
        self, source: Database, query: Query, found: Sequence[Column], columns: Sequence[Column]
    ) -> bytes | bytearray | None:
        """Read a query in a form that `load_encoded` takes without decoding, if the two databases share one."""
        return None

    def load_encoded(self, columns: Sequence[Column], data: bytes | bytearray, count: int) -> Loaded | None:
        return None

    def names(self, columns: Sequence[Column]) -> str:
        return ", ".join(self.database.quote(column.name) for column in columns)

    def assigned(self, columns: Sequence[Column]) -> list[Column]:
        """The columns that an update sets. With nothing but the key, that is the key."""
        return [column for column in columns if column.name not in self.key] or list(columns)

    def untouched(self) -> Refusal:
        if self.mode == "update":
            return Refusal(f"no row of {self.relation} has this {', '.join(self.key)}, so nothing was updated")
        return Refusal(f"{self.relation} did not store the row: a trigger or rule passed over it")


def projected(tuples: Sequence[RowTuple], indexes: Sequence[int]) -> list[RowTuple]:
    return list(map(tuple_getter(indexes), tuples))


def with_later_parents(loaded: Loaded, again: Callable[[list[int]], Loaded]) -> Loaded:
    """Try rows that lacked a parent again for as long as that helps, since a child may stand before its parent."""
    written, refused = loaded
    progress, backwards = written, True
    while progress and (orphans := [number for number, refusal in refused.items() if refusal.lacks_parent]):
        for number in orphans:
            del refused[number]
        progress, still = again(sorted(orphans, reverse=backwards))
        written, backwards = written + progress, not backwards
        refused.update(still)
    return Loaded(written, refused)
