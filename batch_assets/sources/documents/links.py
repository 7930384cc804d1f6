"""The texts by which records of files pair with their parents, whichever format or database each comes from."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from batch_assets.sources.files.keys import cell_texts
from batch_assets.values.columns import Column, Kind
from batch_assets.values.fitting import fit
from batch_assets.values.spelling import Spelling

NUMERIC, OTHERS = (Kind.INTEGER, Kind.DECIMAL, Kind.FLOAT), (Kind.UUID, Kind.DATE, Kind.DATETIME)
# As exports write the whole numbers of a column that has gaps. Not 1.000, which is a thousand in many countries.
WHOLE = re.compile(r"\A(-?[0-9]+)[.,]00?\Z")


def links(columns: Sequence[Sequence[Any]]) -> list[str]:
    """For each row. The empty text, which pairs with nothing, where one of its values is empty."""
    texts = [_printable(cell_texts(values)) for values in columns]
    return texts[0] if len(texts) == 1 else ["\t".join(row) if all(row) else "" for row in zip(*texts, strict=True)]


def _printable(texts: list[str]) -> list[str]:
    whole = "".join(texts)
    if "." in whole or "," in whole:
        texts = [WHOLE.sub(r"\1", text) for text in texts]
    return texts if whole.isprintable() else [text if text.isprintable() else f" {text!a}" for text in texts]


def read_as(values: Sequence[Any], column: Column | None, spelling: Spelling) -> Sequence[Any]:
    """Texts are read as the numbers, dates or UUIDs that the parent's column has."""
    if column is None or column.kind not in (NUMERIC + OTHERS if column.enforced else NUMERIC):
        return values
    read = {}
    for text in {value for value in values if isinstance(value, str)}:
        with suppress(ValueError, OverflowError):
            read[text] = fit(text.strip(), column, spelling)
    return [read.get(value, value) if isinstance(value, str) else value for value in values]
