"""Entities with drafts. A draft is no written record, so only a row that asks for an active entity is sent."""

from collections.abc import Iterable, Mapping
from typing import Any

from batch_assets.errors import ConfigurationError
from batch_assets.model.messages import Message, Origin
from batch_assets.targets.outside.odata.entity_types import Structure
from batch_assets.targets.outside.odata.shape import Shape

ACTIVE = "IsActiveEntity"
FIX = (
    "Load into an entity set without drafts, or have the service take active entities directly, as CAP does only with "
    f"@odata.draft.bypass on the entity and its children, and give each row {ACTIVE} true"
)


def check_columns(shape: Shape, names: Iterable[Any]) -> None:
    if ACTIVE in shape.type.key and all(each.property.name != ACTIVE for each in shape.fields(names)):
        raise ConfigurationError(
            f"{shape.type.name} has drafts, so each row would become a draft, which ba.OData does not activate. {FIX}."
        )


def activate(shape: Shape, entity: dict[str, Any], prefix: str) -> list[Message]:
    """Makes a child's body as active as its parent. Gives the fault of a body that asks for a draft."""
    if ACTIVE not in shape.type.key or entity.setdefault(ACTIVE, bool(shape.path)):
        return []
    place = prefix + ACTIVE
    return [Message(f"{place} is not true, so the service would make only a draft", field=place, id=Origin.VALUE)]


def is_draft(type: Structure, entity: Mapping[str, Any]) -> bool:
    """Also for the values of a key, which are texts."""
    return ACTIVE in type.key and str(entity.get(ACTIVE)).lower() == "false"
