"""`batch-assets init`."""

import shlex
from importlib.resources import files
from pathlib import Path

import click

# Each has a template of that name, with no leading dot and with a suffix that keeps our own tools off it.
FILES = ("README.md", "pipelines.py", "seed.py", "test_pipelines.py", ".gitignore")

NEXT = """Wrote {names}. Now:
  cd {folder}
  python seed.py
  batch-assets run customers -f pipelines.py"""


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def init(folder: Path) -> None:
    """Write a small project that runs at once. It overwrites nothing."""
    templates = files("batch_assets.cli") / "templates"
    try:
        if taken := [name for name in FILES if (folder / name).exists() or (folder / name).is_symlink()]:
            raise click.UsageError(
                f"{folder} already has {', '.join(taken)}, so nothing is written. Name a new folder."
            )
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            (folder / name).write_bytes((templates / f"{name.lstrip('.')}.template").read_bytes())
    except OSError as error:
        raise click.UsageError(f"{error.filename} cannot be written: {error.strerror}. Name another folder.") from None
    click.echo(NEXT.format(names=", ".join(FILES), folder=shlex.quote(str(folder))))
