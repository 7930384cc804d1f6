"""`batch-assets report`."""

from pathlib import Path
from shlex import quote

import click

from batch_assets.cli.options import FAILED, OK, Options, shared_options
from batch_assets.errors import LoadHeld, require

MARKS = {True: "passed", False: "FAILED", None: "not checked"}


@click.command()
@click.argument("name")
@shared_options
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="The workbook to write, as .xlsx.")
@click.option("--strict", is_flag=True, help="Exit with 0 only if the verdict is VERIFIED.")
def report(options: Options, name: str, out: Path | None, strict: bool) -> int:
    """Reconcile a load and give its verdict, also as a workbook with its rejects.

    It exits with 1 when the load does not reconcile. With no --out, it only checks.
    """
    from batch_assets.cli import display
    from batch_assets.cli.findings import print_findings
    from batch_assets.cli.tables import show, table
    from batch_assets.engine import pins
    from batch_assets.reports.reconciliation import Verdict, reconcile

    with options.session(name) as session:
        load = options.find_load(session, name)
        if load.plan is None:
            raise LoadHeld(f"{load} has not been planned yet, so there is nothing to report.")
        pins.warn(session, load)
        if out is None:
            result = reconcile(session, load, deep=True)
        else:
            require("excel", "The report", "xlsxwriter")
            from batch_assets.reports.workbook import write_report

            result = write_report(session, load, out)
    display.print_summary(result.summary)
    checks = table(["check", "result", ""], [(each.name, MARKS[each.passed], each.sentence) for each in result.checks])
    show("", checks)
    if result.verification is not None:
        print_findings(result.verification)
    show("", f"Verdict on load {load.load_key} of {load.pipeline}: {result.verdict}. {result.grounds}")
    if out is not None:
        show(f"The report is in {out}.")
    if out is not None and result.summary.rows.rejected and load.purged_at is None:
        key = "" if load.load_key == options.key and options.load is None else f" --load {quote(load.load_key)}"
        show(f"Correct its rejects there, then: batch-assets replay {name}{key} --from {quote(str(out))}")
    options.emit(result.as_json() | {"out": out and str(out)})
    return OK if (result.verdict is Verdict.VERIFIED if strict else result.ok) else FAILED
