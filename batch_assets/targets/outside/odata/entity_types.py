"""The types of a service, alike for V2 and V4."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property

from batch_assets.values.columns import Column, loose

MOST_LISTED = 30


@dataclass(frozen=True)
class Scalar:
    """A primitive type with its facets, or an enumeration."""

    column: Column
    """Its `base` is the type's name, such as `Edm.Decimal`."""
    version: int
    members: Mapping[str, int] = field(default_factory=dict)
    has_flags: bool = False
    most_bytes: int | None = None
    floats: bool = False
    """Whether a decimal's precision counts only its significant digits."""


@dataclass(frozen=True)
class Navigation:
    is_owned: bool
    """Whether the related entities exist only as parts of this one."""
    links: frozenset[str]
    """Their properties that refer back to this one."""
    foreign_key: tuple[str, ...]
    """The properties of this one that refer to them."""


@dataclass(frozen=True, eq=False)
class Property:
    name: str
    type: "Scalar | Structure | str"
    """Just the name of one that cannot be written, such as a stream."""
    is_list: bool = False
    nullable: bool = True
    has_default: bool = False
    computed: bool = False
    immutable: bool = False
    navigation: Navigation | None = None


@dataclass(frozen=True, eq=False)
class Structure:
    """An entity type, or a complex type, which has no key."""

    name: str
    key: tuple[str, ...]
    _properties: Callable[[], Iterable[Property]]
    """Asked late, since types refer to each other in circles."""

    @cached_property
    def properties(self) -> Mapping[str, Property]:
        return {each.name: each for each in self._properties()}

    def scalar(self, name: str) -> Scalar:
        found = self.properties[name].type
        assert isinstance(found, Scalar)
        return found


def nearest(name: str, names: Iterable[str]) -> str:
    """A sentence on what an unknown name may have meant."""
    known = {loose(each): each for each in names}
    alike = get_close_matches(loose(name), known, 1) or [each for each in known if loose(name) in each]
    if alike:
        return f"Did you mean {known[alike[0]]}?"
    listed = list(known.values())
    return f"It has: {', '.join(listed[:MOST_LISTED]) or 'none'}{' and more' * (len(listed) > MOST_LISTED)}."
