"""Rows that a comparer has the ledger keep for its `finish`, as compressed texts."""

import json
import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

PIECE_CHARS = 2**21
dump = json.JSONEncoder(separators=(",", ":")).encode


def packed(head: object, rows: Sequence[Any], tag: str = "") -> Iterator[str]:
    """A `tag` tells them from another comparer's."""
    text = dump([head, rows])
    if len(text) <= PIECE_CHARS or len(rows) == 1:
        yield (tag and f"{tag}:") + b64encode(zlib.compress(text.encode(), 1)).decode()
        return
    size = max(1, len(rows) * PIECE_CHARS // (2 * len(text)))
    for start in range(0, len(rows), size):
        yield from packed(head, rows[start : start + size], tag)


def unpacked(piece: str) -> Any:
    """Its head and its rows."""
    return json.loads(zlib.decompress(b64decode(piece)))


def taken_out(kept: Iterable[str], tag: str, take: Callable[[Any, list[Any]], object]) -> Iterator[str]:
    """The other pieces. As they are read, `take` gets the head and the rows of each that has this tag."""
    for piece in kept:
        if piece.startswith(f"{tag}:"):
            take(*unpacked(piece[len(tag) + 1 :]))
        else:
            yield piece
