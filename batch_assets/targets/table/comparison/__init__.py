"""Compares a table with the rows that it should hold: by looking them up, by their digests, or else by sorting both."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import NamedTuple

from batch_assets.databases.keyed import KeyedTable
from batch_assets.model.pipeline import Pipeline
from batch_assets.model.table import Table
from batch_assets.ports.comparison import Comparer, CompareRequest
from batch_assets.ports.source import SourceDescription
from batch_assets.targets.table.comparison.children import ComparedChild
from batch_assets.targets.table.comparison.coverage import Covering
from batch_assets.targets.table.comparison.digests import DigestComparer
from batch_assets.targets.table.comparison.documents import DocumentComparer
from batch_assets.targets.table.comparison.expected import ComparedTable
from batch_assets.targets.table.comparison.left_rows import LeavingRows
from batch_assets.targets.table.comparison.lookup import LookupComparer
from batch_assets.targets.table.comparison.mapped import MappedComparer
from batch_assets.targets.table.comparison.scan import ScanComparer
from batch_assets.targets.table.matcher import ColumnMatcher
from batch_assets.values.columns import loose, meant


class Part(NamedTuple):
    """One of a target's tables."""

    table: KeyedTable
    declared: Table
    dropped: Sequence[str]
    """The columns that get no value from a row."""
    children: "Mapping[str, tuple[Part, Mapping[str, str]]]"
    """Each with its `on`."""


@contextmanager
def comparer_of(root: Part, map_key: Sequence[str], request: CompareRequest, pipeline: Pipeline) -> Iterator[Comparer]:
    """`map_key` names the columns whose values the key map has, if the load has one."""
    redacts = bool(pipeline.redaction)
    compared = _compared(root, request, "", redacts)
    children = _children(root, compared, request, redacts)
    mapped = None
    if request.keys and map_key:
        mapped = MappedComparer(compared, map_key, request.keys, is_new=bool(root.declared.new_key))
    comparer: Comparer = Covering(compared, mapped or _quickest(compared))
    if request.keys and not mapped:
        comparer = LeavingRows(comparer, request.keys)
    with ExitStack() as stack:
        for each in [compared, *(kind.compared for child in children for kind in child.family())]:
            stack.enter_context(each.database.catalog.relying_on(each.table.relation))
        yield DocumentComparer(compared, comparer, mapped, children) if children else comparer


def _compared(part: Part, request: CompareRequest, path: str, redacts: bool) -> ComparedTable:
    (table, declared, dropped, children), source = part, request.source
    is_source = source.table and source.table.is_same_table(table)
    stamp = source.stamp.name if is_source and source.stamp else None
    if children:
        own = (name for name in request.filled if not any(_below(child, [name]) for child in children))
        request = replace(request, filled=list(own))
    return ComparedTable(
        KeyedTable(table.database, table.relation, table.key_names or declared.key_names),
        declared.mode,
        ColumnMatcher(table, source.names, stamp=stamp, redacts=redacts, dropped=dropped),
        request,
        list(children),
        path,
    )


def _children(part: Part, parent: ComparedTable, request: CompareRequest, redacts: bool) -> list[ComparedChild]:
    children, source = list[ComparedChild](), request.source
    for name, (child, on) in part.children.items():
        if meant(name, tuple(request.ignored)):
            continue
        found = meant(name, tuple(source.children))
        own = replace(
            request,
            source=source.children[found] if found else SourceDescription(source.identity, spelling=source.spelling),
            filled=_below(name, request.filled),
            ignored=_below(name, request.ignored),
        )
        compared = _compared(child, own, f"{parent.path}{name}.", redacts)
        kind = ComparedChild(name, compared, parent, on, _children(child, compared, own, redacts))
        if not any(each.takes_in(kind) for each in children):
            children.append(kind)
    return children


def _below(child: str, paths: Collection[str]) -> list[str]:
    """The rest of those that begin with a child's name."""
    return [rest for first, _, rest in (path.partition(".") for path in paths) if rest and loose(first) == loose(child)]


def _quickest(compared: ComparedTable) -> Comparer:
    table, request = compared.table, compared.request
    key = compared.key_among(request.filled or [name for name in table.relation.names if compared.in_source(name)])
    if key and not request.scans and table.relation.is_unique(key):
        return LookupComparer(compared, key)
    if request.alone and compared.mode == "insert" and not request.scans:
        return DigestComparer(compared)
    return ScanComparer(compared)
