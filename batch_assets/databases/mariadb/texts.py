"""Reads texts so that a byte which is no character stays a byte: half a surrogate pair, which no target takes.

The server keeps such bytes. It sends those of a UTF-8 column as they are, and a question mark for any other.
"""

import re
from typing import Any

import pymysql
import sqlalchemy as sa

from batch_assets.databases.sql import Expression
from batch_assets.values.columns import Column, Kind

WITHOUT_GAPS = re.compile("utf|ucs2|latin1_|binary")
"""Collations of the character sets in which all bytes that the server stores have a form in Unicode."""
UNMAPPED = b"\xff"
"""Stands before a column's own bytes. No UTF-8 begins so."""


class LenientResult(pymysql.connections.MySQLResult):
    """PyMySQL's own raises at invalid UTF-8, in the middle of a result, which spoils the connection."""

    def _read_row_from_packet(self: Any, packet: Any) -> tuple[Any, ...]:
        try:
            row: tuple[Any, ...] = super()._read_row_from_packet(packet)  # type: ignore[misc]
        except UnicodeDecodeError:
            packet.rewind()
            row = tuple(as_driver([packet.read_length_coded_string()], *each)[0] for each in self.converters)
        return row


def as_driver(values: list[Any], encoding: str | None, convert: Any) -> list[Any]:
    """What PyMySQL makes of a column's bytes."""
    if encoding:
        values = [None if value is None else value.decode(encoding, "surrogateescape") for value in values]
    return [None if value is None else convert(value) for value in values] if convert else values


def has_gaps(column: Column) -> bool:
    return column.kind is Kind.TEXT and column.collation is not None and not WITHOUT_GAPS.match(column.collation)


def as_bytes(text: Expression) -> Expression:
    """In UTF-8, unless that would have more question marks."""

    def without_marks(value: Expression) -> Expression:
        return sa.func.char_length(sa.func.replace(value, sa.literal_column("'?'"), sa.literal_column("''")))

    converted = sa.func.convert(text.op("USING", precedence=1)(sa.literal_column("utf8mb4")))
    own = sa.func.concat(sa.literal_column(f"X'{UNMAPPED.hex()}'"), sa.func.binary(text))
    return sa.case((without_marks(converted) == without_marks(text), sa.func.binary(converted)), else_=own)


def of_bytes(data: bytes) -> str:
    return data[1:].decode("ascii", "surrogateescape") if data.startswith(UNMAPPED) else data.decode()
