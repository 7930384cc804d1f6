"""Refuses a row that has lost a list of children, which `verify` would not miss: it compares what is sent."""

from collections.abc import Collection, Mapping
from typing import Any

from batch_assets.errors import ConfigurationError
from batch_assets.targets.outside.odata.shape import Shape
from batch_assets.values.columns import loose


def check(shape: Shape, row: Mapping[str, Any], earlier: Collection[str], path: str = "") -> None:
    """For a row whose values fit. `earlier` has the paths of the properties that were filled before, if it updates."""
    fields = {each.property.name: each for each in shape.fields(row)}
    read, sent = set(map(loose, shape.source.children)), {loose(each.name) for each in fields.values()}
    lacking = [name for name in shape.source.children if loose(name) not in sent and not shape.omits(name)]
    renamed = [
        each for each in fields.values() if each.shape and each.property.is_list and loose(each.name) not in read
    ]
    if len(lacking) > len(renamed):
        paths = [shape.path + name for name in lacking]
        raise ConfigurationError(
            f"The source has the children {', '.join(paths)}, but a row has no list for "
            f"{'them' if len(paths) == 1 else 'each of them'}. Let the processor return them under the name of their "
            f"property in {shape.type.name}, with [] for a row that has none. If you mean to drop them, give ba.OData "
            f"may_omit={paths!r}."
        )
    for name, found in shape.type.properties.items() if earlier else ():
        holds_children = found.navigation and (found.is_list or found.navigation.is_owned)
        if holds_children and path + name in earlier and name not in fields and not shape.omits(name):
            raise ConfigurationError(
                f"An earlier load has sent {shape.path}{name}, but a changed row lacks that name, so its entity would "
                f"keep the old ones. Let the processor return them, with {'[]' if found.is_list else 'None'} for a row "
                f"that has none. If you mean to leave them as they are, give ba.OData may_omit={[shape.path + name]!r}."
            )
    for name, field in fields.items():
        if field.shape:
            for _, child in field.rows(row[field.name]):
                check(field.shape, child, earlier, f"{path}{name}.")
