"""The children of a document that the service does not declare to be its parts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from batch_assets.targets.outside.odata.decoding import Entity
from batch_assets.targets.outside.odata.shape import Shape


def has_any(shape: Shape, row: Mapping[str, Any]) -> bool:
    return bool(_counts(shape, row))


def lacking(shape: Shape, row: Mapping[str, Any], entity: Entity) -> str | None:
    """The path of those of which an entity has fewer than its row."""
    return next((".".join(path) for path, count in _counts(shape, row).items() if _held(entity, path) < count), None)


def _counts(shape: Shape, row: Mapping[str, Any], above: tuple[str, ...] = ()) -> Counter[tuple[str, ...]]:
    counts = Counter[tuple[str, ...]]()
    for field in shape.fields(row):
        if field.shape and (navigation := field.property.navigation):
            path = (*above, field.property.name)
            for _, child in field.rows(row[field.name]):
                counts += _counts(field.shape, child, path) + Counter({path: int(not navigation.is_owned)})
    return counts


def _held(entity: Entity, path: Sequence[str]) -> int:
    if not path:
        return 1
    children = found if isinstance(found := entity.get(path[0]), list) else [found]
    return sum(_held(each, path[1:]) for each in children if isinstance(each, dict))
