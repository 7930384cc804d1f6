"""`batch-assets demo`."""

import os
import shutil
import sys

import click

from batch_assets.cli.commands.run import drive
from batch_assets.cli.location import Location
from batch_assets.cli.options import OK, Options, shared_options

NEXT = """
Try next{how}:
  batch-assets status addresses                      the load, batch by batch
  batch-assets report addresses --out report.xlsx    the proof, and the rejects for the business
  batch-assets replay addresses --from report.xlsx   load the rows that you corrected in it
  batch-assets dev                                   Dagster's UI, with these runs and more examples
  batch-assets init my_load                          a project of your own"""


@click.command()
@shared_options
def demo(options: Options) -> int:
    """Migrate 100,000 generated addresses, from the start each time."""
    from batch_assets.examples.data import empty_addresses

    options.location = Location()
    click.echo("Migrating 100,000 generated addresses, some of them faulty, through Dagster.")
    empty_addresses(options.url)
    code = drive(options, "addresses", None, again=True)
    if code == OK:
        click.echo(NEXT.format(how=_how()))
    return code


def _how() -> str:
    return "" if shutil.which("batch-assets") else f", after `source {os.path.relpath(sys.prefix)}/bin/activate`"
