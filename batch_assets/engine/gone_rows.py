"""The rows that have left the source of a delta, and those of them that were then deleted from the target."""

from collections.abc import Iterator, Sequence

from batch_assets.engine.deltas import continued_by
from batch_assets.engine.session import Session
from batch_assets.ledger.key_map import Fate
from batch_assets.ledger.loads import Load
from batch_assets.model.status import Status


def update_key_map(session: Session, ids: Sequence[int]) -> None:
    """In the transaction that stores a delta's plan: let the entries of its chain say what the target has."""
    ledger, key_map = session.ledger, session.ledger.key_map
    loads = [load for load in ledger.loads.history(session.pipeline.name, None) if load.id in ids] if ids else []
    for load in loads:
        # A chunk that never committed may have had its calls answered.
        for page in ledger.calls.accepted(load) if load.status is not Status.COMPLETED else ():
            known = key_map.find([load.id], list(page))
            keys = [key for key in page if key not in known]
            earlier = {key: each.target_key for key, each in key_map.find(load.chain, keys).items()}
            key_map.add(load, keys, [page[key][0] or earlier.get(key) for key in keys], [page[key][1] for key in keys])
    for newest in [load for load in loads if load.gone is not None][-1:]:
        # The key of a deleted row may be given out again. If the row comes back, it is new.
        for held in _gone_rows(session, newest):
            for load in loads:
                key_map.forget(load, [key for key in held if not held[key]])


def find_gone(session: Session, load: Load) -> None:
    """Once all rows are read: note those of the earlier loads that this one has not met. It may be done again."""
    ledger, key_map = session.ledger, session.ledger.key_map
    if not (earlier := load.planned.continues) or ledger.loads.refresh(load).gone is not None:
        return

    def note(keys: Sequence[str], fate: Fate) -> None:
        with ledger.transaction("gone"):
            ledger.loads.hold(load)
            key_map.add_fates(load, dict.fromkeys(keys, fate))

    if any(next(key_map.unmet(load, load_id), None) for load_id in earlier):
        for keys in session.source.keys_out_of_scope(load.planned.layout, load.load_key):
            known = list(key_map.find(earlier, keys))
            met = key_map.find([load.id], known).keys() | key_map.fates([load.id], known).keys()
            note([key for key in known if key not in met], Fate.OUT_OF_SCOPE)
        for load_id in earlier:
            for keys in key_map.unmet(load, load_id):
                note(keys, Fate.GONE)
    with ledger.transaction("gone"):
        ledger.loads.count_gone(ledger.loads.hold(load), key_map.count(load, Fate.GONE))


def deleted_rows(session: Session, load: Load) -> int:
    """At most so many of the rows that its chain has found gone have been deleted from the target."""
    deltas = [each for each in [load, *continued_by(session, load)] if each.gone]
    return sum((each.gone or 0) - sum(sum(page.values()) for page in _gone_rows(session, each)) for each in deltas)


def _gone_rows(session: Session, load: Load) -> Iterator[dict[str, bool]]:
    """By SOURCE_KEY, whether the target still has each."""
    for page in session.ledger.key_map.gone(load):
        entries = session.ledger.key_map.find(load.chain, [key for key, _ in page])
        yield dict(zip(entries, session.target.holds([each.target_key for each in entries.values()]), strict=True))
