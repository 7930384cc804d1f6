"""What `verify` has found, as people read it."""

from itertools import groupby, islice, takewhile
from operator import eq

from batch_assets.cli.tables import show, table
from batch_assets.model.suggestions import command
from batch_assets.model.verification import Verification, shown_value
from batch_assets.reports.words import cut

LINES_OF_A_KIND = 5
LONGEST_VALUE = 80


def print_findings(result: Verification) -> None:
    lines = [
        [each.kind, each.key, each.column, *_short(shown_value(each, each.expected), shown_value(each, each.found))]
        for _, alike in groupby(result.examples, lambda each: each.kind)
        for each in islice(alike, LINES_OF_A_KIND)
    ]
    if lines:
        show("", table(["difference", "key", "column", "expected", "found"], lines))
    report = command("report", result.summary.pipeline, result.summary.load, "--out", "findings.xlsx")
    if len(lines) < len(result.examples):
        show(f"These are the first of each kind. The workbook of {report} lists more.")
    elif any(len(value or "") > LONGEST_VALUE for each in result.examples for value in (each.expected, each.found)):
        show(f"Long values are cut. The workbook of {report} shows more of them.")


def print_verification(result: Verification) -> None:
    print_findings(result)
    word = "verified" if result.verified else "NOT verified"
    show(f"Load {result.summary.load} of {result.summary.pipeline} is {word}. {result.sentence}".rstrip())


def _short(expected: str | None, found: str | None) -> list[str | None]:
    """Two long values that begin alike are shown from a little before they differ."""
    alike = sum(takewhile(bool, map(eq, expected or "", found or "")))
    if alike >= LONGEST_VALUE and expected and found:
        expected, found = (f"…{text[alike - LONGEST_VALUE // 4 :]}" for text in (expected, found))
    return [text and cut(text, LONGEST_VALUE) for text in (expected, found)]
