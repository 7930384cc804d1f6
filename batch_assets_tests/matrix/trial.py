"""Loads every source into one type, and says what is wrong with the outcome."""

from collections import defaultdict
from typing import NamedTuple

from batch_assets_tests.matrix.edges import BEYOND_POLARS, EDGES, FAMILIES
from batch_assets_tests.matrix.loader import Loaded

TEXT = "postgresql text"
REJECTED = "rejected"
PACKED_TYPES = 12


class Paths(NamedTuple):
    packed: tuple[str, ...]
    alone: tuple[str, ...]


class Trial:
    def __init__(self, typed, loader, counts):
        self.typed, self.place, self.loader, self.counts = typed, typed.place, loader, counts
        self.packs = []
        self.fates = defaultdict(dict)
        """For each value by its type and id: what was stored, by way."""

    def faults(self, packs, related, paths):
        """All pairs go in `packs`. The `related` types may take a fast path, so they also go alone."""
        self.packs, alone = packs, [origin.alone for origin in related]
        for sources, width, chosen in ((packs, PACKED_TYPES, paths.packed), (alone, 1, paths.alone)):
            table = self.place.table([self.typed] * width)
            for path in chosen:
                if able := [each for each in sources if path != "sql" or each.place is self.place]:
                    yield from self._faults_on(path, able, table)
        for (origin, id), ways in self.fates.items():
            outcomes = {stored: way for way, stored in ways.items()}
            # A DataFrame has one type for all numbers of a SQLite column, so 24 may be 24.0 there.
            if len(outcomes) > 1 and (REJECTED in outcomes or not is_mixed(origin)):
                yield f"{origin} -> {self.typed}: the paths disagree on {origin.edges.get(id)!r}: {outcomes}"
        for origin in self.arrivals():
            if self.loader.refuses_copy(origin, table):
                yield f"{origin} -> {self.typed}: a plain copy is refused, though other paths load values"

    def arrivals(self):
        """The types of which a value was loaded. Too many write `{}` for that to count."""
        arrived = (
            origin
            for (origin, id), ways in self.fates.items()
            if origin.edges.get(id, "{}") != "{}" and set(ways.values()) != {REJECTED}
        )
        return list(dict.fromkeys(arrived))

    def _faults_on(self, path, packs, table):
        loaded, is_alone = Loaded(), len(table.types) == 1
        way = path + " alone" * is_alone
        for pack in packs:
            try:
                self.loader.load(pack, table, path, loaded, one_by_one=is_alone and path in ("rows", "frame"))
            except Exception as error:
                yield f"{pack.types} -> {self.typed}, {way}: the batch failed: {error!r}"
                self.place.empty(table)
                return
        stored = self.place.read(table)
        for id, index, origin in (cell for pack in packs for cell in pack.cells()):
            message = loaded.rejects.get(id)
            if not (path == "frame" and message and frame_may_reject(origin, id, is_alone)):
                self.fates[origin, id][way] = stored[id][index] if id in stored else REJECTED
                if why := fault(origin, id, index, self.typed, stored.get(id), message):
                    yield f"{origin} -> {self.typed}, {way}: {origin.edges.get(id)!r} {why}"
                elif str(self.typed) == TEXT and id in stored and stored[id][index]:
                    origin.spelled[id].update(stored[id][index].texts)
        self.counts.update(loads=len(packs), values=len(stored) + len(loaded.rejects))
        origins = {str(id): origin for pack in packs for id, _, origin in pack.cells()}
        for found in loaded.looked_up + self.loader.scan(packs[0], table, loaded).findings:
            yield f"{origins.get(found.key, 'parquet')} -> {self.typed}, {way}: verify found {found}"
        if way == "copy alone":
            yield from self._overlooked(packs[0], table, loaded, {id: value for id, (value,) in stored.items()})
        self.place.empty(table)

    def _overlooked(self, pack, table, loaded, stored):
        """Each row gets the value that is most like its own, and `verify` must notice wherever that is another."""
        ids = sorted(stored, key=lambda id: stored[id] or ())
        moved = dict(zip(ids, ids[1:] + ids[:1], strict=True))
        self.place.renumber(table, moved)
        differ = self.place.judge.differ
        changes = [(stored[a], stored[b]) for a, b in moved.items() if differ(stored[a], stored[b], self.typed.type)]
        self.counts.update(damaged=len(changes))
        if (found := self.loader.scan(pack, table, loaded)).counts["changed"] < len(changes):
            seen = [(each.found, each.expected) for each in found.findings]
            yield f"{self.typed} -> {self.typed}: of the changes {changes}, verify found only {seen}"


def is_related(origin, typed):
    if "text" in (origin.type, typed.type) and "postgresql" in (origin.place.kind, typed.place.kind):
        return origin.place is typed.place
    if typed.sort == "other":
        return origin is typed
    return any({origin.sort, typed.sort} <= family for family in FAMILIES) or origin.sort == typed.sort


def frame_may_reject(origin, id, is_alone):
    """As the docs say: what Polars lacks, and in a column of SQLite with several types, those that are not its own."""
    return (is_mixed(origin) and id in origin.edges and not is_alone) or origin.edges.get(id) in BEYOND_POLARS


def is_mixed(origin):
    return origin.place.kind == "sqlite" and origin.sort == "number"


def fault(origin, id, index, typed, row, message):
    """Of one value, which was in the column at `index`. `row` is what the target holds, `message` why it does not."""
    given, place = origin.values[id], typed.place
    if (row is None) == (message is None):
        return "was not accounted for once"
    if message:
        if must_load(origin, id, typed):
            return f"was rejected: {message.text}"
        return None if message.field == f"v{index}" else f"was rejected with FIELD {message.field}: {message.text}"
    if given is None or row[index] is None:
        return None if given == row[index] else f"became {row[index]}"
    if typed.sort == "other":  # such a type reads a value's text
        given = given._replace(texts=(*given.texts, *origin.spelled[id]))
    return None if place.judge.same(given, row[index], typed.type, place.zone) else f"became {row[index]}"


def must_load(origin, id, typed):
    """What the target's type holds must arrive from every type of its sort, and from a text."""
    if (edge := origin.edges.get(id)) is None:
        return True
    if typed.place.kind == "sqlite" and edge == "NaN":
        return False
    if typed.type == "text" and origin.sort not in ("text", "bytes") and edge.isascii():
        return True
    is_written = origin.type == "text" and typed.sort != "bytes"
    is_alike = is_written or origin is typed or origin.sort == typed.sort != "other"
    return is_alike and edge in EDGES[typed.sort] and edge in typed.edges.values()
