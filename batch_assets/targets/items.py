"""Compares the children that a document should have with those that it has, in any order."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from batch_assets.model.verification import Finding

MOST_PAIRS = 40_000
"""Of unequal items, among which the nearest are sought. Beyond that they are paired in their order."""

Children: TypeAlias = Mapping[str, "Sequence[Item]"]


class Item(NamedTuple):
    """A child row: the meanings of its values, and its own children by their names."""

    values: Mapping[str, str | None]
    children: Children
    key: Sequence[str] = ()
    """The columns that tell it from its siblings, if any do."""
    place: str = ""
    """Such as `work[0]`, for one that came in another list than that in which it is compared."""


def differences(key: str, wanted: Children, held: Children, prefix: str = "") -> Iterator[list[Finding]]:
    """The findings about each child row that is wrong. `key` is the document's SOURCE_KEY."""
    for name, ours in wanted.items():
        if ours == (theirs := held[name]):
            continue
        equal = _equal_pairs(ours, theirs)
        paired = set(equal.values())
        lacking = [at for at in range(len(ours)) if at not in paired]
        spare = [each for at, each in enumerate(theirs) if at not in equal]
        twins = _Index(ours)
        originals = [twins.held_by(each) for each in spare]
        others = [each for each, original in zip(spare, originals, strict=True) if original is None]
        near = _near_pairs({at: ours[at] for at in lacking}, others)
        for at in lacking:
            path = prefix + (ours[at].place or f"{name}[{at}]")
            if at not in near:
                yield [Finding("missing", key, path, expected=shown(ours[at].values))]
                continue
            item, other = ours[at], others[near[at]]
            pairs = ((column, value, other.values[column]) for column, value in item.values.items())
            if changes := [Finding("changed", key, f"{path}.{column}", a, b) for column, a, b in pairs if a != b]:
                yield changes
            yield from differences(key, item.children, other.children, f"{path}.")
        for each, original in zip(spare, originals, strict=True):
            if original is not None:
                yield [
                    Finding(
                        "doubled",
                        key,
                        prefix + (ours[original].place or f"{name}[{original}]"),
                        found=shown(each.values),
                    )
                ]
        for at in sorted(set(range(len(others))).difference(near.values())):
            yield [Finding("extra", key, prefix + name, found=shown(others[at].values))]


def shown(values: Mapping[str, str | None]) -> str:
    return json.dumps(values, ensure_ascii=False)


def _holds(held: Item, wanted: Item) -> bool:
    return wanted.values.items() <= held.values.items() and all(
        len(ours) == len(held.children[name]) == len(_equal_pairs(ours, held.children[name]))
        for name, ours in wanted.children.items()
    )


class _Index:
    """Expected items by their values. Each may have other columns."""

    def __init__(self, wanted: Sequence[Item]) -> None:
        self.wanted = wanted
        self.shapes: dict[tuple[str, ...], dict[Any, list[int]]] = defaultdict(partial(defaultdict, list))
        for at, each in enumerate(wanted):
            self.shapes[tuple(each.values)][tuple(each.values.values())].append(at)

    def alike(self, held: Item) -> list[list[int]]:
        """Those that have its own values, whatever their children are."""
        return [found.get(tuple(map(held.values.get, names)), []) for names, found in self.shapes.items()]

    def held_by(self, held: Item) -> int | None:
        return next((at for some in self.alike(held) for at in some if _holds(held, self.wanted[at])), None)

    def take(self, held: Item) -> int | None:
        for some in self.alike(held):
            for place, at in enumerate(some):
                if _holds(held, self.wanted[at]):
                    return some.pop(place)
        return None


def _equal_pairs(wanted: Sequence[Item], held: Sequence[Item]) -> dict[int, int]:
    """By a held item's index, that of the expected one which it is. If all can be paired, they are."""
    free = _Index(wanted)
    taken = list(map(free.take, held))
    owners = {own: at for at, own in enumerate(taken) if own is not None}
    if None in taken and len(owners) < len(wanted):
        # An item with few columns may have taken the row that another needs.
        index = _Index(wanted)
        all(_make_room(at, held, index, owners) for at, own in enumerate(taken) if own is None)
    return {at: own for own, at in owners.items()}


def _make_room(first: int, held: Sequence[Item], index: _Index, owners: dict[int, int]) -> bool:
    """Pairs one more held item, if moving others to their second choices allows it."""
    queue: list[tuple[int, int | None]] = [(first, None)]
    claims: dict[int, tuple[int, int | None]] = {}
    for at, gives_up in queue:
        for own in (own for some in index.alike(held[at]) for own in some):
            if own in claims or not _holds(held[at], index.wanted[own]):
                continue
            claims[own] = (at, gives_up)
            if own in owners:
                queue.append((owners[own], own))
                continue
            freed: int | None = own
            while freed is not None:
                owners[freed], freed = claims[freed]
            return True
    return False


def _near_pairs(lacking: Mapping[int, Item], spare: Sequence[Item]) -> dict[int, int]:
    """For each expected item, the held one that it has most likely become: that with its key, or else the nearest."""
    pairs: dict[int, int] = {}
    keyed = {at: item for at, item in lacking.items() if item.key and set(item.key) <= set(item.values)}
    if keyed:
        key = next(iter(keyed.values())).key
        places = {tuple(map(each.values.get, key)): place for place, each in enumerate(spare)}
        for at, item in keyed.items():
            if (place := places.pop(tuple(map(item.values.get, key)), None)) is not None:
                pairs[at] = place
    ours = [at for at in lacking if at not in keyed]
    theirs = sorted(set(range(len(spare))).difference(pairs.values()))
    if len(ours) * len(theirs) > MOST_PAIRS:
        return pairs | dict(zip(ours, theirs, strict=False))
    distances = ((len(lacking[a].values.items() - spare[b].values.items()), a, b) for a in ours for b in theirs)
    free = set(theirs)
    for _, at, place in sorted(distances):
        if at not in pairs and place in free:
            pairs[at] = place
            free.remove(place)
    return pairs
