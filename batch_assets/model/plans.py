"""How a user asks for a load to be divided."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from batch_assets.errors import ConfigurationError


@dataclass(frozen=True)
class Ranges:
    """Divides a table by a column: below the first bound, between the bounds, from the last on, and NULL."""

    column: str
    at: Sequence[Any]

    def __post_init__(self) -> None:
        if isinstance(self.at, str) or not self.at or None in self.at or len(set(self.at)) < len(self.at):
            raise ConfigurationError(f"Ranges({self.column!r}): `at` must be a list of distinct, ascending values.")


@dataclass(frozen=True)
class Groups:
    """Divides a table by the values of a column, NULL included."""

    column: str


@dataclass(frozen=True)
class Batch:
    """One entry of a declared plan.

    `where` selects its rows from a source table, and is the operator's own SQL. `rows` says how many rows your own
    reader will find, so that progress and drift can be shown.
    """

    properties: Mapping[str, Any] = field(default_factory=dict)
    where: str | None = None
    rows: int | None = None


BatchList: TypeAlias = Sequence[Batch | Mapping[str, Any]]
DeclaredPlan: TypeAlias = Ranges | Groups | BatchList | Callable[[], BatchList] | None
