"""The hash by which a delta tells that a row has not changed. In doubt, the row counts as changed."""

import pickle
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

from batch_assets.values.columns import loose
from batch_assets.values.tuples import RowTuple, projected

DIGITS = 32


def row_hashes(names: Sequence[str], tuples: Sequence[RowTuple], ignored: Sequence[str], salt: str) -> list[str | None]:
    """Whatever the order of the columns. `ignored` may hold paths into children. None where nothing can be told."""
    from pydantic_core import to_json

    skipped = set(map(loose, ignored))
    order = sorted((str(name), index) for index, name in enumerate(names) if loose(str(name)) not in skipped)
    names, tuples = [name for name, _ in order], projected(tuples, [index for _, index in order])
    if below := {path for path in skipped if "." in path}:
        tuples = [tuple(_pruned(*pair, below) for pair in zip(names, row, strict=True)) for row in tuples]
    head, encode = (
        sha256(repr((names, salt)).encode()).digest(),
        partial(to_json, bytes_mode="hex", inf_nan_mode="constants"),
    )

    def of_any(row: RowTuple) -> str | None:
        for each in (encode, pickle.dumps):
            with suppress(Exception):  # an object of the user's may raise anything
                return sha256(head + each(row)).hexdigest()[:DIGITS]
        return None

    try:
        return [sha256(head + data).hexdigest()[:DIGITS] for data in map(encode, tuples)]
    except ValueError:
        return list(map(of_any, tuples))


def _pruned(path: str, value: Any, ignored: set[str]) -> Any:
    if not isinstance(value, list | tuple):
        return value
    return [
        {
            name: _pruned(f"{path}.{name}", inner, ignored)
            for name, inner in each.items()
            if loose(f"{path}.{name}") not in ignored
        }
        if isinstance(each, Mapping)
        else each
        for each in value
    ]
