"""A database table, as a user names it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, TypeAlias, get_args

from batch_assets.errors import ConfigurationError

Mode: TypeAlias = Literal["insert", "upsert", "update"]


@dataclass(frozen=True)
class Table:
    """A source or a target.

    `key` is the column or columns that identify a row: the primary key by default. As a source, `url` names another
    database than the target's, and `stamp` allows (True) or forbids (False) overwriting a BATCHID column. As a target,
    `mode` says how rows are written. `only=True` leaves out the tables that inherit from this one, on PostgreSQL.
    """

    name: str
    _: KW_ONLY
    schema: str | None = None
    key: str | Sequence[str] | None = None
    url: str | None = field(default=None, repr=False)
    stamp: bool | None = None
    mode: Mode = "insert"
    only: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise ConfigurationError(f"A table's name must be a text, not {self.name!r}.")
        if self.mode not in get_args(Mode):
            raise ConfigurationError(f"Table {self}: mode is 'insert', 'upsert' or 'update', not {self.mode!r}.")
        if not isinstance(self.only, bool):
            raise ConfigurationError(f"Table {self}: only is True or False, not {self.only!r}.")

    def __str__(self) -> str:
        return f"{self.schema}.{self.name}" if self.schema else self.name

    @property
    def key_names(self) -> tuple[str, ...]:
        return (self.key,) if isinstance(self.key, str) else tuple(self.key or ())
