"""MySQL's JSON keeps a number as an integer of 64 bits or as a double, and rounds any other in silence."""

import json
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from batch_assets.databases.connection import Connection
from batch_assets.databases.values import Misfits

ASKED_AT_ONCE = 2000


def misfits(db: Connection, texts: Sequence[object]) -> Misfits:
    """The documents with a number that would change. Whether a text is JSON at all is left to the server."""
    doubles = {index: _doubles(text) for index, text in enumerate(texts) if isinstance(text, str)}
    possible = [number for number in set[str]().union(*doubles.values()) if _is_a_double(number)]
    kept: set[str] = set()
    for start in range(0, len(possible), ASKED_AT_ONCE):  # the server's parser does not always find the nearest
        kept |= _kept(db, possible[start : start + ASKED_AT_ONCE])
    changed = {index: number for index, numbers in doubles.items() for number in numbers if number not in kept}
    return dict.fromkeys(changed, "has a number that MySQL's JSON would round. Write that as a string")


def _doubles(text: str) -> list[str]:
    found: list[str] = []

    def whole(number: str) -> None:
        if len(number) > 18 and not -(2**63) <= Decimal(number) < 2**64:
            found.append(number)

    try:
        json.loads(text, parse_float=found.append, parse_int=whole)
    except (ValueError, RecursionError):
        return []
    return found


def _is_a_double(number: str) -> bool:
    with suppress(InvalidOperation):
        return len(number) < 400 and Decimal(repr(float(number))) == Decimal(number)
    return False


def _kept(db: Connection, numbers: Sequence[str]) -> set[str]:
    documents = ", ".join(f"IF(JSON_VALID('{number}'), '{number}', 'null')" for number in numbers)
    [(printed,)] = db.run(f"SELECT CAST(CONCAT('[', CONCAT_WS(',', {documents}), ']') AS JSON)").fetchall()
    stored = json.loads(printed, parse_float=Decimal)
    return {number for number, value in zip(numbers, stored, strict=True) if value == Decimal(number)}
