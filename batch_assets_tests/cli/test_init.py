import re

import pytest
from click.testing import CliRunner

from batch_assets.cli import main
from batch_assets_tests.support.dagster import shell
from batch_assets_tests.support.db import Db


def init(folder):
    return CliRunner().invoke(main, ["init", str(folder)])


@pytest.mark.services
def test_the_lines_of_its_readme_work(tmp_path):
    project = tmp_path / "new" / "my load"
    assert f"cd '{project}'" in init(project).stdout
    [lines] = re.findall(r"^```sh\n(.*?)^```", (project / "README.md").read_text(), re.DOTALL | re.MULTILINE)

    done = shell(project, "bash", "-ec", lines)

    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed" in done.stdout
    db = Db(f"sqlite:///{project}/.batch_assets/batch_assets.db")
    assert db.rows("select count(*), min(name) from customers") == [(9700, "Customer 10")]
    assert "is there already" in shell(project, "python", "seed.py").stderr


@pytest.mark.parametrize("name", ["pipelines.py", ".gitignore"])
def test_it_overwrites_nothing(tmp_path, name):
    (tmp_path / name).write_text("mine")

    result = init(tmp_path)

    assert result.exit_code == 2
    assert f"already has {name}" in result.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


@pytest.mark.parametrize(("path", "words"), [("file", "is a file"), ("file/below", "cannot be written")])
def test_a_file_is_no_folder(tmp_path, path, words):
    (tmp_path / "file").touch()
    result = init(tmp_path / path)
    assert result.exit_code == 2
    assert words in result.stderr
