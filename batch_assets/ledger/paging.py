"""Pages that are small in bytes as well as in rows, for reading stored rows in constant memory."""

from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import sqlalchemy as sa

T = TypeVar("T")

PAGE_ROWS = 500
PAGE_BYTES = 8 * 2**20


def pages(sized: Iterable[tuple[T, int]], most_bytes: int | None = None) -> Iterator[list[T]]:
    """Splits items, each given with its size. One that is larger than a page is a page by itself."""
    page: list[T] = []
    total = 0
    for item, size in sized:
        if page and total + size > (most_bytes or PAGE_BYTES):
            yield page
            page, total = [], 0
        page.append(item)
        total += size
    if page:
        yield page


def size_of(column: sa.ColumnElement[Any]) -> sa.ColumnElement[int]:
    """Some databases count characters, so a page may take up to four times PAGE_BYTES."""
    return sa.func.coalesce(sa.func.length(column), 0).label("size")
