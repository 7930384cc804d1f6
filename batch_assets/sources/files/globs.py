"""Which files a glob means."""

import glob
import re
from pathlib import Path

from batch_assets.errors import ConfigurationError

_WILDCARD = re.compile(r"[*?\[]")
_EXCEL_LOCK = "~$"


def find_files(pattern: str, load: str) -> dict[str, Path]:
    """The absolute paths, in order, each under its name relative to the folder where the glob's wildcards start."""
    template = Path(pattern).expanduser()
    literal = Path(str(template).replace("{load}", load)).absolute()
    if literal.is_file():
        return {literal.name: literal}
    if literal.is_dir():
        raise ConfigurationError(f"{literal} is a folder. Give ba.Files a glob, such as '{template / '*.csv'}'.")

    fixed = next((at for at, part in enumerate(template.parts) if _WILDCARD.search(part)), len(template.parts) - 1)
    root = Path(str(Path(*template.parts[:fixed])).replace("{load}", load)).absolute()
    rest = str(Path(*template.parts[fixed:])).replace("{load}", glob.escape(load))
    # Unlike Path.glob, this passes over hidden files, such as the ._ twins that macOS leaves.
    matches = {root / name for name in glob.glob(rest, root_dir=root, recursive=True)}  # noqa: PTH207
    paths = sorted(path for path in matches if not path.is_dir() and not path.name.startswith(_EXCEL_LOCK))
    if not paths:
        cause = "Check the glob" if root.is_dir() else f"The folder {root} does not exist. Check the glob"
        raise ConfigurationError(f"No file matches {literal}. {cause} and the working directory.")

    seen: dict[Path, Path] = {}
    for path in paths:
        if (twin := seen.setdefault(path.resolve(), path)) != path:
            raise ConfigurationError(f"{twin} and {path} are one file, which would be loaded twice. Narrow the glob.")
    return {path.relative_to(root).as_posix(): path for path in paths}
