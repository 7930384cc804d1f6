"""`batch-assets control`."""

from collections.abc import Sequence

import click

from batch_assets.cli.options import OK, Options, shared_options
from batch_assets.model.status import Status
from batch_assets.model.summary import Summary
from batch_assets.values.codec import split


@click.command()
@click.argument("name")
@shared_options
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="COLUMN=VALUE",
    help="Change a column, or with no value, empty it. May be given several times.",
)
def control(options: Options, name: str, assignments: Sequence[str]) -> int:
    """Show or change a pipeline's row in CT_DEF_BATCH_CONTROL.

    A running load takes BATCHID_INCR and DELAY at its next iteration.
    """
    from batch_assets.cli.tables import printable, show, table
    from batch_assets.engine.accounts import summarize
    from batch_assets.engine.settings import change_row, has_ledger_as_it_is, parse_settings, read_row

    values = parse_settings(assignments)
    with options.session(name) if goes_by_code(options, name) else options.access() as access:
        notes = change_row(access, name, values, options.load and options.key) if values else []
        row, remarks = read_row(access, name)
        load = options.choose(access.ledger.loads.all(name) if has_ledger_as_it_is(access) else [])
        summary = summarize(access, load) if load else Summary(name, options.key, Status.PENDING)

    listing = table(["", ""], [(column, "" if value is None else _plain(value)) for column, value in row.items()])
    listing.show_header = False
    show(listing)
    for note in [*notes, *remarks]:
        click.echo(f"Note: {printable(note)}", err=True)
    options.emit(summary.as_json() | {"control": split(row)[0], "notes": [*notes, *remarks]})
    return OK


def _plain(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def goes_by_code(options: Options, name: str) -> bool:
    """An example's code must never be taken for that of a user's pipeline of the same name."""
    from batch_assets.engine.settings import stored_row

    given = click.get_current_context().params
    if given["file"] or given["module"]:
        return True
    with options.access() as access:
        return stored_row(access, name) is None and any(each.name == name for each in options.location.pipelines())
