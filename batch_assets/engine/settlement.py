"""Settles calls in doubt: their rows arrived, or they are to be sent again."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice

from batch_assets.engine import liveness, rework
from batch_assets.engine.session import Session
from batch_assets.errors import ConfigurationError, LoadHeld
from batch_assets.ledger.calls import PAGE, InDoubt
from batch_assets.ledger.loads import Load
from batch_assets.model.status import BatchKind, Status
from batch_assets.values.totals import minus, plus


def arrived(
    session: Session, load: Load, keys: Sequence[str] | None, result_keys: Mapping[str, str] | None = None
) -> int:
    """Count rows as written: those with these SOURCE_KEYs, or all for None. Returns how many."""
    settled, calls = 0, session.ledger.calls
    with _settling(session, load) as load:
        for page in _chosen(session, load, keys):
            updated = _enter_in_key_map(session, load, [doubt.key for doubt in page], result_keys or {})
            by_batch: dict[int, list[InDoubt]] = defaultdict(list)
            for doubt in page:
                by_batch[doubt.batch_id].append(doubt)
                if result_keys and doubt.key in result_keys:
                    calls.mark_arrived(load, [doubt.key], result_keys[doubt.key])
            calls.mark_arrived(load, [doubt.key for doubt in page])
            for batch_id, doubts in by_batch.items():
                _count_as_written(session, load, batch_id, doubts, updated)
            settled += len(page)
    return settled


def resend(session: Session, load: Load, keys: Sequence[str] | None) -> int:
    """Put rows in batches of their own, which the next run sends under the same idempotency keys. Returns how many."""
    settled, ledger = 0, session.ledger
    settings = ledger.control.settings(load.pipeline)
    with _settling(session, load) as load:
        round = ledger.rework.next_round(load)
        for page in _chosen(session, load, keys):
            ledger.calls.mark_resend(load, [doubt.key for doubt in page], round, settled + 1)
            settled += len(page)
        rework.add_batches(session, load, settings, BatchKind.RESEND, round, settled)
    return settled


@contextmanager
def _settling(session: Session, load: Load) -> Iterator[Load]:
    """One transaction, during which nobody can start the load."""
    ledger = session.ledger
    _check_is_idle(session, ledger.loads.refresh(load))  # first with no lock, which a frozen holder may have
    with ledger.database.durable_transaction("settlement"):
        load = ledger.loads.get(load.id, lock=True) or load
        _check_is_idle(session, load)
        yield load
        if load.status is Status.STOPPED and not ledger.calls.any_unsettled(load):
            ledger.loads.explain(load, "The rows in doubt are settled. Run it again to complete it.")


def _check_is_idle(session: Session, load: Load) -> None:
    load.check_not_purged("its rows cannot be settled.")
    if load.status is Status.ABANDONED:
        raise ConfigurationError(f"{load} was abandoned, so its rows cannot be settled.")
    liveness.check_is_free(session, load)
    if load.status is Status.RUNNING:
        # Between two runs of the sensor, or with workers that outlived their driver and still add to the counts.
        raise LoadHeld(f"{load} has not ended. Run it to its end, or stop it with `batch-assets stop`.")


def _chosen(session: Session, load: Load, keys: Sequence[str] | None) -> Iterator[list[InDoubt]]:
    calls = session.ledger.calls
    if keys is None:
        unsettled = (doubt for doubt in calls.in_doubt(load) if not doubt.resend)
        yield from iter(lambda: list(islice(unsettled, PAGE)), [])
        return
    keys = list(dict.fromkeys(keys))
    for start in range(0, len(keys), PAGE):
        some = keys[start : start + PAGE]
        page = calls.unsettled(load, some)
        found = {doubt.key for doubt in page}
        if lacking := [key for key in some if key not in found]:
            raise ConfigurationError(
                f"{load} has no row in doubt with the key {lacking[0]!r}, or it is settled already. Nothing was "
                f"changed. `batch-assets settle {load.pipeline}` lists the keys."
            )
        yield page


def _enter_in_key_map(session: Session, load: Load, keys: Sequence[str], result_keys: Mapping[str, str]) -> set[str]:
    """Returns those of the keys whose rows were updates."""
    key_map, hashes = session.ledger.key_map, session.ledger.calls.hashes(load, keys)
    earlier = {key: entry.target_key for key, entry in key_map.find(load.planned.continues, keys).items()}
    key_map.forget_fates(load, keys)
    key_map.add(load, keys, list(map({**earlier, **result_keys}.get, keys)), list(map(hashes.get, keys)))
    return set(earlier)


def _count_as_written(
    session: Session, load: Load, batch_id: int, doubts: Sequence[InDoubt], updated: set[str]
) -> None:
    batch = session.ledger.batches.get(load, batch_id)
    totals = {name: dict(terms) for name, terms in (batch.totals or {}).items()}
    for doubt in doubts:
        for name, sums in doubt.sums.items():
            terms = totals[name]
            terms["in_doubt"] = str(minus(terms["in_doubt"], sums.in_doubt))
            terms["written"] = str(plus(terms["written"], sums.written))
            terms["target"] = str(plus(terms["target"], sums.target))
            # The two differ for a row that was sent with a correction.
            terms["found"] = str(plus(terms["found"], minus(sums.written, sums.in_doubt)))
            terms["carried"] = str(plus(terms.get("carried", "0"), minus(sums.written, sums.in_doubt)))
    session.ledger.batches.count_as_written(
        batch, len(doubts), sum(doubt.key in updated for doubt in doubts), totals or None
    )
