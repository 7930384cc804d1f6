import openpyxl
import pytest

import batch_assets as ba
from batch_assets_tests.reports.helpers import command, load, values
from batch_assets_tests.support.tables import numbers, pipeline


@pytest.fixture
def both(sqlite):
    numbers(sqlite, 4)
    sqlite.execute("create table other (id integer check (id > 1), name text)")
    return [pipeline("summary"), pipeline("Summary_of_a_very_long_name_indeed", target=ba.Table("other"))]


def test_the_verdict_is_the_worst_of_its_loads(sqlite, both, tmp_path):
    def signed(*options):
        result = command(sqlite, "report", *options, pipelines=both)
        return result.data["verdict"], result.exit_code

    first, second = both
    for key in ("m1", "m2"):
        sqlite.execute("delete from dst")
        load(first, sqlite, load=key)
    load(second, sqlite, load="m0")
    assert ba.verify(first, sqlite.url, load="m2").verified
    missing = command(sqlite, "report", "--all", "--load", "m2", pipelines=both)
    assert (missing.data["verdict"], missing.data["status"], missing.exit_code) == ("INCOMPLETE", "PENDING", 1)
    assert f"{second.name}: It has no load m2." in missing.stderr

    sqlite.execute("delete from other")
    load(second, sqlite, load="m2")
    assert (signed("--all"), signed("--all", "--strict")) == (("BALANCED", 0), ("BALANCED", 1))
    assert ba.verify(second, sqlite.url, load="m2").verified
    out = tmp_path / "s.xlsx"
    assert signed(first.name, second.name, "--strict", "--out", out) == ("VERIFIED", 0)

    front = [[each for each in row if each is not None] for row in values(out, "Sign-off")]
    assert ["Result", "VERIFIED"] in [row[:2] for row in front]
    assert [second.name, "VERIFIED", "COMPLETED", 4, 0, 0, 3, 0, 1, 0] in [row[:10] for row in front]
    assert ["Total", 8, 0, 0, 7, 0, 1, 0] in front
    assert ["Name", "Date", "Signature"] in front
    assert openpyxl.load_workbook(out).sheetnames == ["Sign-off", "Reasons", "summary (2)", "Summary_of_a_very_long"]

    sqlite.execute("delete from other where id = 2")
    assert signed("--all") == ("FAILED", 1)


def test_it_says_what_it_does_not_cover(sqlite, both):
    for each in both:
        load(each, sqlite)
    result = command(sqlite, "report", "--all", pipelines=both[:1])
    assert result.data["left_out"] == [both[1].name]
    assert f"not covered: {both[1].name}" in result.stderr
    for wrong in [[], ["summary", "--all"], ["--all", "--load", "typo"], ["summary", "typo"]]:
        assert command(sqlite, "report", *wrong, pipelines=both).exit_code == 2
