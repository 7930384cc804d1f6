"""The child rows that have no parent, as the source has them now. No document holds them, so the ledger does not."""

from collections.abc import Iterator

from batch_assets.engine.session import Session
from batch_assets.ledger.loads import Load
from batch_assets.reports.reject_sheet import KEY, headers_of
from batch_assets.reports.sheets import Book, Listing


def write_orphans(book: Book, session: Session, load: Load) -> Iterator[tuple[str, int, str]]:
    """A sheet for each kind. Gives its path, its count at planning, and a remark."""
    for kind, count in load.planned.orphans.items():
        yield kind, count, _write(book, session, load, kind, count) if load.purged_at is None else ""


def _write(book: Book, session: Session, load: Load, kind: str, planned: int) -> str:
    listing, count, redaction = None, 0, session.pipeline.redaction
    try:
        for row in session.source.orphans(load.planned.layout, kind):
            if listing is None:
                headers = headers_of(row, [KEY])
                listing = Listing(book, book.free_name(f"Orphans {kind}"), dict.fromkeys(headers, 14))
            listing.add(list(map(redaction.row(row, f"{kind}.").get, headers.values())))
            count += 1
    except Exception as error:
        if (message := session.describe(error)) is None:
            raise
        return f"They cannot be listed now. {message}"
    if listing is None:
        return "the source has none by now"
    listing.finish()
    which = "" if count == planned else f"the {count:,} that the source has by now are "
    return f"{which}on the sheet {listing.name}: correct them in the source"
