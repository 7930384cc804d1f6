"""Files behind the `Source` protocol."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from batch_assets.databases import Databases
from batch_assets.errors import ConfigurationError
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Row
from batch_assets.ports.chunks import Chunk
from batch_assets.ports.identity import Identity
from batch_assets.ports.plan import Layout, Plan, PlanRequest
from batch_assets.ports.source import ChunkReader, Source, SourceDescription
from batch_assets.sources.files.declared import Files
from batch_assets.sources.files.file_chunk import KeptRecords
from batch_assets.sources.files.fingerprints import Watch
from batch_assets.sources.files.formats import PlannedFile, is_text
from batch_assets.sources.files.frame_types import typed_columns
from batch_assets.sources.files.globs import find_files
from batch_assets.sources.files.names import LooseRow
from batch_assets.sources.files.reader import FileReader
from batch_assets.sources.files.survey import plan_files
from batch_assets.sources.registry import bind_source
from batch_assets.values.spelling import Spelling


class FileSource(Source):
    """The plan fixes how the files divide into records and columns.

    `decimal`, `date_format` and `null` are taken from the code as it is now, so that a replay can correct them.
    """

    def __init__(self, files: Files) -> None:
        self._files = files

    def plan(self, request: PlanRequest) -> Plan:
        return plan_files(self._files, request)

    def describe(self, layout: Layout) -> SourceDescription:
        """Each file is pinned by its contents."""
        files = self._files
        return SourceDescription(
            Identity("files"),
            layout["columns"],
            typed_columns(layout.get("types", {})),
            spelling=Spelling(True, files.decimal, files.date_format, layout["comma_suspected"] and not files.decimal),
            nulls=files.nulls,
            is_text=lambda key: is_text(key.rpartition(":")[0]),
        )

    def locate(self, layout: Layout, load: str, *, moved: bool) -> Layout:
        if moved:
            with suppress(ConfigurationError):  # it may be the target that has moved
                name, path = next(iter(find_files(str(self._files), load).items()))
                return {**layout, "folder": str(path.parents[name.count("/")])}
        return layout

    def check(self, layout: Layout, specs: Sequence[Mapping[str, Any]]) -> None:
        for path, fingerprint in {_path(layout, spec): spec["fingerprint"] for spec in specs}.items():
            Watch(path, fingerprint).check()

    @contextmanager
    def open(self, layout: Layout, spec: Mapping[str, Any], batch: BatchContext) -> Iterator[ChunkReader]:
        columns = spec.get("columns", layout["columns"])
        reading = frozenset(self._files.nulls), self._files.decimal or ".", layout.get("types", {})
        file = PlannedFile(_path(layout, spec), spec["name"], columns, spec["dialect"], *reading)
        watch = Watch(file.path, spec["fingerprint"])
        watch.check()
        with closing(FileReader(file, watch, spec["start"], spec["end"])) as reader:
            yield reader

    def chunk_of(self, layout: Layout, keys: Sequence[str], rows: Sequence[Row]) -> Chunk:
        nulls = self._files.nulls
        rows = [LooseRow({name: None if value in nulls else value for name, value in row.items()}) for row in rows]
        return KeptRecords(keys, rows, layout["columns"], layout.get("types", {}), self._files.decimal or ".")


def _path(layout: Layout, spec: Mapping[str, Any]) -> Path:
    return Path(layout["folder"], spec["name"]) if "folder" in layout else Path(spec["path"])


@bind_source.register
def _bind(declared: Files, databases: Databases) -> Source:
    return FileSource(declared)
