"""What Dagster shows of a load: metadata and asset checks."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from batch_assets.engine.accounts import summarize
from batch_assets.engine.iteration_end import past_reject_limit
from batch_assets.engine.session import Session
from batch_assets.ledger.loads import Load
from batch_assets.model.summary import agreeing
from batch_assets.model.verification import Verification
from batch_assets.reports.log import overall_log
from batch_assets.reports.reconciliation import reconcile

CHECKS = {
    "reconciles": "Every source row is written, filtered or rejected, and the target's counts and totals agree.",
    "rejects_within_limit": "No more rows are rejected than max_rejects allows.",
    "verified": "The target holds every value that it should. The job `<name>_load_verify` finds that out.",
}
TOP_REASONS = 10
LOG_LINES = 200


def metadata(session: Session, load: Load) -> dict[str, Any]:
    summary = summarize(session, load).as_json()
    reasons = session.ledger.messages.reasons(load, TOP_REASONS)
    log = overall_log(session, load)
    found = {
        "dagster/partition_row_count": summary["rows"]["written"],
        **summary["rows"],
        **{name: summary[name] for name in ("updated", "unchanged", "gone") if load.plan and load.plan.continues},
        "batches": summary["batches"]["total"],
        "iterations": summary["iterations"],
        "seconds": float(summary["seconds"]["elapsed"]),
        "load": load.load_key,
        "archive": load.archive,
        "reject_reasons": _table([{"rows": each.rows, "reason": each.text, "field": each.field} for each in reasons]),
        "overall_log" if len(log) <= LOG_LINES else f"overall_log (first {LOG_LINES})": _table(log[:LOG_LINES]),
        "analysis": dg.MetadataValue.json(summary["analysis"]) if summary["analysis"] else None,
    }
    return {name: value for name, value in found.items() if value is not None}


def checks(session: Session, load: Load, asset_key: dg.AssetKey) -> list[dg.AssetCheckResult]:
    reconciliation = reconcile(session, load)
    too_many = past_reject_limit(session, load)
    rows = session.ledger.batches.counts(load)[1]
    limit = session.pipeline.reject_limit(rows.source - rows.out_of_scope)
    marks = {True: "passed", False: "FAILED", None: "not checked"}
    lines = [
        {"check": each.name, "result": marks[each.passed], "detail": each.sentence} for each in reconciliation.checks
    ]
    broken = " ".join(each.sentence for each in reconciliation.checks if each.passed is False)
    if broken:
        session.log.warning(f"{load} does not reconcile. {broken}")
    return [
        dg.AssetCheckResult(
            asset_key=asset_key,
            check_name="reconciles",
            passed=reconciliation.ok,
            description=f"{load}: {reconciliation.verdict}. {broken or reconciliation.grounds}",
            metadata={"load": load.load_key, "verdict": reconciliation.verdict.value, "checks": _table(lines)},
        ),
        dg.AssetCheckResult(
            asset_key=asset_key,
            check_name="rejects_within_limit",
            passed=too_many is None,
            description=too_many
            or f"{agreeing(rows.rejected, 'row')} rejected, "
            f"and the limit is {'none' if limit is None else f'{limit:,}'}.",
            metadata={"load": load.load_key, "rejected": rows.rejected, "limit": limit},
        ),
    ]


def verified_check(
    session: Session, load: Load, result: Verification, asset_key: dg.AssetKey
) -> dg.AssetCheckEvaluation:
    verdict = reconcile(session, load).verdict
    figures = {"load": load.load_key, "verdict": verdict.value, "compared": result.compared, **result.differences}
    examples = _table([vars(each) for each in result.examples])
    return dg.AssetCheckEvaluation(
        asset_key=asset_key,
        check_name="verified",
        passed=bool(result),
        metadata=figures | ({"examples": examples} if examples else {}),
        severity=dg.AssetCheckSeverity.WARN if result.verified is None else dg.AssetCheckSeverity.ERROR,
        description=f"{load}: {verdict}. {result.sentence}",
    )


def _table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue | None:
    if not rows:
        return None
    # Dagster would take each column's type from its first row, and refuse an empty cell there.
    columns = [dg.TableColumn(name, "int" if isinstance(value, int) else "string") for name, value in rows[0].items()]
    return dg.MetadataValue.table([dg.TableRecord(dict(row)) for row in rows], dg.TableSchema(columns))


def as_evaluation(check: dg.AssetCheckResult) -> dg.AssetCheckEvaluation:
    """A check's result as an op reports it that is no part of the asset."""
    assert check.asset_key is not None
    assert check.check_name is not None
    return dg.AssetCheckEvaluation(
        asset_key=check.asset_key,
        check_name=check.check_name,
        passed=check.passed,
        metadata=check.metadata,
        description=check.description,
    )
