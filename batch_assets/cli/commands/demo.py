"""`batch-assets demo`."""

import os
import shutil
import sys

import click

from batch_assets.cli.commands.run import drive
from batch_assets.cli.commands.verify import verify_loads
from batch_assets.cli.location import Location
from batch_assets.cli.options import OK, Options, shared_options

NEXT = """
Try next{how}:
  batch-assets status addresses                      the load, batch by batch
  batch-assets report addresses --out report.xlsx    the verdict, and the rejects for the business
  batch-assets replay addresses --from report.xlsx   load the rows that you corrected in it
  batch-assets run clients sales --load mock-1       a cut-over, with documents and new keys
  batch-assets dev                                   Dagster's UI, with these runs and more examples
  batch-assets init my_load                          a project of your own"""


@click.command()
@shared_options
def demo(options: Options) -> int:
    """Migrate 100,000 generated addresses and verify them, from the start each time."""
    from batch_assets.cli.runner.forkserver import fork_server
    from batch_assets.examples.data import empty_addresses

    options.location = Location()
    click.echo("Migrating 100,000 generated addresses, some of them faulty, through Dagster.")
    empty_addresses(options.url)
    with fork_server(options) as server:
        code = drive(options, "addresses", None, server, again=True)
        code = code or verify_loads(options, ["addresses"], server)
    if code == OK:
        click.echo(NEXT.format(how=_how()))
    return code


def _how() -> str:
    return "" if shutil.which("batch-assets") else f", after `source {os.path.relpath(sys.prefix)}/bin/activate`"
