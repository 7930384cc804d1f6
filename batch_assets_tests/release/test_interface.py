"""A program that was written against the last release keeps working."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from batch_assets_tests.release.conftest import ROOT, run_script

pytestmark = pytest.mark.services


def test_the_interface_has_only_grown(release, tmp_path_factory):
    def interface(code, folder):
        run_script(code, folder, "list_interface.py")
        return json.loads((folder / "interface.json").read_text())

    with ThreadPoolExecutor() as pool:
        old, new = pool.map(interface, [release, ROOT], [tmp_path_factory.mktemp(name) for name in ("old", "new")])
    assert old["Pipeline(chunk_seconds)"] == "10"
    assert {"run --again", "status q JSON.calls_in_doubt[].key", "job p_loop ops.begin_iteration.config.load"} <= set(
        old
    )
    assert {path: (was, new.get(path, "gone")) for path, was in old.items() if new.get(path, "gone") != was} == {}

    def owner(path):
        return path[: max(map(path.rfind, "(. "))]

    known = set(map(owner, old))
    assert [path for path, now in new.items() if now == "required" and path not in old and owner(path) in known] == []
