"""What the layers in pyproject.toml cannot say about the source's structure."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

ROOT = Path(__file__).parents[1] / "batch_assets"


def sources(*but):
    for path in sorted(ROOT.rglob("*.py")):
        if not (name := path.relative_to(ROOT).as_posix()).startswith(but):
            yield name, path.read_text()


def test_there_is_no_import_circle():
    """Imports inside functions and for type checking count too."""
    graph = grimp.build_graph("batch_assets", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_no_code_asks_which_kind_a_source_target_or_database_is():
    kind = re.compile(
        r"\b(Table|Files|Http|Call|Sql|Frame|\w+(Source|Target|Chunk|Output)|SQLite|MariaDB|PostgreSQL)\b"
    )
    asked = [
        f"{name}:{node.lineno}"
        for name, text in sources()
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func) == "isinstance"
        and kind.search(ast.unparse(node.args[1]))
    ]
    assert [place for place in asked if not place.startswith("engine/rework.py")] == []  # about its own chunk


@pytest.mark.parametrize(
    ("pattern", "owners"),
    [
        (r"layout(\[|\.get\()|\*\*(\w+\.)?layout", ("sources/",)),
        (
            r"get_backend_name|dialect\.name|sqlalchemy\.dialects import|with_variant|\b(psycopg|pymysql|sqlite3)\b",
            ("databases/", "ledger/migrations/"),
        ),
    ],
)
def test_what_is_particular_stays_with_its_owner(pattern, owners):
    assert [name for name, text in sources(*owners) if re.search(pattern, text)] == []
    assert any(re.search(pattern, text) for name, text in sources() if name.startswith(owners))
