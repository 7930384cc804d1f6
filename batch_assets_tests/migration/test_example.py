"""The example of a cut-over: rehearsed by command, and continued from Dagster's Launchpad."""

import json

import pytest

from batch_assets_tests.support.dagster import run_json, shell

pytestmark = pytest.mark.services

CONTENTS = """select s.reference, c.company, i.line, i.product, i.quantity from example_{0}sales s
join example_{0}clients c on c.id = s.client_id join example_{0}sale_items i on i.sale_id = s.id"""
FAULTLESS = " where c.country <> 'L' and s.id not in (select sale_id from example_raw_sale_items where product is null)"


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_rehearsal_and_a_delta(db, tmp_path):
    def do(*arguments):
        code, data, log = run_json(tmp_path, *arguments, BATCH_ASSETS_DB=db.url)
        assert code == 0, log
        return data

    def differences():
        old, new = set(db.rows(CONTENTS.format("raw_") + FAULTLESS)), set(db.rows(CONTENTS.format("")))
        assert len(old) > 14_000
        return [len({row[0] for row in each}) for each in (old - new, new - old)]

    do("run", "clients", "sales", "--load", "mock-1", "--single-run")
    assert do("replay", "clients")["rows"]["rejected"] == 5  # of mock-1, so it is no new load that empties the target
    assert differences() == [0, 0]

    for name in ("clients", "sales"):
        config = {"ops": {f"{name}_batches": {"ops": {"begin_iteration": {"config": {"since": "mock-1"}}}}}}
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        job = ["dagster", "job", "execute", "-m", "batch_assets.definitions", "-j", name, "-c", "config.yaml"]
        done = shell(tmp_path, *job, "--tags", '{"dagster/partition": "delta-1"}', BATCH_ASSETS_DB=db.url)
        assert done.returncode == 0, done.stderr
    delta = do("status", "sales", "--load", "delta-1")
    assert delta["updated"] > 30
    assert differences() == [0, delta["gone"]] == [0, 5]
