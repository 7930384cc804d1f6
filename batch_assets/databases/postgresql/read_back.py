"""Has the server parse texts, to see what it would store for them."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from psycopg import sql

from batch_assets.databases.connection import Connection

# The texts go as bytes, so that a character which the database's encoding lacks costs only its own value.
CAST = "concat(CAST(convert_from(v, 'UTF8') AS {type}))"
ONE_BY_ONE = """
DECLARE v bytea;
BEGIN
    FOREACH v IN ARRAY $1 LOOP
        BEGIN
            ba_text := {cast}; ba_refused := false;
        EXCEPTION WHEN {refusals} THEN
            ba_text := SQLERRM; ba_refused := true;
        END;
        RETURN NEXT;
    END LOOP;
END
"""
# Bad data, a domain's check, a limit, a text that does not parse or names nothing, and an extension's plain error.
REFUSALS = ("22000", "23000", "54000", "42601", "42602", "42704", "42P01", "42883", "3F000", "0A000", "XX000")
# These keep what a text says too, but print it in quite another way. Their errors would fail a whole COPY.
RESPELLED = re.compile(r"(.*\.)?(jsonpath|tsquery|reg[a-z]+|geometry|geography)")
UNORDERED = ("box", "hstore", "tsvector")
_TOKEN = re.compile(r"""([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,4})?)|([^\s\d()\[\]{}<>,"']+?)""", re.ASCII)


class ReadBack(NamedTuple):
    text: str
    """The value as the server prints it, or why the server refuses it."""
    is_refused: bool


def read_back(db: Connection, texts: Sequence[str], type: str) -> list[ReadBack]:
    cast, data = CAST.format(type=type), [[text.encode(errors="surrogatepass") for text in texts]]
    with db.transaction("values"):
        db.run("SAVEPOINT ba_values")
        try:
            query = f"SELECT {cast.replace('%', '%%')}, false FROM unnest(%b::bytea[]) v"
            found = db.driver.execute(query, data).fetchall()
        except Exception as error:
            state = getattr(error, "sqlstate", None) or ""
            if state not in REFUSALS and f"{state[:2]}000" not in REFUSALS:
                raise
            db.run("ROLLBACK TO SAVEPOINT ba_values")
            body = ONE_BY_ONE.format(cast=cast, refusals=" OR ".join(f"SQLSTATE '{each}'" for each in REFUSALS))
            db.run(
                "CREATE OR REPLACE FUNCTION pg_temp.ba_read_back(bytea[]) RETURNS TABLE "
                f"(ba_text text, ba_refused boolean) LANGUAGE plpgsql AS {sql.quote(body, db.driver)}"
            )
            found = db.driver.execute("SELECT * FROM pg_temp.ba_read_back(%b::bytea[])", data).fetchall()
            if db.is_pooled:
                db.run("DROP FUNCTION pg_temp.ba_read_back(bytea[])")
        db.run("RELEASE SAVEPOINT ba_values")
    return list(map(ReadBack._make, found))


def says_the_same(given: str, printed: str, base: str) -> bool:
    """Spaces, brackets, quotes and the spelling of numbers may differ. No number or letter may."""
    if given == printed or base in ("name", '"char"'):
        return given == printed
    if RESPELLED.fullmatch(base):
        return not (base.startswith("reg") and given.isdigit())  # an object's number is another in each database
    if base.rpartition(".")[2] in UNORDERED:
        return set(_tokens(given.casefold())) == set(_tokens(printed.casefold()))
    return _tokens(given) == _tokens(printed)


def _tokens(text: str) -> list[Decimal | str]:
    return [_number(number) if number else mark for number, mark in _TOKEN.findall(text)]


def _number(text: str) -> Decimal:
    """Other programs print a float with 17 digits, and mean the same value."""
    number = Decimal(text)
    return Decimal(repr(float(text))) if "." in text and number == Decimal(f"{float(text):.17g}") else number
