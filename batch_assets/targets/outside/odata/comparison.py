"""Compares a row with an entity, by the meaning of each value in its property's type."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import reduce
from operator import or_
from typing import Any

from batch_assets.model.verification import Finding
from batch_assets.targets import items
from batch_assets.targets.items import Item
from batch_assets.targets.outside.odata import decoding
from batch_assets.targets.outside.odata.decoding import Entity
from batch_assets.targets.outside.odata.entity_types import Scalar
from batch_assets.targets.outside.odata.shape import Field, Shape
from batch_assets.values.columns import Column, Kind
from batch_assets.values.meaning import Meaning, Provenance
from batch_assets.values.spelling import Spelling


def differences(key: str, shape: Shape, row: Mapping[str, Any], entity: Entity) -> Iterator[list[Finding]]:
    """The findings about the row itself, and then those about each child. `key` is its SOURCE_KEY."""
    wanted = _wanted(shape, row)
    held = _held(shape, [row], entity)
    pairs = ((name, value, held.values[name]) for name, value in wanted.values.items())
    if changes := [Finding("changed", key, name, ours, theirs) for name, ours, theirs in pairs if ours != theirs]:
        yield changes
    yield from items.differences(key, wanted.children, held.children)


def altered(shape: Shape, row: Mapping[str, Any], entity: Entity) -> Iterator[str]:
    """The properties of `find` for which an entity shows another value than its row, ignored or not."""
    for field in shape.fields(row):
        if (name := field.property.name) in shape.find and name in entity:
            theirs = _meanings(field, decoding.value(entity[name], shape.type.scalar(name)), None, Spelling())
            if _meanings(field, row[field.name], field.origin, shape.source.spelling) not in (None, theirs):
                yield name


def _wanted(shape: Shape, row: Mapping[str, Any], place: str = "") -> Item:
    values, children = {}, {}
    for field in _compared(shape, row):
        value, found = row[field.name], field.property
        if field.shape is not None:
            # None says nothing of a reference, which its foreign key may well fill.
            if value is not None or found.is_list or not found.navigation or found.navigation.is_owned:
                rows = field.rows(value)
                children[field.name] = [
                    _wanted(field.shape, each, at) for at, each in rows if isinstance(each, Mapping)
                ]
            continue
        meaning = _meanings(field, value, field.origin, shape.source.spelling)
        if meaning is not None or found.name not in shape.type.key:
            values[field.name] = meaning
    key = [field.name for field in shape.fields(row) if field.property.name in shape.type.key]
    return Item(values, children, key if len(key) == len(set(shape.type.key) - shape.links) else (), place)


def _held(shape: Shape, rows: Sequence[Mapping[str, Any]], entity: Entity) -> Item:
    """With each column that one of the rows has, since it is not known yet which of them it stands for."""
    values, children = {}, {}
    for field in {each.name: each for row in rows for each in _compared(shape, row)}.values():
        given, scalar = entity.get(field.property.name), field.property.type
        if field.shape is not None:
            below = [each for row in rows for _, each in field.rows(row.get(field.name)) if isinstance(each, Mapping)]
            found = given if isinstance(given, list) else [given]
            children[field.name] = [_held(field.shape, below, each) for each in found if isinstance(each, dict)]
        elif isinstance(scalar, Scalar):
            decoded = [decoding.value(each, scalar) for each in (given if isinstance(given, list) else [given])]
            values[field.name] = _meanings(field, decoded if isinstance(given, list) else decoded[0], None, Spelling())
    if not rows:
        values = {name: str(entity.get(name)) for name in shape.type.key}
    return Item(values, children)


def _compared(shape: Shape, row: Mapping[str, Any]) -> list[Field]:
    return [field for field in shape.fields(row) if not shape.ignores(field.name)]


def _meanings(field: Field, value: Any, origin: Column | None, spelling: Spelling) -> str | None:
    scalar = field.property.type
    assert isinstance(scalar, Scalar)
    if field.property.is_list and isinstance(value, list | tuple | None):
        return json.dumps([_meaning(scalar, each, None, spelling) for each in value or ()], ensure_ascii=False)
    return _meaning(scalar, value, origin, spelling)


def _meaning(scalar: Scalar, value: Any, origin: Column | None, spelling: Spelling) -> str | None:
    if scalar.members and value is not None:
        return None if spelling.is_blank(str(value)) else _members(scalar, str(value))
    if scalar.column.base == "Edm.Duration" and isinstance(value, str):
        with suppress(OverflowError):
            value = value if (span := decoding.span_of(value.strip())) is None else span
    if scalar.column.kind is Kind.BOOLEAN and isinstance(value, str) and value.strip() in ("X", "x", ""):
        value = None if spelling.is_blank(value) else bool(value.strip())
    return Meaning(scalar.column, Provenance(origin) if origin else None, spelling).of([value])[0]


def _members(scalar: Scalar, text: str) -> str:
    """By name or by number, and flags in any order."""
    with suppress(ValueError):
        parts = map(str.strip, text.split(","))
        number = reduce(or_, (scalar.members[part] if part in scalar.members else int(part) for part in parts))
        return next((name for name, each in scalar.members.items() if each == number), str(number))
    return text
