"""Columns as every database describes them, and how names are matched to them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property, lru_cache
from typing import Any

from batch_assets.values.money import MoneyFormat


class Kind(Enum):
    """What a column holds, named after the Python type that carries it exactly."""

    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    BOOLEAN = auto()
    TEXT = auto()
    BYTES = auto()
    UUID = auto()
    DATE = auto()
    TIME = auto()
    DATETIME = auto()
    ARRAY = auto()
    OTHER = auto()  # JSON, intervals, enums and the like: carried as the database's own text
    ANY = auto()  # a SQLite column with no declared type, or a type of a database that we do not know


NUMBERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT, Kind.BOOLEAN)


class Form(Enum):
    """What a type means, where its kind does not tell."""

    BITS = auto()
    MONEY = auto()
    INTERVAL = auto()
    JSON = auto()
    ENUM = auto()
    ARRAY = auto()
    RANGE = auto()
    MULTIRANGE = auto()
    RECORD = auto()


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    declared: str = ""
    """The type as the database prints it, such as `numeric(18,2)`."""
    base: str = ""
    """The type without length, scale or domain, such as `numeric`. Casting to it cuts nothing."""
    nullable: bool = True
    generated: bool = False
    """Computed by the database, so never written."""
    bits: int | None = None
    """The width of a signed integer or of a float."""
    length: int | None = None
    """The most characters, bytes or bits."""
    precision: int | None = None
    scale: int | None = None
    """Digits kept after the point: of a decimal, or of a time's seconds. None keeps all."""
    zoned: bool = False
    """A time or datetime that knows its offset from UTC."""
    element: "Column | None" = None
    """Of an array or multirange, or the bounds of a range."""
    enforced: bool = True
    """False where the declared type is only a hint, and the column may hold any value."""
    form: Form | None = None
    underlying: str = ""
    """The type with its length or scale, but without a domain, if the database has domains."""
    fields: tuple["Column", ...] = ()
    """Of a record."""
    varying: bool = False
    """A string of bits that may be shorter than its `length`."""
    money: MoneyFormat | None = None
    zone: str | None = None
    """Where the session shows a zoned datetime, and where it takes one without an offset to be."""
    collation: str | None = None

    @cached_property
    def type(self) -> "Column":
        """Equal for two columns that hold the same values, and spell them alike."""
        element, fields = self.element and self.element.type, tuple(field.type for field in self.fields)
        plain = replace(self, name="", nullable=True, generated=False, zone=None, collation=None)
        return replace(plain, element=element, fields=fields)

    @property
    def order(self) -> str:
        """Equal for two columns that sort their values alike."""
        if self.kind in (Kind.INTEGER, Kind.DECIMAL):
            return "number"
        if self.kind is Kind.TEXT:
            return f"text in {self.collation}" if self.collation else "text"
        return self.base

    @property
    def parts(self) -> tuple["Column", ...]:
        return (self.element,) if self.element else self.fields

    @property
    def is_domain(self) -> bool:
        return self.underlying not in ("", self.declared)

    @property
    def delimiter(self) -> str:
        """What stands between such values in the text of an array."""
        return ";" if self.base == "box" else ","


@dataclass(frozen=True)
class Relation:
    """A table or view as it exists in a database."""

    name: str
    schema: str | None
    columns: tuple[Column, ...]
    unique: tuple[tuple[str, ...], ...] = ()
    """Column sets that the database keeps unique, the primary key among them."""
    is_view: bool = False
    primary: tuple[str, ...] = ()
    version: object = None
    """What the catalog compares to tell whether this description still holds."""
    children: tuple[str, ...] = ()
    """The tables that inherit from it, whose rows it shows with its own. Partitions are not among them."""
    only: bool = False
    """Whether it stands for its own rows, without those of any children."""
    query: str = ""
    """The checked SQL that gives its rows, if the database does not know it by name."""
    load: str = ""
    """What `{load}` stands for in that."""

    def __str__(self) -> str:
        if self.query:
            return "the query"
        return f"{self.schema}.{self.name}" if self.schema else self.name

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    def column(self, name: str) -> Column | None:
        found = name if name in self.names else match(name, self.names)
        return None if found is None else self.columns[self.names.index(found)]

    def is_unique(self, names: Iterable[str]) -> bool:
        given = set(names)
        return any(given.issuperset(unique) for unique in self.unique)


def loose(name: str) -> str:
    """A name without its letter case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def match(name: str, names: Iterable[str]) -> str | None:
    """The one of `names` that `name` means: itself, or else the only one that differs just in letter case."""
    alike = [other for other in names if other.casefold() == name.casefold()]
    if name in alike:
        return name
    return alike[0] if len(alike) == 1 else None


@lru_cache(maxsize=4096)
def meant(name: str, names: tuple[str, ...]) -> str | None:
    """The one of `names` that `name` stands for, or None if there is none or several."""
    alike = [other for other in names if loose(other) == loose(name)]
    return alike[0] if len(alike) == 1 else match(name, alike)


def value_of(row: Mapping[str, Any], name: str) -> Any:
    """A row's value for a column, however the row spells it. None if it has none."""
    return row[name] if name in row else row.get(meant(name, tuple(map(str, row))) or name)
