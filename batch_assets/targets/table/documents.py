"""Several tables as one target, which takes documents."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from batch_assets.databases.keyed import KeyedTable
from batch_assets.errors import ConfigurationError
from batch_assets.model.context import BatchContext
from batch_assets.model.documents import ROWS, counterpart, on_columns
from batch_assets.model.table import Table
from batch_assets.ports.comparison import Comparer, CompareRequest
from batch_assets.ports.plan import Plan
from batch_assets.ports.source import SourceDescription
from batch_assets.ports.target import ChunkWriter, Contents, Target, TargetDescription
from batch_assets.targets.registry import TargetContext, bind_target
from batch_assets.targets.table.apart import check_apart
from batch_assets.targets.table.child_table import ChildTable
from batch_assets.targets.table.comparison import Part, comparer_of
from batch_assets.targets.table.document_writer import ChildLevel, DocumentWriter, Level
from batch_assets.targets.table.target import TableTarget
from batch_assets.values.columns import Column, loose, meant


@bind_target.register
def _bind(declared: Table, context: TargetContext) -> Target:
    if declared.on:
        raise ConfigurationError(f"The target {declared} has on=, which is for a table among another's children=.")
    return DocumentTarget(declared, context) if declared.children else TableTarget(declared, context)


class Child(NamedTuple):
    target: "DocumentTarget"
    on: Mapping[str, str]
    """From its columns to its parent's, as the tables spell them."""


class DocumentTarget(Target):
    """A table with its children. Each of those is one too, even if it has none."""

    def __init__(self, declared: Table, context: TargetContext) -> None:
        self.declared = declared
        self.context = context
        self.parent = TableTarget(declared, context)
        self._targets: dict[str, DocumentTarget] = {}
        for name, child in (declared.children or {}).items():
            if getattr(child, "mode", None) != "insert":
                raise ConfigurationError(
                    f"The children {name} of the target {declared} must be a ba.Table with no mode=. They are "
                    "inserted, and replace those that an updated parent had."
                )
            self._targets[name] = DocumentTarget(child, context)

    @property
    def children(self) -> dict[str, Child]:
        """As the tables are now."""
        ours, children = self.parent.table(), {}
        for name, target in self._targets.items():
            on, theirs = on_columns(target.declared.on), target.table()
            children[name] = Child(target, {theirs.column(a).name: ours.column(b).name for a, b in on.items()})
        return children

    def table(self) -> KeyedTable:
        return self.parent.table()

    def describe(self) -> TargetDescription:
        own = self.parent.describe()
        children = {name: target.describe() for name, target in self._targets.items()}
        return replace(own, names=[*own.names, *children], children=children)

    def check(self) -> None:
        self.parent.check()
        table = self.parent.table()
        keys = [*table.relation.unique, *filter(None, [self.parent.map_key().key_names])]
        if table.key and not table.relation.is_unique(table.key_names):
            raise ConfigurationError(
                f"The target {table.relation} has children, so its key ({', '.join(table.key_names)}) must find one "
                "row. Create a unique index on it."
            )
        for name, (target, on) in self.children.items():
            target.check()
            if table.relation.column(name):
                raise ConfigurationError(f"{table.relation} has a column {name}. Give its children another name.")
            if not any(set(on.values()).issuperset(key) for key in keys):
                raise ConfigurationError(
                    f"The children {name} refer to {', '.join(on.values())} of {table.relation}, which is not known to "
                    "be unique, so they could belong to several rows. Create a unique index, or name it in key=."
                )

    def check_plan(self, plan: Plan, source: SourceDescription) -> None:
        check_apart(source, self.describe())
        self.parent.check_plan(plan, self._own(source))
        for name, target in self._targets.items():
            if (theirs := self._child_of(source, name)).names:
                target.check_plan(plan, replace(theirs, table=None))
            if source.names and self.context.pipeline.process is None and meant(name, tuple(source.names)) is None:
                raise ConfigurationError(
                    f"The target has the children {name}, and the source has not. Give the source children of that "
                    "name, or let a processor make them."
                )

    def _child_of(self, source: SourceDescription, name: str) -> SourceDescription:
        """Children that the processor makes have no columns that are known ahead."""
        if (found := counterpart(name, self._targets, source.children)) is not None:
            return source.children[found]
        return SourceDescription(source.identity, spelling=source.spelling)

    def _own(self, source: SourceDescription) -> SourceDescription:
        """Without the children that have a table."""
        taken = {loose(counterpart(name, self._targets, source.children) or name) for name in self._targets}
        return replace(source, names=[name for name in source.names if loose(name) not in taken])

    def notes(self, source: SourceDescription) -> Sequence[str]:
        theirs = (target.notes(self._child_of(source, name)) for name, target in self._targets.items())
        return [*self.parent.notes(self._own(source)), *(note for notes in theirs for note in notes)]

    def column_notes(self, source: SourceDescription, names: Collection[str]) -> Sequence[str]:
        notes = list(self.parent.column_notes(source, names))
        for name, target in self._targets.items():
            theirs = self._child_of(source, name)
            if filled := _below(name, names).values() or (theirs.names if names is source.names else ()):
                notes += target.column_notes(theirs, filled)
        return notes

    def is_volatile(self) -> bool:
        return any(target.is_volatile() for target in [self.parent, *self._targets.values()])

    def contents(self, totals: Sequence[str]) -> Contents | None:
        if (own := self.parent.contents(totals)) is None:
            return None
        sums = dict(own.totals)
        for name, target in self._targets.items():
            below = _below(name, totals)
            theirs = target.contents(list(below.values()))
            assert theirs is not None
            sums |= {whole: theirs.totals[rest] for whole, rest in below.items() if rest in theirs.totals}
            sums |= {whole: str(theirs.rows) for whole in totals if loose(whole) == loose(name + ROWS)}
        return Contents(own.rows, sums)

    def holds(self, keys: Sequence[Any]) -> list[bool]:
        return self.parent.holds(keys)

    def is_empty(self) -> bool:
        return self.parent.is_empty()

    @contextmanager
    def open(self, batch: BatchContext, source: SourceDescription) -> Iterator[ChunkWriter]:
        totals = self.context.pipeline.total_names
        summed, referred = self.parent.summed(totals), self._referred()
        writer = self.parent.row_writer(batch, self._own(source), referred, list(summed.values()))
        root = Level(writer, self._levels(batch, source, totals if self.declared.mode == "insert" else (), ""))
        with ExitStack() as stack:
            for _, level in root.walk():
                stack.enter_context(writer.database.catalog.relying_on(level.writer.relation))
            yield DocumentWriter(root, list(summed), ())

    def open_draft(self, batch: BatchContext, source: SourceDescription) -> AbstractContextManager[ChunkWriter]:
        return self.open(batch, source)

    def _referred(self) -> list[Column]:
        names = dict.fromkeys(name for child in self.children.values() for name in child.on.values())
        return list(map(self.table().column, names))

    def _levels(
        self, batch: BatchContext, source: SourceDescription, totals: Sequence[str], prefix: str
    ) -> dict[str, ChildLevel]:
        levels, places = {}, [column.name for column in self._referred()]
        for name, (target, on) in self.children.items():
            theirs, path = self._child_of(source, name), prefix + name
            own, referred, below = target.parent, target._referred(), target._levels(batch, theirs, totals, f"{path}.")
            table, rests = own.table(), _below(path, totals)
            columns = own.summed(list(rests.values()))
            child = ChildTable(
                path,
                KeyedTable(table.database, table.relation, list(on)),
                list(map(places.index, on.values())),
                referred,
                {whole: columns[rest] for whole, rest in rests.items() if rest in columns},
                [level.table for level in below.values()],
            )
            levels[name] = ChildLevel(own.row_writer(batch, target._own(theirs), referred, ()), below, child)
        return levels

    def part(self) -> Part:
        children = {name: (target.part(), on) for name, (target, on) in self.children.items()}
        return self.parent.part()._replace(children=children)

    def comparer(self, request: CompareRequest) -> AbstractContextManager[Comparer]:
        return comparer_of(self.part(), self.parent.map_key().key_names, request, self.context.pipeline)

    def complete(self) -> None:
        for target in [self.parent, *self._targets.values()]:
            target.complete()


def _below(path: str, names: Collection[str]) -> dict[str, str]:
    """Those that begin with a child's path, each with its rest."""
    depth = path.count(".") + 1
    parts = {name: name.split(".", depth) for name in names}
    return {
        name: rest[-1]
        for name, rest in parts.items()
        if len(rest) > depth and loose(".".join(rest[:-1])) == loose(path)
    }
