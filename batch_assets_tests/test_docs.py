"""Each page's Python examples run, in order, in an empty folder. The tutorials have tests of their own."""

import re
import sys
from pathlib import Path

import pytest

import batch_assets as ba
from batch_assets_tests.support.dagster import shell

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIALS = {"tutorial", "cut-over"}


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p.stem not in TUTORIALS], ids=lambda p: p.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "example.py").write_text("\n".join(examples(page)))
    done = shell(tmp_path, sys.executable, "example.py")
    assert done.returncode == 0, done.stderr


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs/reference.md").read_text()
    assert [name for name in ba.__all__ if not re.search(rf"\bba\.{name}\b", reference) or not hasattr(ba, name)] == []
