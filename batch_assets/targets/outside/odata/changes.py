"""The requests that create a document, or that make an entity what its row has become."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

from batch_assets.model.messages import Origin, Reject
from batch_assets.targets.outside.odata import bodies, comparison, decoding, keys
from batch_assets.targets.outside.odata.decoding import Entity
from batch_assets.targets.outside.odata.multipart import Request
from batch_assets.targets.outside.odata.shape import Field, Shape


class Change(NamedTuple):
    """A request, with the part of the document that it is about."""

    request: Request
    shape: Shape
    row: Mapping[str, Any] | None
    """None if it deletes."""
    place: str = ""


def creation(path: str, shape: Shape, row: Mapping[str, Any], place: str = "") -> Change:
    return Change(Request("POST", path, _body(shape, row)), shape, row, place)


def update(
    path: str, shape: Shape, row: Mapping[str, Any], held: Entity, version: int, place: str = ""
) -> Iterator[Change]:
    """Neither V2 nor V4.0 can update children in their parent's request. Raises `Reject` for what cannot be changed."""
    body, prefix, related = _body(shape, row), f"{place}." if place else "", []
    for name in shape.type.key:
        body.pop(name, None)
    for field in shape.fields(row):
        found = field.property
        if not (found.navigation or found.immutable or found.name in shape.type.key):
            continue
        body.pop(found.name, None)
        if not _differs(shape, field, row, held):
            continue
        if not found.navigation:
            raise _refusal(prefix + field.name, "has changed, and the service would keep the value that it has")
        related.append(field)
    yield Change(Request("PATCH" if version == 4 else "MERGE", path, body, decoding.etag(held)), shape, row, place)
    for field in related:
        yield from _replacement(f"{path}/{quote(field.property.name)}", field, row, held, version, prefix)


def _replacement(
    path: str, field: Field, row: Mapping[str, Any], held: Entity, version: int, prefix: str
) -> Iterator[Change]:
    found, shape, place = field.property, field.shape, prefix + field.name
    assert shape is not None
    assert found.navigation is not None
    if not found.navigation.is_owned:
        raise _refusal(place, "has changed, and is not replaced, since the service does not declare it a composition")
    old, new = held.get(found.name), field.rows(row[field.name])
    if found.is_list:
        for child in old or ():
            yield _deletion(path + keys.predicate(keys.of(child, shape.type) or "", shape.type), shape, child, place)
        yield from (creation(path, shape, child, prefix + at) for at, child in new)
    elif old and new:
        yield from update(_own_path(old) or path, shape, row[field.name], old, version, place)
    elif old:
        yield _deletion(path, shape, old, place)
    elif new:
        raise _refusal(place, "is new, and a single child cannot be added to an entity that exists")


def _deletion(path: str, shape: Shape, held: Entity, place: str) -> Change:
    return Change(Request("DELETE", _own_path(held) or path, None, decoding.etag(held)), shape, None, place)


def _own_path(entity: Entity) -> str | None:
    """V2 changes an entity only in its own set, and names that in the last step of its URI."""
    uri = str(entity.get("__metadata", {}).get("uri", ""))
    start = uri.partition("(")[0].rfind("/") + 1
    return quote(uri[start:], safe="%'(),=") or None


def _differs(shape: Shape, field: Field, row: Mapping[str, Any], held: Entity) -> bool:
    """A composition that is compared only in part may differ in the rest."""
    navigation = field.property.navigation
    if navigation and navigation.is_owned and shape.ignores_some(field.name):
        return True
    return any(comparison.differences("", shape, {field.name: row[field.name]}, held))


def _body(shape: Shape, row: Mapping[str, Any]) -> Entity:
    body, faults = bodies.body_of(shape, row)
    if faults:
        raise Reject(*faults)
    return body


def _refusal(place: str, why: str) -> Reject:
    return Reject(f"{place} {why}", field=place, id=Origin.VALUE)
