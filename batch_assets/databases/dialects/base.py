"""A dialect of which we know nothing."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import Any, ClassVar, NamedTuple, TypeAlias

from batch_assets.databases.connection import Connection
from batch_assets.databases.sql import statement
from batch_assets.databases.tokens import Node
from batch_assets.values.columns import Column, Kind

Compiles: TypeAlias = Callable[[dict[tuple[int, int], str]], bool]
"""Whether the database still takes the operator's SQL with some spans replaced."""
PLAIN = re.compile(r"[A-Za-z0-9_ .:+,/@-]*")
"""Text that needs no escape anywhere."""


class Constant(NamedTuple):
    sql: str
    """Has the value, type and collation of the expression that it stands for."""
    shown: str | None


class Clock(NamedTuple):
    """A span of the operator's SQL that reads the clock."""

    start: int
    end: int
    expression: str = ""
    """What to evaluate, if not the span itself. `name` is then how to speak of it."""
    name: str = ""
    spelled: Callable[[Constant], str] = lambda constant: f"({constant.sql})"


class Dialect:
    has_schemas: ClassVar[bool] = False
    has_constants: ClassVar[bool] = False
    takes_unknown_names_for_text: ClassVar[bool] = False
    clock_words: ClassVar[Sequence[str]] = ()
    """These need no parentheses."""
    clock_functions: ClassVar[Sequence[str]] = ()
    """These read the clock when they have no argument, or just a number of digits."""
    materialized: ClassVar[str] = ""

    def __init__(self, db: Connection) -> None:
        self.db = db

    # The operator's SQL. `checked` is text for `statement`.

    def result_names(self, checked: str, load: str) -> list[str]:
        with self.db.execute(statement(f"SELECT * FROM ({checked}) ba_query WHERE 1 = 0", load)) as result:
            return [each[0] for each in result.cursor.description]

    def result_columns(self, checked: str, load: str) -> tuple[Column, ...]:
        """As a view of the query would have them. Reads no row, and leaves nothing behind."""
        return tuple(Column(name, Kind.ANY) for name in self.result_names(checked, load))

    def clocks(self, group: Node, index: int, compiles: Compiles) -> Iterator[Clock]:
        """The ways to fix a reading of the clock that starts at this item, best first."""
        item, call = group.items[index], group.items[index + 1] if group.word_at(index + 1) == "(" else None
        if group.word_at(index - 1) in (".", "AS"):
            return
        if call is None and item.word in self.clock_words:
            yield Clock(item.start, item.end)
        elif call and item.word in (*self.clock_words, *self.clock_functions):
            takes_digits = item.word != "UNIX_TIMESTAMP"
            if not call.items or (takes_digits and "".join(call.words()).isdigit()):
                yield Clock(item.start, call.end)

    def constant(self, checked: str, width: int, load: str) -> Constant | None:
        """Evaluates an expression, or a subquery that gives one row of `width` values."""
        names = [f"v{number}" for number in range(width)]
        rows = f"SELECT {checked}" if width == 1 else f"SELECT * FROM {checked} ba_row"
        facts = [self.facts(name, checked if width == 1 else name) for name in names]
        query = (
            f"WITH ba_value ({', '.join(names)}) AS {self.materialized} ({rows}) SELECT {', '.join(chain(*facts))} "
            "FROM (SELECT 1 AS ba_one) ba_one LEFT JOIN ba_value ON 1 = 1 LIMIT 2"
        )
        with self.db.execute(statement(query, load)) as result:
            types, found = [each[1] for each in result.cursor.description], result.all()
        if len(found) > 1:
            return None
        step = len(facts[0])
        parts = [self.spelled(types[at], *found[0][at : at + step]) for at in range(0, len(types), step)]
        shown = [each.shown for each in parts]
        return Constant(
            ", ".join(each.sql for each in parts),
            ", ".join(each or "NULL" for each in shown) if any(shown[1:]) else shown[0],
        )

    def facts(self, name: str, expression: str) -> list[str]:
        """What to select of a value, for `spelled`. `name` has the value of `expression`."""
        raise NotImplementedError

    def spelled(self, type_code: Any, *facts: Any) -> Constant:
        """`type_code` is the driver's, for the first of the facts."""
        raise NotImplementedError

    # Schemas

    def create_schema(self, schema: str) -> None:
        """Unless it is there, which takes no right to create one."""
        raise NotImplementedError

    def inside(self, schema: str) -> AbstractContextManager[None]:
        """Within it, a name with no schema means this one. Only under the schema lock."""
        return nullcontext()

    def mark_ours(self, table: str, schema: str) -> None:
        """Lets `schemas_with` find a table that lies outside this database."""

    def schemas_with(self, table: str) -> list[str]:
        """The schemas in which this database has a table of that name."""
        return []

    def is_denied(self, error: BaseException) -> bool:
        """Whether the user lacks a right."""
        return False
