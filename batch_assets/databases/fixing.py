"""Replaces what could change during a load, in the operator's SQL, by its value of now.

That is each scalar subquery that does not depend on the row, and each reading of the clock. Tokens only say where to
look. The database judges whether a piece stands alone, and whether the whole still compiles without it.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import sqlalchemy as sa

from batch_assets.databases import operator_sql
from batch_assets.databases.database import Database
from batch_assets.databases.dialects import dialect_of
from batch_assets.databases.dialects.base import Constant
from batch_assets.databases.tokens import Node, tree

T = TypeVar("T")
Edits = dict[tuple[int, int], str]

QUERY_STARTS = ("SELECT", "WITH", "VALUES", "TABLE")
SET_OPERATORS = ("UNION", "INTERSECT", "EXCEPT")
CLAUSES = ("SELECT", "WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", *SET_OPERATORS)
BEFORE_ROWS = ("IN", "EXISTS", "ANY", "ALL", "SOME", "ARRAY", "AS", "MATERIALIZED", *SET_OPERATORS)
BEFORE_TABLE = ("FROM", "JOIN", "STRAIGHT_JOIN", "LATERAL", ",", "")


class With(NamedTuple):
    """A WITH clause, as a piece of the query sees it."""

    start: int
    end: int
    names: frozenset[str]
    unready: frozenset[str] = frozenset()
    """Those of the table that the piece helps to define, and of later ones."""


@dataclass
class Fixer:
    """One for each plan, so that equal pieces get one value wherever they stand."""

    database: Database
    load: str
    constants: dict[str, Constant] = field(default_factory=dict)
    """By the operator's text."""

    def condition(self, table: sa.FromClause, sql: str, what: str) -> str:
        """As `operator_sql.checked_condition` gives it."""

        def probe(checked: str) -> None:
            nothing = sa.select(sa.null()).select_from(table).limit(0)
            self.database.execute(nothing.where(operator_sql.condition(checked, self.load))).all()

        return self._fixed(sql, what, "WHERE", probe)

    def query(self, sql: str, what: str) -> str:
        """As `operator_sql.checked_sql` gives it."""
        return self._fixed(sql, what, "", self.width)

    def width(self, checked: str) -> int:
        return len(dialect_of(self.database).result_names(checked, self.load))

    def _fixed(self, sql: str, what: str, without: str, probe: Callable[[str], object]) -> str:
        def edited(edits: Edits) -> str:
            return operator_sql.checked_sql(self.database, sql, what, {}, without, edits)

        unchanged = edited({})
        if not dialect_of(self.database).has_constants:
            return unchanged
        search = Search(self, sql, lambda edits: self.attempt(lambda: [probe(edited(edits))]) is not None)
        search.walk(tree(sql, self.database.tokenizer), (), is_query=not without)
        return edited(search.edits)

    def attempt(self, action: Callable[[], T]) -> T | None:
        """None if the database refuses it for what it says, and not for the state that it is in."""
        try:
            return action()
        except Exception as error:
            if not is_about_sql(self.database, error):
                raise
            return None


def has_query(text: str) -> bool:
    """Of a piece that was fixed: whether its value may come from a table, and not just from the clock."""
    return bool(re.search(r"\b(select|table|values)\b", text, re.IGNORECASE))


def is_about_sql(db: Database, error: Exception) -> bool:
    return db.raised(error) and not (
        db.is_transient(error) or db.is_statement_timeout(error) or db.lacks_resources(error)
    )


class Search:
    """Goes through one piece of the operator's SQL."""

    def __init__(self, fixer: Fixer, sql: str, compiles: Callable[[Edits], bool]) -> None:
        self.fixer = fixer
        self.dialect = dialect_of(fixer.database)
        self.sql = sql
        self.compiles = compiles
        self.edits: Edits = {}

    def walk(self, group: Node, withs: Sequence[With], *, is_query: bool, is_tables: bool = False) -> None:
        items, in_from = group.items, is_tables
        seen_by = _with_scopes(items)
        for index, item in enumerate(items):
            before, earlier = group.word_at(index - 1), group.word_at(index - 2)
            if is_query and before != "." and (item.word in CLAUSES or (item.word == "FROM" and before != "DISTINCT")):
                in_from = item.word == "FROM"
            if any(start <= item.start and item.end <= end for start, end in self.edits):
                continue
            if item.word != "(":
                self._fix_clock(group, index)
                continue
            visible = [*withs, *filter(None, [seen_by.get(index) or seen_by.get(-1)])]
            is_table = in_from and before in BEFORE_TABLE and earlier != "DISTINCT"
            is_rows = is_table or before in BEFORE_ROWS or (earlier in SET_OPERATORS and before == "DISTINCT")
            is_rows |= is_query and (index == 0 or (-1 in seen_by and before == "("))
            if is_rows or not _is_query(item) or not self._fix_subquery(item, visible):
                self.walk(item, visible, is_query=_is_query(item), is_tables=is_table and not _is_query(item))

    def _fix_clock(self, group: Node, index: int) -> None:
        for clock in self.dialect.clocks(group, index, self.compiles):
            text = clock.expression or self.sql[clock.start : clock.end]
            name = clock.name or " ".join(text.split())
            constant = self.fixer.constants.get(name) or self._evaluate(self._checked(text))
            if constant and self._keep(name, constant, clock.start, clock.end, clock.spelled(constant)):
                return

    def _fix_subquery(self, node: Node, withs: Sequence[With]) -> bool:
        name = text = self.sql[node.start : node.end]
        words, quoted = {each.name for each in node.leaves()}, list(self._quoted_names(node))
        for start, end in reversed(quoted):
            text = f"{text[: start - node.start]}`{self.sql[start + 1 : end - 1]}`{text[end - node.start :]}"
        # Alone, the name of a WITH table could mean a real table.
        for clause in reversed(withs):
            if words & clause.unready:
                return False
            if words & clause.names:
                text = f"({self.sql[clause.start : clause.end]} SELECT * FROM {text} ba_inner)"
                words |= {each.name for each in tree(text, self.fixer.database.tokenizer).leaves()}
                name = text
        constant = self.fixer.constants.get(name) or self._evaluate(self._checked(text), is_query=True)
        return constant is not None and self._keep(name, constant, node.start, node.end, f"({constant.sql})")

    def _quoted_names(self, node: Node) -> Iterator[tuple[int, int]]:
        """Those in double quotes that would become texts, were the subquery taken from the row that has them."""
        for each in node.leaves() if self.dialect.takes_unknown_names_for_text else ():
            span = each.start, each.end
            if re.fullmatch('"[^"`]+"', each.word) and self.compiles({span: f"`{each.text[1:-1]}`"}):
                yield span

    def _checked(self, text: str) -> str:
        return operator_sql.checked_sql(self.fixer.database, text, "A subquery", {})

    def _evaluate(self, checked: str, *, is_query: bool = False) -> Constant | None:
        fixer = self.fixer
        width = fixer.attempt(lambda: fixer.width(f"SELECT * FROM {checked} ba_value")) if is_query else 1
        return fixer.attempt(lambda: self.dialect.constant(checked, width, fixer.load)) if width else None

    def _keep(self, name: str, constant: Constant, start: int, end: int, text: str) -> bool:
        if fits := self.compiles(self.edits | {(start, end): text}):
            self.edits[start, end], self.fixer.constants[name] = text, constant
        return fits


def _is_query(group: Node) -> bool:
    if group.word_at(0) == "(":
        return _is_query(group.items[0]) and group.word_at(1) in ("", "ORDER", "LIMIT", *SET_OPERATORS)
    return group.word_at(0) in QUERY_STARTS


def _with_scopes(items: Sequence[Node]) -> dict[int, With]:
    """For a query that starts with WITH: what each of its tables sees, by index, and under -1 what the rest sees."""
    if not items or items[0].word != "WITH":
        return {}
    names, bodies = list[str](), list[int]()
    for index, item in enumerate(items[1:], 1):
        before = items[index - 1].word
        if item.word == "SELECT":
            break
        if before in ("WITH", "RECURSIVE", ",") and item.word != "RECURSIVE":
            names.append(item.name)
        elif item.word == "(" and before in ("AS", "MATERIALIZED"):
            bodies.append(index)
    ends = [items[0].end, *(items[index].end for index in bodies)]
    return {
        index: With(items[0].start, ends[count], frozenset(names[:count]), frozenset(names[count:]))
        for count, index in enumerate([*bodies, -1])
    }
