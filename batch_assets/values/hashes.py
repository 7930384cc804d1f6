"""The hash by which a delta tells that a row has not changed. In doubt, the row counts as changed."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from hashlib import blake2b
from itertools import chain
from operator import itemgetter
from typing import Any
from uuid import UUID

from batch_assets.values.columns import loose
from batch_assets.values.tuples import RowTuple, projected

SCALARS = {type(None), bool, int, float, str, bytes, Decimal, date, datetime, time, timedelta, UUID}
"""Their `repr` says all about them."""
BYTES = 16


def row_hashes(names: Sequence[str], tuples: Sequence[RowTuple], ignored: Sequence[str]) -> list[str | None]:
    """Whatever the order of the columns. `ignored` may hold paths into children. None where nothing can be told."""
    skipped = set(map(loose, ignored))
    order = sorted((str(name), index) for index, name in enumerate(names) if loose(str(name)) not in skipped)
    if (indexes := [index for _, index in order]) != list(range(len(names))):
        tuples = projected(tuples, indexes)
    names = [name for name, _ in order]
    if below := {path for path in skipped if "." in path}:
        tuples = [tuple(_pruned(*pair, below) for pair in zip(names, row, strict=True)) for row in tuples]
    salt = blake2b(repr(names).encode(), digest_size=BYTES).digest()
    if all(_prints_whole(list(map(itemgetter(index), tuples))) for index in range(len(names))):
        return [blake2b(text.encode(), digest_size=BYTES, salt=salt).hexdigest() for text in map(repr, tuples)]
    return [
        None if data is None else blake2b(data, digest_size=BYTES, salt=salt).hexdigest()
        for data in map(_bytes, tuples)
    ]


def _prints_whole(values: Sequence[Any]) -> bool:
    types = set(map(type, values))
    if not (others := types - SCALARS):
        return True
    if others - {list, tuple, dict}:
        return False
    inner: Iterable[Any]
    if types == {list}:
        inner = values
    elif types == {dict}:
        inner = map(dict.values, values)
    else:
        inner = (each.values() if type(each) is dict else each for each in values if type(each) in others)
    return _prints_whole(list(chain.from_iterable(inner)))


def _bytes(row: RowTuple) -> bytes | None:
    if _prints_whole(row):
        return repr(row).encode()
    try:
        return pickle.dumps(row, 4)
    except Exception:  # an object of the user's may raise anything
        return None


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
