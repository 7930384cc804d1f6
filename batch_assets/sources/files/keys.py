"""The columns by which records are told apart, and by which they pair with others."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from datetime import datetime, time
from itertools import repeat
from typing import Any

from batch_assets.databases.scratch import first_repeat, open_scratch
from batch_assets.errors import ConfigurationError
from batch_assets.sources.files.formats import Malformed
from batch_assets.values.codec import key_text
from batch_assets.values.lookups import plain_text
from batch_assets.values.tuples import rare_collections


def cell_texts(values: Sequence[Any]) -> list[str]:
    """The same for a value in any format: without spaces around it, and a number without a fraction of zeros."""
    types = set(map(type, values))
    if types == {str}:
        return list(map(str.strip, values))
    return list(map(str if types == {int} else _text, values))


def _text(value: Any) -> str:
    is_day = isinstance(value, datetime) and value.timetz() == time()
    return plain_text(value.date() if is_day else value).strip()


def source_keys(columns: Sequence[Sequence[Any]]) -> list[str]:
    texts = list(map(cell_texts, columns))
    return texts[0] if len(texts) == 1 else list(map(key_text, zip(*texts, strict=True)))


def check_certain(record: Malformed, columns: Sequence[str], names: Sequence[str]) -> None:
    """Fields may have slipped anywhere but at a record's start, and twice as many may be two records."""
    places = list(map(columns.index, names))
    has_slipped = record.fields is not None and (max(places) >= len(places) or record.fields >= 2 * len(columns) - 1)
    if has_slipped or any(record.cells[place] in (None, "") for place in places):
        raise untold(record, names)


def untold(record: Malformed, names: Sequence[str]) -> ConfigurationError:
    return ConfigurationError(
        f"{record.messages[0].text} Its {', '.join(names)} cannot be told for certain, so it cannot be set aside with "
        "the right row. Correct it in the file."
    )


@rare_collections()
def check_keys(pages: Iterable[tuple[str, Sequence[int], Sequence[Sequence[Any]]]], names: Sequence[str]) -> None:
    """Each page has its file's name, its records' lines, and the key's columns."""
    key, fix = f"key ({', '.join(names)})", "Correct the file, or name a key= that is unique and never empty."
    with closing(open_scratch()) as scratch:
        scratch.execute("CREATE TABLE keys (key, file, line)")
        for file, lines, columns in pages:
            for texts in map(cell_texts, columns):
                if "" in texts:
                    raise ConfigurationError(f"{file}:{lines[texts.index('')]}: the {key} is empty. {fix}")
            scratch.executemany("INSERT INTO keys VALUES (?, ?, ?)", zip(source_keys(columns), repeat(file), lines))
        if (value := first_repeat(scratch, "keys", "key")) is not None:
            places = scratch.execute("SELECT file || ':' || line FROM keys WHERE key = ? LIMIT 2", [value]).fetchall()
            raise ConfigurationError(f"{places[0][0]} and {places[1][0]} have the same {key}: {value}. {fix}")
