"""What a source is asked at planning, and the plan that it gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

from batch_assets.errors import ConfigurationError
from batch_assets.limits import MAX_BATCHES
from batch_assets.model.plans import Batch, Groups, Ranges

Layout: TypeAlias = Mapping[str, Any]
"""What a source needs to read any batch, as JSON-able data. No other code looks inside."""


class Sizer(Protocol):
    def __call__(self, rows: int, floor: int = 1, ceiling: int | None = None) -> int:
        """The most rows in a batch, given the rows in scope. The bounds hold only where the operator set no size."""


def one_batch(rows: int, floor: int = 1, ceiling: int | None = None) -> int:
    """For a plan that is made only to count the source."""
    return ceiling or max(1, rows)


@dataclass(frozen=True)
class PlanRequest:
    """All that a source needs to divide itself."""

    load: str
    division: Ranges | Groups | Sequence[Batch] | None = None
    batch_size: Sizer = one_batch
    table: str | None = None
    where: str | None = None
    totals: Sequence[str] = ()
    target_columns: Sequence[str] = ()
    """Empty for a target that has no columns of its own."""
    child_columns: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The same for each kind of child, by its path."""


@dataclass(frozen=True)
class PlannedBatch:
    spec: Mapping[str, Any]
    """What the source needs to read this batch, as JSON-able data."""
    rows: int | None
    properties: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    layout: Layout
    batches: Sequence[PlannedBatch]
    method: str
    """How the source was divided, in a few words for people."""
    source_rows: int | None
    """None where the source cannot be counted ahead."""
    out_of_scope: int = 0
    columns: Sequence[str] = ()
    totals: Mapping[str, str] = field(default_factory=dict)
    """Exact sums over the rows in scope, where the source can give them ahead."""
    notes: Sequence[str] = ()
    stable_keys: bool = True
    """Whether a row has the same SOURCE_KEY on every attempt."""
    table_id: str | None = None
    """Identifies a source table across loads and pipelines."""
    by_value: bool = False
    """Whether a row's batch depends on more than its key, so that changing the row could move it."""
    stamps: "Stamps | None" = None
    orphans: Mapping[str, int] = field(default_factory=dict)
    """By the path of their kind, the child rows that have no parent in the whole source."""


class Stamps(Protocol):
    """The BATCHID column of a source table, which a plan is about to overwrite."""

    forced: bool
    in_ledger_database: bool

    @property
    def table(self) -> str: ...

    def found(self) -> dict[str, int]:
        """How many rows hold each value now."""

    def intended(self) -> dict[str, int]:
        """The most rows that `write` will give each value."""

    def write(self, plan: Plan) -> Plan:
        """Stamp the rows, and return the plan with the counts that were really stamped."""


def check_batch_count(count: int) -> None:
    if count > MAX_BATCHES:
        raise ConfigurationError(
            f"The plan would have {count:,} batches or more, and the limit is {MAX_BATCHES:,}. "
            "Raise MAX_BATCH_SIZE, lower MAX_LOOPS, or declare fewer parts."
        )
