"""Whether two values mean the same. PostgreSQL says so, through its plain driver, in the widest type of their sort."""

import re
from collections import Counter
from decimal import Decimal
from functools import cache
from typing import NamedTuple

import psycopg

WIDEST = {
    "number": "numeric",
    "truth": "boolean",
    "bytes": "bytea",
    "uuid": "uuid",
    "moment": "timestamptz",
    "instant": "timestamptz",
    "time": "timetz",
    "timetz": "timetz",
    "span": "interval",
    "bits": "varbit",
    "json": "jsonb",
    "numbers": "numeric[]",
    "truths": "boolean[]",
    "texts": "text[]",
    "blobs": "bytea[]",
    "moments": "timestamptz[]",
    "instants": "timestamptz[]",
    "spans": "interval[]",
    "jsons": "jsonb[]",
    "number range": "numrange",
    "number ranges": "nummultirange",
    "moment range": "tstzrange",
    "moment ranges": "tstzmultirange",
    "instant range": "tstzrange",
    "instant ranges": "tstzmultirange",
    "record": "judged_pair",
}
NO_NUMBERS = ("uuid", "date", "datetime", "time", "json")
"""In these SQLite stores the text 101 as a number, which reads back as that text."""
WRITTEN = ("text", "json", "other")
# By text and sort: ISO 8601 has a decimal comma, and so has German money, where brackets are a minus.
OTHER_READINGS = {
    **{("10:20:10,14", sort): "10:20:10.14" for sort in ("time", "timetz", "span")},
    ("(1,2)", "number"): "-1.2",
    ("(,5)", "number"): "-0.5",
}


class Value(NamedTuple):
    sort: str
    texts: tuple[str, ...]
    """A float has two: as it prints, and exactly. So has money: its amount, and the database's text."""


class Judge:
    def __init__(self, connection):
        self.connection, self.zone = connection, None
        connection.execute("create type judged_pair as (a numeric, b text)")
        self.ask = cache(self._ask)
        self.same = cache(self._same)

    def _ask(self, sql, *texts, zone="UTC"):
        if zone != self.zone:
            self.connection.execute(f"set timezone = '{zone}'")
            self.zone = zone
        try:
            return self.connection.execute(f"select {sql}", texts).fetchone()[0]
        except psycopg.Error:
            return None

    def _same(self, given, stored, type, zone):
        """`type` and `zone` are those of the column that stored it."""
        zone = zone if stored.sort.startswith(("instant", "timetz")) else "UTC"
        texts = [*given.texts, *(OTHER_READINGS.get((text, stored.sort), text) for text in given.texts)]
        return any(self._texts(a, given.sort, b, stored.sort, type, zone) for a in texts for b in stored.texts)

    def differ(self, a, b, type):
        """Of two values of one column."""
        return a != b and not (a and b and (self.same(a, b, type, "UTC") or self.same(b, a, type, "UTC")))

    def _texts(self, a, origin, b, sort, type, zone):
        sorts = {origin, sort}
        if origin == "bits" and sort in ("number", "truth") and type not in NO_NUMBERS:
            a = str(int(a, 2)) if a else "no number"
        elif origin in ("number", "truth") and sort == "bits":
            b, sort = str(int(b or "-1", 2)), "number"
        if sorts == {"uuid", "bytes"}:
            return re.sub(r"-|\\x", "", a) == re.sub(r"-|\\x", "", b)
        if a == b:
            return "bytes" not in sorts or origin == sort
        if type in ("char(4)", "bpchar") or origin == "padded":
            a, b = a.rstrip(" "), b.rstrip(" ")
        if type.startswith("set("):
            return set(a.split(",")) == set(b.split(","))
        if type in ("inet", "inet6", "cidr"):
            return self.ask("%s::inet = %s::inet", ":".join(re.findall("....", a[2:])) if origin == "bytes" else a, b)
        if sort == "other":
            keeps_all = _marks(a, type) <= _marks(b, type) or self.ask("%s::numeric = %s::numeric", a, b)
            return keeps_all and self.ask(f"concat(%s::text::{type})", a) == b
        if origin == sort == "text" and type == "datetime":  # SQLite, where a file's date is written out in full
            origin = "moment"
        sort = origin if sort in ("text", "padded") else sort
        if sort not in WIDEST or a == b:
            return a == b
        if origin == "number" and sort == "span" and "e" in a:
            a = f"{Decimal(a):f}"
        # The judge itself would round these, or drop a key.
        if sort in ("moment", "instant", "time", "timetz", "span") and _too_fine(a) != _too_fine(b):
            return False
        if sort == "json" and origin in ("json", "text") and a.count('":') != b.count('":'):
            return False
        for comparison in _comparisons(origin, sort, type):
            if self.ask(f"{comparison} from (values (%s::text, %s::text)) v (a, b)", a, b, zone=zone):
                return True
        return False


def _marks(text, type):
    """The digits and letters that a value cannot lose. A tsvector is a set of words."""
    found = re.findall("[1-9a-z]", text.lower())
    return Counter(set(found) if type == "tsvector" else found)


def _too_fine(text):
    return re.findall(r"\.\d{6}\d*[1-9]", text)


def _comparisons(origin, sort, type):
    """Of the given text `a` and the stored text `b`. One must hold."""
    widest, own = WIDEST[sort], WIDEST.get(origin, "")
    unit = [*re.findall("day|month", type), "second"][0]  # a bare number counts the column's last field
    if sort == "span":  # to the server, a month equals 30 days
        yield "extract(epoch from a::interval) = extract(epoch from b::interval)"
        yield f"(a::numeric || ' {unit}')::interval = b::interval"
        yield "a::timetz = (b::time || '+00')::timetz"
        return
    yield f"a::{widest} = b::{widest}"
    if sort in ("number", "truth"):
        yield "a::boolean::int = b::numeric"
        yield "a::numeric = b::boolean::int"
    if sort == "time":
        yield "a::interval = b::interval"
    if origin in ("truth", "number") and sort == "json":
        yield f"to_jsonb(a::{own}) = b::jsonb"
    if origin in WRITTEN and ("range" in sort):  # in a text, (1,2) is whatever that is to the column
        yield f"a::{type} = b::{type}"
    if origin in WRITTEN and type == "date":  # and midnight at any offset is that day
        yield "a::timestamp = b::date"
    if sort == "spans":
        counted = f"array(select (v || ' {unit}')::interval from unnest(a::numeric[]) v)"
        yield f"{counted} = array(select unnest(b::interval[])) and array_dims(a::text[]) = array_dims(b::text[])"
    if origin == "json" and widest.endswith("[]"):
        yield "a::jsonb = to_jsonb(b::jsonb[])"
        yield "a::jsonb = (select jsonb_object_agg(key, value::jsonb) from jsonb_each_text(jsonb_object(b::text[])))"
    if own.endswith("[]"):
        if sort in ("json", origin):
            prefix = "'\\x' || " if origin == "blobs" else ""
            yield f"a::{own} = array(select {prefix}v from jsonb_array_elements_text(b::jsonb) v)::{own}"
            yield f"to_jsonb(a::{own}) = b::jsonb"
        yield f"a::{own} = b::{own}"
        yield f"a::boolean[]::int[]::numeric[] = b::{widest}"
        yield "a::numeric[] = b::boolean[]::int[]::numeric[]"
