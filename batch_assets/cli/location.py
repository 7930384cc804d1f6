"""Finds the pipelines in a user's file or module."""

import difflib
import importlib
import importlib.util
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

from batch_assets.errors import BatchAssetsError, ConfigurationError, UserCodeError
from batch_assets.model.pipeline import Pipeline, in_order

EXAMPLES = "batch_assets.examples"


@dataclass(frozen=True)
class Location:
    """Where pipelines are declared: in the file if there is one, or else in the module."""

    file: str | None = None
    module: str = EXAMPLES

    def __str__(self) -> str:
        return self.file or self.module

    @property
    def is_examples(self) -> bool:
        return self.file is None and self.module.startswith(EXAMPLES)

    def imported(self) -> ModuleType:
        return _import(self)

    def pipelines(self) -> list[Pipeline]:
        """Those at the module's level, also inside a list, tuple or dict; each behind those that it comes after."""
        found = []
        for value in vars(self.imported()).values():
            inner = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
            found += [each for each in inner if isinstance(each, Pipeline)]
        return in_order(found)

    def pipeline(self, name: str) -> Pipeline:
        named = {pipeline.name: pipeline for pipeline in self.pipelines()}
        if name in named:
            return named[name]
        close = difflib.get_close_matches(name, named, 1)
        known = f"It has: {', '.join(named)}." if named else "It declares no ba.Pipeline at its top level."
        hint = f" Did you mean {close[0]}?" if close else " Name your own file with -f." * self.is_examples
        raise ConfigurationError(f"There is no pipeline {name} in {self}. {known}{hint}")


@cache
def _import(location: Location) -> ModuleType:
    try:
        return _import_file(Path(location.file)) if location.file else _import_module(location.module)
    except BatchAssetsError:
        raise
    except Exception as error:
        if (
            isinstance(error, ModuleNotFoundError)
            and not location.file
            and f"{location.module}.".startswith(f"{error.name}.")
        ):
            raise ConfigurationError(f"There is no module {location.module}. For a file, use -f.") from None
        raise UnloadableCode(f"{location} could not be imported: {type(error).__name__}: {error}") from error


class UnloadableCode(UserCodeError, ConfigurationError):
    pass


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(name)


def _import_file(path: Path) -> ModuleType:
    # Under its own name, so that its siblings can import it, unless that name is another module's.
    taken = path.stem in sys.modules or path.stem in sys.stdlib_module_names
    spec = importlib.util.spec_from_file_location(f"_{path.stem}" if taken else path.stem, path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise ConfigurationError(f"There is no Python file {path}.")
    sys.path.append(str(path.parent))
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
