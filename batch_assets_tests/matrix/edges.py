"""Edge values by their sort, and the types that hold each sort. Which type holds which value, its database says."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa

AN_ID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
EDGES = {
    "number": [
        *["0", "1", "-1", "10", "24", "128", "2024", "32768", "123456792", "9007199254740993", "-9223372036854775808"],
        *["18446744073709551615", "0.1", "12.5", "-1234.5", "1.005", "0.30000000000000004", "12345678901234567.89"],
        *["1e-30", "1e60", "NaN", "Infinity"],
    ],
    "truth": ["true", "false"],
    "text": ["", "a", "A", "a ", "b,a", "007", "NULL", "x" * 64, "é€", "😀", "\\N \\x41 'it\"s'\t\n%s", "a\0b"],
    "bytes": ["\\x", "\\x61", "\\x00ff5c27", "\\x" + AN_ID.replace("-", "")],
    "uuid": [AN_ID],
    "moment": [
        *["2024-02-29", "0001-01-01", "9999-12-31", "2024-07-01 12:00:00", "2024-01-01 00:00:00.5", "1970-01-01"],
        *["1969-12-31 23:59:59.999999", "0044-03-15 BC", "0044-03-15 12:00:00 BC", "12024-01-01", "infinity"],
    ],
    "instant": [
        *["2024-01-01 00:00:00+00", "2024-07-01 00:00:00+02", "2024-10-27 00:30:00+00", "2024-10-27 01:30:00+00"],
        *["2024-07-01 12:00:00.000001+00", "9999-12-31 23:30:00+00", "0001-01-01 00:00:00+01", "-infinity"],
        *["12024-01-01 00:00:00+00", "1800-01-01 00:00:00+00"],
    ],
    "time": ["00:00:00", "02:03:04", "23:59:59.999999", "24:00:00"],
    "timetz": ["12:00:00+00", "12:00:00.5+05:45", "24:00:00+02"],
    "span": ["02:03:04", "25:00:00", "-00:00:00.5", "3 days", "1 day 02:03:04", "1 year 2 mons", "1 mon -3 days"],
    "bits": ["", "1", "101", "00001010"],
    "json": [
        '{"a":  1.10, "b": [null]}',
        '{"a": 1, "a": 2}',
        "null",
        '"é\\n"',
        "12345678901234567.890",
        "[1, 2]",
        "{}",
    ],
    "numbers": ["{}", "{1,NULL}", "{{1,2},{3,4}}", "[0:1]={1,2}", "{0.1}", "{1.005}", "{-1234.5}", "{32768}"],
    "truths": ["{t,f}"],
    "texts": ['{"a,b","NULL",NULL,""," \\\\\\""}', "{a}", '{"ab "}', "{" + "x" * 64 + "}"],
    "blobs": ['{"\\\\x00ff",NULL}'],
    "moments": ["{2024-02-29}", '{"2024-07-01 12:00:00.5"}', "{infinity}"],
    "instants": ['{"2024-01-01 00:00:00+00"}', '{"2024-10-27 01:30:00+00"}'],
    "spans": ['{"3 days"}', '{"1 day 02:03:04"}'],
    "jsons": ['{"{\\"a\\": 1.10}"}'],
    "number range": ["[1,5)", "empty", "(,5)", "[1,5]", "(1,2)", "[0.5,1)"],
    "number ranges": ["{}", "{[1,3),[5,7)}", "{[1,3]}"],
    "moment range": ["[2024-01-01,2024-02-01)", "[2024-01-01,2024-02-01]", '["2024-01-01 12:00:00",)'],
    "moment ranges": ["{[2024-01-01,2024-02-01)}", '{["2024-01-01 12:00:00",)}'],
    "instant range": ['["2024-01-01 00:00:00+00","2024-10-27 01:30:00+00")'],
    "instant ranges": ['{["2024-01-01 00:00:00+00",)}'],
    "record": ["(,)", '(12.5,"a ""b"" \\\\")', '(1.005,"")', "(-1234.5,abc)"],
    "other": [
        *["10.0.0.1", "10.0.0.1/8", "10.0.0.0/8", "::1", "08:00:2b:01:02:03", "08:00:2b:01:02:03:04:05", "(0.1,2)"],
        *["[(1,2),(3,4)]", "(3,4),(1,2)", "((0,0),(1,1),(1,0))", "<(1,2),3>", "{1,2,3}", '<a b="1"/>', "'a':1 'b'"],
        *["'a' & 'b'", '$."a"', "16/B374D848", "(1,2)", "10:20:10,14", "pg_class", "english", "integer", "4294967295"],
    ],
}
# Between the sorts of one family, a database or a DataFrame may convert values in bulk.
FAMILIES = [{"number", "truth"}, {"moment", "instant"}, {"time", "timetz", "span"}, {"bytes", "uuid"}]
WIDE_INSIDE = '{"wide": 9.50}'
# A DataFrame may reject these.
BEYOND_POLARS = {"NaN", "infinity", "-infinity", "24:00:00", "25:00:00", "-00:00:00.5", WIDE_INSIDE}

POSTGRESQL_OWN = [
    "create type mood as enum ('a', '', 'a ', '10', 'true')",
    "create type pair as (a numeric, b text)",
    "create type short_pair as (a numeric(6,2), b varchar(2))",
    "create type priced as (a money, b text)",
    "create domain cents as numeric(6,2) check (value >= 0)",
    "create domain days as interval day",
    "create domain day_list as date[]",
]
# All of the catalog's other types are added to these, with the sort "other".
POSTGRESQL = {
    "number": [
        *["smallint", "integer", "bigint", "numeric", "numeric(6,2)", "numeric(50,30)", "numeric(3,-1)", "real"],
        *["double precision", "money", "cents"],
    ],
    "truth": ["boolean"],
    "text": ["text", "character varying", "varchar(2)", "bpchar", "char(4)", "name", '"char"', "mood"],
    "bytes": ["bytea"],
    "uuid": ["uuid"],
    "moment": ["date", "timestamp without time zone", "timestamp(0)"],
    "instant": ["timestamp with time zone", "timestamptz(3)"],
    "time": ["time without time zone", "time(0)"],
    "timetz": ["time with time zone"],
    "span": ["interval", "interval(0)", "interval day", "interval year to month", "days"],
    "bits": ['"bit"', "bit(8)", "bit varying", "varbit(3)"],
    "json": ["json", "jsonb"],
    "numbers": ["smallint[]", "numeric[]", "numeric(6,2)[]", "real[]", "money[]", "cents[]"],
    "truths": ["boolean[]"],
    "texts": ["text[]", "varchar(2)[]", "name[]", "mood[]"],
    "blobs": ["bytea[]"],
    "moments": ["date[]", "timestamp[]", "day_list"],
    "instants": ["timestamptz[]"],
    "spans": ["interval[]", "interval day[]"],
    "jsons": ["jsonb[]"],
    "number range": ["int4range", "int8range", "numrange"],
    "number ranges": ["int4multirange", "int8multirange", "nummultirange"],
    "moment range": ["daterange", "tsrange"],
    "moment ranges": ["datemultirange", "tsmultirange"],
    "instant range": ["tstzrange"],
    "instant ranges": ["tstzmultirange"],
    "record": ["pair", "short_pair", "priced"],
}
MARIADB = {
    "number": [
        *["tinyint", "boolean", "int unsigned", "bigint", "bigint unsigned", "decimal(6,2)", "decimal(65,30)", "float"],
        *["double", "double(6,2)", "bit(1)", "bit(8)", "bit(64)", "year"],
    ],
    "text": [
        *["text", "tinytext", "varchar(2)", "char(4)", "varchar(70) character set latin1", "enum('a','10','true')"],
        "set('a','b','1')",
    ],
    "bytes": ["blob", "binary(4)", "varbinary(16)"],
    "uuid": ["uuid"],
    "moment": ["date", "datetime", "datetime(6)"],
    "instant": ["timestamp(6) null", "timestamp null"],
    "span": ["time", "time(6)"],
    "json": ["json"],
    "other": ["inet6"],
}
SQLITE = {
    "number": ["integer", "real", "numeric", "decimal(6,2)", "boolean"],
    "text": ["text", "varchar(2)", ""],
    "bytes": ["blob"],
    "uuid": ["uuid"],
    "moment": ["date", "datetime"],
    "time": ["time"],
    "json": ["json"],
}


def _same(convert, *texts):
    return {text: convert(text) for text in texts}


NOON = datetime(2024, 7, 1, 12)
INSTANTS = _same(datetime.fromisoformat, *EDGES["instant"][:5])
# By type: its sort, and each value with what it means.
PARQUET = {
    pa.int8(): ("number", _same(int, "0", "1", "-1", "10")),
    pa.int64(): ("number", _same(int, "2024", "9007199254740993", "-9223372036854775808")),
    pa.uint64(): ("number", _same(int, "1", "18446744073709551615")),
    pa.float16(): ("number", _same(float, "1", "12.5")),
    pa.float32(): ("number", _same(float, "1", "0.1", "12.5", "NaN", "Infinity")),
    pa.float64(): ("number", _same(float, "1", "0.1", "1.005", "0.30000000000000004", "1e60")),
    pa.decimal128(22, 3): ("number", _same(Decimal, "10", "12.5", "1.005", "12345678901234567.89")),
    pa.decimal256(20, 2): ("number", _same(Decimal, "10", "-1234.5")),
    pa.decimal256(70, 30): ("number", _same(Decimal, "10", "1e-30", "18446744073709551615")),
    pa.bool_(): ("truth", {"true": True, "false": False}),
    pa.string(): ("text", _same(str, "a", "a ", "é€", "10", "12.5", "2024-02-29", "02:03:04", "[1, 2]")),
    pa.dictionary(pa.int8(), pa.string()): ("text", _same(str, "a", "10")),
    pa.binary(): ("bytes", _same(lambda text: bytes.fromhex(text[2:]), *EDGES["bytes"])),
    pa.uuid(): ("uuid", {AN_ID: UUID(AN_ID).bytes}),
    pa.json_(): ("json", _same(str, "[1, 2]", "{}")),
    pa.date32(): ("moment", _same(date.fromisoformat, *EDGES["moment"][:3])),
    pa.timestamp("ms"): ("moment", _same(datetime.fromisoformat, *EDGES["moment"][:6])),
    pa.timestamp("ns"): ("moment", {"1970-01-01": 0, "1970-01-01 00:00:00.000001001": 1001}),
    pa.timestamp("us", "UTC"): ("instant", INSTANTS),
    pa.timestamp("us", "Europe/London"): ("instant", INSTANTS),
    pa.timestamp("us", "+05:45"): ("instant", INSTANTS),
    pa.time64("us"): ("time", _same(time.fromisoformat, *EDGES["time"][:3])),
    pa.time64("ns"): ("time", {"00:00:00": 0, "00:00:00.000001001": 1001}),
    pa.duration("us"): ("span", {"25:00:00": timedelta(hours=25), "-00:00:00.5": timedelta(seconds=-0.5)}),
    pa.list_(pa.int32()): ("numbers", {"{}": [], "{1,NULL}": [1, None], "{32768}": [32768]}),
    pa.list_(pa.float32()): ("numbers", {"{0.1}": [0.1]}),
    pa.list_(pa.decimal128(6, 3)): ("numbers", {"{1.005}": [Decimal("1.005")]}),
    pa.list_(pa.string()): ("texts", {"{a}": ["a"], '{"ab "}': ["ab "]}),
    pa.list_(pa.timestamp("us", "UTC")): ("instants", {'{"2024-07-01 12:00+00"}': [NOON.replace(tzinfo=UTC)]}),
    pa.struct({"a": pa.decimal128(4, 2), "b": pa.float32()}): (
        "json",
        {'{"a": 9.50, "b": 0.1}': (Decimal("9.5"), 0.1)},
    ),
    pa.struct({"wide": pa.decimal256(50, 2)}): ("json", {WIDE_INSIDE: (Decimal("9.5"),)}),
    pa.map_(pa.string(), pa.decimal128(4, 2)): ("json", {'{"a": 9.50}': [("a", Decimal("9.5"))], "{ }": []}),
    pa.list_(pa.map_(pa.int32(), pa.string())): ("json", {'[{"1": "a"}, null]': [[(1, "a")], None]}),
}
