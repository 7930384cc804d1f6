"""Some of the pairs once more, through `ba.run` and `ba.verify`."""

import json
from types import SimpleNamespace

import batch_assets as ba
from batch_assets_tests.matrix.trial import REJECTED, fault, frame_may_reject
from batch_assets_tests.support.paths import BETWEEN_DATABASES, UNCHANGED
from batch_assets_tests.support.tables import archived


def faults_of_load(pack, trials, chance):
    """Each of the pack's columns goes into a type that takes some of its values. `trials` are of one database."""
    place, arrivals = trials[0].place, {trial: trial.arrivals() for trial in trials}
    able = [[trial for trial in trials if origin in arrivals[trial]] for origin in pack.types]
    chosen = [chance.choice(each or trials) for each in able]
    paths = [path for path in (UNCHANGED if pack.place is place else BETWEEN_DATABASES) if all(able) or path != "copy"]
    table = place.table([trial.typed for trial in chosen], key=chance.choice(["primary key", ""]))
    path = chance.choice(paths)
    declared = ba.Pipeline(
        table.name, source=pack.place.source(pack), target=ba.Table(table.name), process=UNCHANGED[path]
    )
    ba.run(declared, place.db.url)
    stored, rejects = place.read(table), {}
    for key, name, text, data in archived(place.db, "SOURCE_KEY, FIELD, MESSAGE, ROW_DATA", table.name.upper()):
        rejects[int(key) if key.isdigit() else json.loads(data)["id"]] = SimpleNamespace(field=name, text=text)
    for id, index, origin in pack.cells():
        typed, edge = chosen[index].typed, origin.edges.get(id)
        if path == "frame" and id in rejects and frame_may_reject(origin, id, is_alone=False):
            continue
        if why := fault(origin, id, index, typed, stored.get(id), rejects.get(id)):
            yield f"{origin} -> {typed}, whole {path}: {edge!r} {why}"
        elif (id in stored) not in [fate != REJECTED for fate in chosen[index].fates[origin, id].values()]:
            yield f"{origin} -> {typed}, whole {path}: {edge!r} fared otherwise than in its chunk alone"
    if not (result := ba.verify(declared, place.db.url)).verified:
        yield f"{pack.types} -> {table.types}, whole {path}: not verified: {result.reason or result.examples}"
