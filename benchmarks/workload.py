"""The tables that contenders load, and the check of what they wrote."""

from contextlib import closing, suppress
from enum import Enum, auto
from functools import cache

from batch_assets_tests.support.db import Db
from benchmarks.rule import COLUMNS, row_rule, sql_rule

TEXT_COLUMNS = "first_name text, last_name text, street text, city text, postcode text, country text, email text"
REJECTS = "create table rejects (id bigint, message text)"
ONE_IN_A_HUNDRED = "id % 100 <> 50"


class Job(Enum):
    NOTHING = auto()
    COPY = auto()
    CLEAN = auto()  # apply the rule, which rejects 1% of the rows
    REFUSED = auto()  # copy into a table whose check constraint refuses 1% of the rows
    POSTED = auto()  # post each row to a slow service


def one_of(salt, *texts):
    literals = ", ".join("'" + text.replace("'", "''") + "'" for text in texts)
    return f"(array[{literals}])[1 + dice / {salt} % {len(texts)}]"


def customers_query(rows):
    """Customers with gaps in the key, stray spaces, accents, quotes, commas, NULL and ''. The same on every run."""
    return f"""
        select 3 * n as id,
            {one_of(1, "Inès ", " Björn", "Noor", "Maël ", " Käthe", "Hendrik", "Lucía", "Willem")},
            {one_of(8, " Schröder", "van Dijk ", "D'Hondt", "Bézier", "de Wit ", "Muñoz", "Lee, Sr.", "Çelik", "Maes")},
            {one_of(72, " Schloßallee ", "Quai de l'Hôpital ", "Molenstraat ", 'Korte "Nieuwe" Dijk ', "Paseo Cañada ")}
                || dice % 991,
            {one_of(360, "Lübeck ", "nîmes", " Genève", "Den Bosch", "Orléans", "Logroño", "haarlem")},
            case when n % 200 = 31 then 'N/A'
                 when n % 4 = 0 then 1000 + dice % 9000 || ' kx '
                 when n % 4 = 1 then ' ' || 1000 + dice % 9000
                 else (10000 + dice % 90000)::text end,
            case when n % 200 = 132 then 'uk' else (array['nl ', 'Be', ' DE', 'fr'])[1 + n % 4] end,
            case dice % 20 when 3 then null when 7 then '' else 'buyer' || n || '@example.com' end,
            date '1938-06-01' + dice % 25000,
            dice % 10000000 * 0.01,
            timestamptz '2023-06-01 00:00Z' + dice % 30000000 * interval '1000003 microseconds'
        from (select n, hashint8(n) & 2147483647 as dice from generate_series(1::bigint, {rows}) as n) as numbers"""


class Workload:
    """A database with `rows` rows in raw_customers."""

    list_tables: str

    def __init__(self, url, rows):
        self.db, self.rows = Db(url), rows
        self.expected = cache(self._expected)
        self._generate()

    def clear(self):
        """Drops all but the source: targets, our ledger and dlt's state."""
        tables = [self.db.quote(name) for name in self.db.column(self.list_tables) if name != "raw_customers"]
        cascade = " cascade" if self.db.kind == "postgresql" else ""
        self.db.execute(*(f"drop table {table}{cascade}" for table in tables))

    def check(self, job):
        """Raises unless the target holds exactly the rows that the job must give, and the others were rejected."""
        if job is Job.NOTHING:
            return
        found, expected = self._written(), self.expected(job)
        if found != expected:
            raise RuntimeError(f"the target's row count and checksum are {found}, not {expected}")
        tables = [name for name in self.db.column(self.list_tables) if name.lower().endswith(("rejects", "_arch"))]
        rejects = sum(self.db.value(f"select count(*) from {self.db.quote(name)}") for name in tables)
        if rejects != self.rows - found[0]:
            raise RuntimeError(f"{rejects} rejects were recorded, not {self.rows - found[0]}")


class PostgresWorkload(Workload):
    list_tables = "select tablename from pg_tables where schemaname = 'public'"

    def _generate(self):
        others = "birth_date date, balance numeric(18, 2), updated_at timestamptz"
        self.db.execute(
            f"create table raw_customers (id bigint not null, {TEXT_COLUMNS}, {others})",
            f"insert into raw_customers {customers_query(self.rows)}",
            "alter table raw_customers add primary key (id)",
            "vacuum (freeze, analyze) raw_customers",
        )

    def prepare(self, job):
        check = f", check ({ONE_IN_A_HUNDRED})" if job is Job.REFUSED else ""
        self.db.execute(f"create table customers (like raw_customers including all{check})", REJECTS, "checkpoint")

    def _checksum(self, query):
        return self.db.rows(f"select count(*), sum(hash_record_extended(t, 0)) from ({query}) as t")[0]

    def _written(self):
        return self._checksum("select * from customers")

    def _expected(self, job):
        if job is Job.CLEAN:
            return self._checksum(f"select {COLUMNS} from ({sql_rule('raw_customers')}) as r where _reject is null")
        return self._checksum(f"select * from raw_customers where {ONE_IN_A_HUNDRED if job is Job.REFUSED else 'true'}")


class SqliteWorkload(Workload):
    list_tables = "select name from sqlite_schema where type = 'table' and name not like 'sqlite_%'"
    definition = f"(id integer primary key, {TEXT_COLUMNS}, birth_date text, balance real, updated_at text)"

    def __init__(self, url, rows, postgres):
        self._postgres = postgres
        super().__init__(url, rows)

    def _generate(self):
        self.db.execute("pragma journal_mode = wal", f"create table raw_customers {self.definition}")
        with (
            closing(self._postgres.connect()) as source,
            closing(self.db.connect()) as target,
            source.cursor().copy(f"copy ({customers_query(self.rows)}) to stdout") as copy,
        ):
            target.execute("begin")
            target.executemany(f"insert into raw_customers values ({', '.join('?' * 11)})", copy.rows())
            target.execute("commit")

    def prepare(self, job):
        self.db.execute(f"create table customers {self.definition}", REJECTS, "pragma wal_checkpoint(truncate)")

    def _checksum(self, table, convert):
        count = total = 0
        with closing(self.db.connect()) as connection:
            for values in connection.execute(f"select * from {table}"):
                with suppress(LookupError):
                    total += hash(convert(values))
                    count += 1
        return count, total

    def _written(self):
        return self._checksum("customers", tuple)

    def _expected(self, job):
        clean, names = row_rule(LookupError), COLUMNS.split(", ")
        return self._checksum("raw_customers", lambda row: tuple(clean(dict(zip(names, row, strict=True))).values()))
