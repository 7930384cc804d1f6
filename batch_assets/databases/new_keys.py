"""Inserts rows whose key the database chooses, and tells which row got which."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from batch_assets.databases.loader import Loaded, Loader
from batch_assets.errors import ConfigurationError
from batch_assets.values.columns import Column, Kind
from batch_assets.values.tuples import RowTuple, projected

KINDS = (Kind.INTEGER, Kind.DECIMAL, Kind.TEXT, Kind.UUID, Kind.BYTES, Kind.ANY)


class NewKeys(ABC):
    """No database promises to return the keys of a bulk insert in the order of its rows, so none is asked to."""

    def __init__(self, loader: Loader, column: Column) -> None:
        self.loader = loader
        self.db = loader.db
        self.relation = loader.relation
        self.column = column
        self.name = self.db.quote(column.name)

    @abstractmethod
    def is_filled(self) -> bool:
        """False where it is certain that the database gives the column no value that could be learned."""

    def reserve(self, count: int) -> Sequence[Any] | None:
        """Keys that the database would have given, for rows that then bring them along. None if it must choose."""
        return None

    @abstractmethod
    def insert(self, columns: Sequence[Column], tuples: Sequence[RowTuple]) -> list[Any]:
        """The keys of the rows, in their order. Fewer, if not all were stored or matched. Raises a refusal."""

    def check(self) -> None:
        if self.column.kind not in KINDS:
            raise ConfigurationError(
                f"new_key names {self.column.name} of {self.relation}, which is {self.column.declared}. "
                "It must be a number, a text, a UUID or bytes."
            )
        if not self.is_filled():
            raise self._unfilled()

    def load(self, columns: Sequence[Column], tuples: Sequence[RowTuple], plain: bool) -> tuple[Loaded, dict[int, Any]]:
        """Like `Loader.load`. Also gives the key of each row that was written, by its index, in order."""
        loader, keys = self.loader, dict[int, Any]()

        def send(numbers: Sequence[int]) -> int:
            given = self.insert(columns, [tuples[number] for number in numbers])
            keys.update(zip(numbers, given, strict=False))
            return len(given)

        if (reserved := self.reserve(len(tuples))) is not None:
            keys.update(enumerate(reserved))
            loaded = loader.load([*columns, self.column], list(map(tuple.__add__, tuples, zip(reserved))), plain)
        else:
            loaded = loader.narrowed(
                send, range(len(tuples)), columns, lambda indexes: dict(enumerate(projected(tuples, indexes)))
            )
            keys = dict(sorted(keys.items()))
        for number in loaded.refused:
            keys.pop(number, None)
        if len(set(keys.values()) - {None}) < len(keys):
            raise self._unfilled()
        return loaded, keys

    def _unfilled(self) -> ConfigurationError:
        return ConfigurationError(
            f"new_key names {self.column.name} of {self.relation}, but the database does not give each new row a "
            "value of its own there. Make it an identity column, or give it a default that makes a key. If the rows "
            "bring their own keys, use keep_keys=True and no new_key."
        )
