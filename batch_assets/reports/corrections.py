"""Takes the report's workbook back, and finds what was corrected in it."""

import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batch_assets.engine.session import Session
from batch_assets.errors import ConfigurationError, require
from batch_assets.ledger.loads import Load
from batch_assets.model.messages import Row
from batch_assets.reports import cells
from batch_assets.reports.edit_values import Retyper
from batch_assets.values.codec import Redacted
from batch_assets.values.masking import REDACTED

if TYPE_CHECKING:
    from batch_assets.reports.edits import Edit

MOST_FAULTS = 20


def read_corrections(session: Session, load: Load, path: Path | str) -> dict[str, Row]:
    """By SOURCE_KEY, the values that were changed in the open rejects, typed as the source would give them.

    It raises one ConfigurationError for all cells that are unclear, and then nothing of the workbook counts.
    """
    load.check_not_purged("the values of its rejects are gone, and they cannot be corrected.")
    require("excel", "Reading a report", "openpyxl", "xlsxwriter", "defusedxml")
    from batch_assets.reports.edits import find_edits

    path = Path(path)
    if not path.is_file():
        raise ConfigurationError(f"There is no file {path}. Name the workbook that `batch-assets report` wrote.")
    edits, faults = find_edits(path, load, session.log)
    with session.database.snapshot():
        corrections = dict(_typed(session, load, edits, faults)) if edits else {}
    if faults:
        more = [f"and {len(faults) - MOST_FAULTS:,} more."] if len(faults) > MOST_FAULTS else []
        raise ConfigurationError("\n  ".join([f"Nothing of {path} was taken:", *faults[:MOST_FAULTS], *more]))
    if edits:
        session.log.warning(f"{len(edits):,} rows that were edited in {path} are no longer open, and are left alone.")
    changed = sum(map(len, corrections.values()))
    session.log.info(f"{path} corrects {changed:,} values in {len(corrections):,} rows.")
    return corrections


def _typed(
    session: Session, load: Load, edits: "dict[str, dict[str, Edit]]", faults: list[str]
) -> Iterator[tuple[str, Row]]:
    """Takes the edits of open rejects out of `edits`."""
    from batch_assets.reports.reject_sheet import corrected_rejects, label

    layout = load.planned.layout
    retyper = Retyper(session.source.describe(layout))
    edited = ([pair for pair in page if label(pair[0].key) in edits] for page in corrected_rejects(session, load))
    for page in filter(None, edited):
        stored = [remark.row for remark, _ in page]
        current = session.source.reread(layout, stored)
        for (remark, earlier), source_row in zip(page, current, strict=True):
            row = (source_row or remark.row) | earlier
            changes: Row = {}
            for name, edit in edits.pop(label(remark.key), {}).items():
                if session.pipeline.redaction.covers(name) or isinstance(remark.row.get(name), Redacted):
                    faults.append(
                        f"{edit.place} is redacted, so it cannot be corrected here. Put {REDACTED} back, and correct "
                        "the value in the source."
                    )
                    continue
                try:
                    changes |= _change(retyper, remark.key, name, edit, row.get(name), name in earlier)
                except ValueError as error:
                    faults.append(f"{edit.place}: {_quoted(edit.cell)} {error}.")
            if changes:
                yield remark.key, changes


def _change(retyper: Retyper, key: str, name: str, edit: "Edit", old: Any, is_corrected: bool) -> Row:
    value = retyper.value(edit.cell, name, key, old)
    if value == old or (value in (None, "") and old in (None, "")):
        return {}
    if not is_corrected and cells.fingerprint(cells.shown(old)) != edit.before:
        raise ValueError(
            f"would overwrite {_quoted(old)}, which the source was given after this report was made. Undo the edit, "
            "or replay without --from and correct a new report"
        )
    return {name: value}


def _quoted(value: Any) -> str:
    return "an empty cell" if value is None else reprlib.repr(cells.as_text(value))
