"""Edge values of every type go into every type, on every path. Each means the same there, or its row is rejected."""

import random
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from batch_assets_tests.conftest import unavailable
from batch_assets_tests.matrix.judge import Judge
from batch_assets_tests.matrix.loader import Loader
from batch_assets_tests.matrix.places import Folder, Place
from batch_assets_tests.matrix.trial import PACKED_TYPES, Trial
from batch_assets_tests.matrix.whole_loads import faults_of_load
from batch_assets_tests.support.db import Db

ZONE = "Europe/Berlin"
UNUSUAL_POSTGRESQL = {
    "timezone": ZONE,
    "lc_monetary": "de_DE.UTF-8",
    "standard_conforming_strings": "off",
    "datestyle": "SQL, DMY",
    "intervalstyle": "sql_standard",
    "bytea_output": "escape",
    "extra_float_digits": "-3",
    "array_nulls": "off",
    "xmloption": "document",
}
UNUSUAL_MARIADB = "NO_BACKSLASH_ESCAPES,ANSI_QUOTES,EMPTY_STRING_IS_NULL,PAD_CHAR_TO_FULL_LENGTH,TIME_ROUND_FRACTIONAL"
SAMPLED_TYPES = 12
SEED = 11


@pytest.fixture(params=["usual", "unusual"])
def types(request, sqlite, postgres_server, mariadb, tmp_path):
    """All types of all databases, and Parquet's."""
    is_unusual = request.param == "unusual"
    with ExitStack() as stack:
        narrow = "template template0 encoding 'LATIN9' locale 'C'"
        postgres, court = Db(postgres_server.new_database(narrow * is_unusual)), postgres_server.new_database()
        for url in (postgres.url, court):
            stack.callback(postgres_server.drop_database, url)
        if is_unusual:
            if not postgres_server.add_locale("de_DE"):
                unavailable("de_DE cannot be made (Debian: apt-get install locales)")
            postgres.set(**UNUSUAL_POSTGRESQL)
            stack.callback(mariadb.execute, "set global sql_mode = default, global time_zone = default")
            mariadb.execute(f"set global sql_mode = '{UNUSUAL_MARIADB}', global time_zone = '+05:45'")
        judge = Judge(stack.enter_context(Db(court).connect()))
        places = [Place(sqlite, judge), Place(postgres, judge, ZONE if is_unusual else "UTC"), Place(mariadb, judge)]
        places = [stack.enter_context(closing(place)) for place in places]
        yield [typed for place in (*places, Folder(tmp_path)) for typed in place.types()]


def test_a_sample_of_pairs(types):
    assert faults(random.Random(SEED).sample(types, SAMPLED_TYPES)) == []


@pytest.mark.services
@pytest.mark.timeout(1200)
def test_all_pairs(types):
    assert faults(types) == []


def faults(types):
    """The first few. All are printed."""
    found = []
    for fault in _faults(types):
        print(fault)
        found.append(fault)
    return found[:20]


def _faults(types):
    for typed in types:
        typed.place.fill(typed)
    types = [typed for typed in types if typed.edges]
    by_place = {typed.place: [each for each in types if each.place is typed.place] for typed in types}
    packs = [
        place.pack(own[start : start + PACKED_TYPES])
        for place, own in by_place.items()
        for start in range(0, len(own), PACKED_TYPES)
    ]
    counts, chance = Counter(), random.Random(SEED)
    turn = 0
    for place, own in by_place.items():
        if isinstance(place, Place):
            with Loader(place.db.url) as loader:
                trials = [Trial(typed, loader, counts) for typed in own]
                for trial in trials:
                    yield from trial.faults(packs, types)
            for pack in (taken := packs[turn::3]):  # the three databases share the packs
                yield from faults_of_load(pack, trials, chance)
            counts.update(pairs=len(own) * len(types), whole_loads=len(taken))
            turn += 1
    print(dict(counts))
