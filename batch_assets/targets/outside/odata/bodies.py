"""A row as the JSON of an entity."""

import reprlib
from collections.abc import Mapping
from typing import Any

from batch_assets.model.messages import Message, Origin
from batch_assets.targets.outside.odata import drafts, encoding
from batch_assets.targets.outside.odata.decoding import Entity
from batch_assets.targets.outside.odata.entity_types import Scalar
from batch_assets.targets.outside.odata.shape import Field, Shape
from batch_assets.values import pairs

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80


def body_of(shape: Shape, row: Mapping[str, Any]) -> tuple[Entity, list[Message]]:
    """With its children, and a message for each value that does not fit."""
    faults: list[Message] = []
    return _entity(shape, row, "", faults), faults


def fitted(shape: Shape, field: Field, value: Any) -> Any:
    scalar = field.property.type
    assert isinstance(scalar, Scalar)
    if value is not None and field.origin and (read := pairs.reading(field.origin, scalar.column)):
        value = read(value)
    return encoding.fitted(value, scalar, shape.source.spelling)


def _entity(shape: Shape, row: Mapping[str, Any], prefix: str, faults: list[Message]) -> Entity:
    entity = {}
    for field in shape.fields(row):
        found, value, place = field.property, row[field.name], prefix + field.name
        if not found.is_list:
            encoded = _single(shape, field, value, place, faults)
        elif isinstance(value, list | tuple | None):
            encoded = [_single(shape, field, each, f"{place}[{at}]", faults) for at, each in enumerate(value or ())]
        else:
            faults.append(_fault(place, value, "is not a list"))
            continue
        if encoded is not None or not (found.navigation or found.name in shape.type.key):
            entity[found.name] = encoded
    faults += drafts.activate(shape, entity, prefix)
    return entity


def _single(shape: Shape, field: Field, value: Any, place: str, faults: list[Message]) -> Any:
    found = field.property
    try:
        if isinstance(found.type, Scalar):
            encoded = encoding.in_json(fitted(shape, field, value), found.type)
        elif isinstance(value, Mapping) and field.shape:
            encoded = _entity(field.shape, value, f"{place}.", faults)
        elif value is None and not found.is_list:
            encoded = None
        else:
            keys = found.navigation.foreign_key if found.navigation else ()
            raise ValueError("is not a dict" + f". A key goes into {', '.join(keys)}" * bool(keys))
    except (ValueError, OverflowError) as error:
        is_made = found.name in shape.type.key and found.has_default
        fix = ". To have the service make this key, leave the column out in `process`" * is_made
        faults.append(_fault(place, value, f"{error}{fix}"))
        return None
    # The service may make a key, and says so itself if it does not.
    if encoded is None and not (found.nullable or found.navigation or found.name in shape.type.key):
        faults.append(Message(f"{place} is NULL, which the service does not allow", field=place, id=Origin.VALUE))
    return encoded


def _fault(place: str, value: Any, why: str) -> Message:
    shown = _short.repr(value if isinstance(value, str | bytes) else str(value))
    return Message(f"{place} {shown} {why}", field=place, id=Origin.VALUE)
