"""What `verify` asks of a target: to compare the rows that it should hold with those that it does."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

from batch_assets.errors import BatchAssetsError
from batch_assets.limits import MAX_FINDING_CHARS, MAX_FINDINGS
from batch_assets.model.context import BatchContext
from batch_assets.model.verification import Finding
from batch_assets.ports.chunks import Outcome
from batch_assets.ports.source import SourceDescription

EXPECTED = "expected"
"""Among a comparison's counts: the rows that the target should hold."""
TWINS = "twins"
"""And the doubled rows that equal an expected one in its key and all its values, whoever wrote them."""
PARTS = "children "
"""And before a kind of difference, its part that is about a row's children."""


class Unverifiable(BatchAssetsError):
    """Says why it cannot be told whether the target is right."""


class NeedsScan(Exception):
    """Looking rows up has left a doubt that only a reading of the whole target can settle."""


class Aside(Enum):
    """Why a row of a chunk is not expected in the target, whatever the processor makes of it now."""

    REJECTED = auto()
    DUPLICATE = auto()  # rejected because the target had its key already
    CORRECTED = auto()  # it is compared apart, with its corrections


class KeyEntry(NamedTuple):
    source_key: str
    target_key: Any
    is_left: bool
    """Whether an earlier load wrote the row, and this delta has left it with values that nobody knows any more."""


class MappedKeys(Protocol):
    """The key map of a load, and of those that it continues. A key of several values is a tuple."""

    def find(self, keys: Sequence[str]) -> Mapping[str, Any]:
        """By SOURCE_KEY, the target keys of those rows that have an entry."""

    def entries(self) -> Iterator[Sequence[KeyEntry]]:
        """All, a page at a time."""

    def claimed(self, target_keys: Sequence[str]) -> Collection[str]:
        """Those of some TARGET_KEYs that any load into this target has entered. Each call reads all their entries."""


@dataclass(frozen=True)
class CompareRequest:
    batch: BatchContext
    source: SourceDescription
    filled: Collection[str]
    """The target's columns that the load gave values, as far as that is known."""
    ignored: Collection[str]
    alone: bool
    """Whether the target should hold nothing but this load's rows."""
    scans: bool
    """Whether an earlier pass has raised `NeedsScan`."""
    keys: MappedKeys | None
    shared: Collection[str]
    """The paths of the children whose tables may hold others' rows."""
    has_surplus: Callable[[], bool]
    """Whether the target may have more rows than it had, and than loads have written since."""


@dataclass
class Comparison:
    counts: Counter[str] = field(default_factory=Counter)
    """Rows by kind of difference, EXPECTED, and whatever else the comparer needs summed for `finish`."""
    findings: list[Finding] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Texts that `finish` gets back."""

    def add(self, *findings: Finding, rows: int = 1) -> None:
        """Findings of one kind about one row, or about several equal ones."""
        kind = findings[0].kind
        if self.counts[kind] < MAX_FINDINGS:
            self.findings += [replace(each, expected=_cut(each.expected), found=_cut(each.found)) for each in findings]
        self.counts[kind] += rows

    def add_each(self, faults: Iterable[Sequence[Finding]]) -> None:
        """Like `add`, for rows that are known to be this load's own, and for their children."""
        for findings in faults:
            kind, is_child = findings[0].kind, findings[0].kind != "changed" and findings[0].column is not None
            self.add(*findings)
            self.counts.update({TWINS: int(kind == "doubled"), PARTS + kind: int(is_child)})

    def update(self, other: "Comparison") -> None:
        self.counts.update(other.counts)
        self.findings += other.findings
        self.kept += other.kept


def _cut(text: str | None) -> str | None:
    return text if text is None or len(text) <= MAX_FINDING_CHARS else f"{text[:MAX_FINDING_CHARS]}…"


class Comparer(Protocol):
    def compare(self, outcome: Outcome, aside: Callable[[], Mapping[int, Aside]]) -> Comparison:
        """One chunk. `aside` goes by position, and reads the chunk if nothing has yet."""

    def finish(self, counts: Mapping[str, int], kept: Iterable[str]) -> Comparison:
        """What only shows once all chunks are compared. It gets the sum of their counts."""
        return Comparison()
