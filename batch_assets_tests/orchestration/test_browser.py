"""Dagster's UI over the examples, as an operator uses it. BATCH_ASSETS_SCREENSHOTS names a folder for pictures."""

import os
import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from batch_assets_tests.conftest import unavailable
from batch_assets_tests.support.dagster import dev_server, eventually
from batch_assets_tests.support.db import Db

pytestmark = [pytest.mark.services, pytest.mark.timeout(600)]
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("browser")


@pytest.fixture(scope="module")
def dev(folder):
    with dev_server(folder) as dev:
        yield dev


@pytest.fixture(scope="module")
def page(dev):
    if (chromium := shutil.which("chromium")) is None:
        unavailable("Chromium is not installed (Debian: apt-get install chromium)")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = browser.new_page(viewport={"width": 1400, "height": 850})
        page.set_default_timeout(90_000)
        page.route(re.compile(r"^https?://(?!127\.0\.0\.1)"), lambda route: route.abort())
        page.add_init_script("localStorage.setItem('communityNux', '1')")
        yield page
        picture(page, "last")
        browser.close()


def picture(page, name):
    if folder := os.environ.get("BATCH_ASSETS_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png")


def launch(page, dev, job, key):
    """From the Launchpad, for a load that does not exist yet."""
    page.goto(f"{dev.url}/locations/batch_assets.definitions/jobs/{job}/playground")
    page.locator(".CodeMirror-line", has_text="load:").get_by_text("''").click()
    page.keyboard.press("End")
    page.keyboard.press("ArrowLeft")
    page.keyboard.type(key)
    expect(page.get_by_text(f"'{key}'")).to_be_visible()
    picture(page, f"launchpad-{job}")
    page.get_by_role("button", name="Launch Run").click()
    page.get_by_role("button", name="Confirm").click()  # that no partition is chosen
    page.wait_for_url("**/runs/*")


def choose_partition(page, key):
    """The Launchpad replaces its picker when the partitions arrive, which closes a list that was opened before."""
    option = page.get_by_text(key, exact=True)

    def is_offered():
        page.get_by_placeholder("Partition").click()
        page.wait_for_timeout(1000)
        return option.is_visible()

    eventually(is_offered, seconds=90)
    option.click()


def test_one_launch_takes_a_new_load_to_its_end(page, dev):
    launch(page, dev, "addresses_loop", "mock-1")
    for number in (1, 2):
        expect(page.get_by_text(f"process_batches[BATCHID_{number}]").first).to_be_visible()
    eventually(lambda: list(dev.runs("addresses_loop").values()) == ["SUCCESS"] * 4)
    picture(page, "run")

    page.goto(f"{dev.url}/assets/addresses?view=events")
    for words in ("mock-1", "reject_reasons", "the postcode is missing"):
        expect(page.get_by_text(words).first).to_be_attached()
    expect(page.get_by_text(re.compile("96,?104")).first).to_be_visible()
    picture(page, "asset")

    page.goto(f"{dev.url}/assets/addresses?view=checks")
    expect(page.get_by_text("rejects_within_limit").first).to_be_visible()
    expect(page.get_by_text("Load mock-1 of addresses: BALANCED").first).to_be_visible()
    picture(page, "checks")

    page.goto(f"{dev.url}/locations/batch_assets.definitions/jobs/addresses_load_verify/playground")
    choose_partition(page, "mock-1")
    expect(page.get_by_text("partition: mock-1").first).to_be_visible()
    page.get_by_role("button", name="Launch Run").click()
    eventually(lambda: list(dev.runs("addresses_load_verify").values()) == ["SUCCESS"])
    page.goto(f"{dev.url}/assets/addresses?view=checks&checkDetail=verified")
    expect(page.get_by_text("Load mock-1 of addresses: VERIFIED").first).to_be_visible()
    picture(page, "verified")


def test_an_aborted_load_is_red_with_its_reason(page, dev):
    launch(page, dev, "postcodes_loop", "strict-1")
    eventually(lambda: list(dev.runs("postcodes_loop").values()) == ["FAILURE"])
    expect(page.get_by_text(re.compile("The analyzer aborted the load.*which is too many")).first).to_be_visible()
    picture(page, "aborted")


def test_a_backfill_loads_each_day(dev, folder):
    days = ["2025-03-01", "2025-03-02", "2025-03-03"]
    dev.ask(
        "mutation($b: LaunchBackfillParams!) {launchPartitionBackfill(backfillParams: $b) {__typename}}",
        b={"assetSelection": [{"path": ["daily_payments"]}], "partitionNames": days},
    )
    eventually(lambda: list(dev.runs("__ASSET_JOB").values()) == ["SUCCESS"] * 3)
    examples = Db(f"sqlite:///{folder}/.batch_assets/batch_assets.db")
    booked = examples.rows("select distinct day, journal from example_payments order by day")
    assert booked == [(day, f"DAY-{day}") for day in days]
