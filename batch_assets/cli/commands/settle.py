"""`batch-assets settle`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from batch_assets.cli.options import OK, Options, shared_options
from batch_assets.model.status import Status

if TYPE_CHECKING:
    from batch_assets.engine.session import LedgerSession
    from batch_assets.ledger.loads import Load


@click.command()
@click.argument("name")
@click.argument("keys", metavar="[KEY]...", nargs=-1)
@shared_options
@click.option("--arrived", is_flag=True, help="The other system has these rows: count them as written.")
@click.option("--resend", is_flag=True, help="It does not have them: let the next run send them again.")
@click.option("--all", "everything", is_flag=True, help="Settle every row in doubt, in place of naming their keys.")
@click.option("--result-key", metavar="TEXT", help="With --arrived and one KEY: the key that the other system gave it.")
def settle(
    options: Options,
    name: str,
    keys: Sequence[str],
    arrived: bool,
    resend: bool,
    everything: bool,
    result_key: str | None,
) -> int:
    """List the rows that were sent with no answer, or say what became of them.

    Look each row up in the other system first. A KEY is a SOURCE_KEY, as the list shows it.
    """
    if arrived and resend:
        raise click.UsageError("Give --arrived or --resend, not both.")
    if (keys or everything) and not (arrived or resend):
        raise click.UsageError("Say what became of the rows, with --arrived or --resend.")
    if (arrived or resend) and bool(keys) == everything:
        raise click.UsageError("Name the rows by their keys, or else give --all.")
    if result_key is not None and not (arrived and len(keys) == 1 and result_key):
        raise click.UsageError("--result-key takes a text, and goes with --arrived and one key.")
    if not (arrived or resend):
        with options.access() as access:
            _show(options, access, options.find_load(access, name), None)
        return OK

    from batch_assets.engine import settlement
    from batch_assets.model.summary import plural

    with options.session(name) as session:
        load = options.find_load(session, name)
        if arrived:
            settled = settlement.arrived(session, load, keys or None, {keys[0]: result_key} if result_key else None)
        else:
            settled = settlement.resend(session, load, keys or None)
        print(f"Settled {plural(settled, 'row')} as {'arrived' if arrived else 'to be sent again'}.")
        _show(options, session, session.ledger.loads.refresh(load), settled)
    return OK


def _show(options: Options, access: "LedgerSession", load: "Load", settled: int | None) -> None:
    from batch_assets.engine.accounts import summarize

    calls = access.ledger.calls
    with access.database.snapshot():
        # While the load runs, an intent with no answer is just a call under way.
        unanswered = [] if load.status is Status.RUNNING else list(calls.unanswered(load))
        if options.json:
            shown = ("key", "batch_id", "idempotency_key", "why", "resend")
            doubts = [{name: getattr(doubt, name) for name in shown} for doubt in calls.in_doubt(load)]
            extra = {"settled": settled or 0, "doubts": doubts, "unanswered": unanswered}
            options.emit(summarize(access, load).as_json() | extra)
            return
        left = 0
        for doubt in calls.in_doubt(load):
            left += not doubt.resend
            if settled is None:
                why = "settled: the next run sends it again" if doubt.resend else doubt.why
                print(_printable(f"{doubt.key}  batch {doubt.batch_id}  {doubt.idempotency_key}  {why}"))
    if unanswered:
        print(_printable(f"Sent with no answer, and not yet in the counts: {', '.join(unanswered)}"))
    if left:
        print(f"{load} has {left:,} left in doubt. Settle them with --arrived or --resend, and their keys or --all.")
    else:
        go_on = " Run it again to complete it." if load.status in (Status.STOPPED, Status.FAILED) else ""
        print(f"{load} has nothing left to settle.{go_on}")


def _printable(line: str) -> str:
    """Keys and a server's messages may hold line breaks and a terminal's control codes."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line)
