"""Compares a table with the rows that it should hold: by looking them up, by their digests, or else by sorting both."""

from batch_assets.databases.keyed import KeyedTable
from batch_assets.model.table import Table
from batch_assets.ports.comparison import Comparer, CompareRequest
from batch_assets.targets.table.comparison.coverage import Covering
from batch_assets.targets.table.comparison.digests import DigestComparer
from batch_assets.targets.table.comparison.expected import ComparedTable
from batch_assets.targets.table.comparison.lookup import LookupComparer
from batch_assets.targets.table.comparison.scan import ScanComparer
from batch_assets.targets.table.matcher import ColumnMatcher


def comparer_of(table: KeyedTable, declared: Table, matcher: ColumnMatcher, request: CompareRequest) -> Comparer:
    compared = ComparedTable(
        KeyedTable(table.database, table.relation, table.key_names or declared.key_names),
        declared.mode,
        matcher,
        request,
    )
    return Covering(compared, _quickest(compared))


def _quickest(compared: ComparedTable) -> Comparer:
    table, request = compared.table, compared.request
    key = compared.key_among(request.filled or [name for name in table.relation.names if compared.in_source(name)])
    if key and not request.scans and table.relation.is_unique(key):
        return LookupComparer(compared, key)
    if request.alone and compared.mode == "insert" and not request.scans:
        return DigestComparer(compared)
    return ScanComparer(compared)
