"""Files behind the `Source` protocol."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from batch_assets.databases import Databases
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Row
from batch_assets.model.plans import Plan, PlanRequest
from batch_assets.ports.parts import ChunkReader, Source
from batch_assets.sources.files.declared import Files
from batch_assets.sources.files.fingerprints import Watch
from batch_assets.sources.files.formats import PlannedFile
from batch_assets.sources.files.names import LooseRow
from batch_assets.sources.files.reader import FileReader
from batch_assets.sources.files.survey import plan_files
from batch_assets.sources.registry import bind_source
from batch_assets.values.columns import Column
from batch_assets.values.spelling import Spelling


class FileSource:
    """The plan fixes how the files divide into records and columns.

    `decimal`, `date_format` and `null` are taken from the code as it is now, so that a replay can correct them.
    """

    def __init__(self, files: Files) -> None:
        self._files = files

    def plan(self, request: PlanRequest) -> Plan:
        return plan_files(self._files, request)

    def verify(self, layout: Mapping[str, Any], specs: Sequence[Mapping[str, Any]]) -> None:
        for path, fingerprint in {spec["path"]: spec["fingerprint"] for spec in specs}.items():
            Watch(Path(path), fingerprint).check()

    @contextmanager
    def open(self, layout: Mapping[str, Any], spec: Mapping[str, Any], batch: BatchContext) -> Iterator[ChunkReader]:
        columns = spec.get("columns", layout["columns"])
        nulls, decimal = frozenset(self._files.nulls), self._files.decimal or "."
        file = PlannedFile(Path(spec["path"]), spec["name"], columns, spec["dialect"], nulls, decimal)
        watch = Watch(file.path, spec["fingerprint"])
        watch.check()
        with closing(FileReader(file, watch, spec["start"], spec["end"])) as reader:
            yield reader

    def spelling(self, layout: Mapping[str, Any]) -> Spelling:
        files = self._files
        return Spelling(True, files.decimal, files.date_format, layout["comma_suspected"] and not files.decimal)

    def columns(self, layout: Mapping[str, Any]) -> Sequence[Column]:
        return ()

    def reread(self, layout: Mapping[str, Any], rows: Sequence[Row]) -> Sequence[Row | None]:
        nulls = self._files.nulls
        return [LooseRow({name: None if value in nulls else value for name, value in row.items()}) for row in rows]


@bind_source.register
def _bind(declared: Files, databases: Databases) -> Source:
    return FileSource(declared)
