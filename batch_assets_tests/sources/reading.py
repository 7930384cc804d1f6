"""Drives a file source through the Source protocol, with all that is stored passed through JSON."""

import json
from dataclasses import dataclass, field

from batch_assets.model.context import BatchContext
from batch_assets.ports.plan import PlanRequest
from batch_assets.sources.files import Files, FileSource


def stored(data):
    return json.loads(json.dumps(data))


@dataclass
class Read:
    rows: list = field(default_factory=list)
    keys: list = field(default_factory=list)
    rejects: dict = field(default_factory=dict)
    """By key: the row, and its messages."""


class Planned:
    def __init__(self, glob, *, target=(), size=None, load="default", **options):
        self.source = FileSource(Files(glob, **options))
        request = PlanRequest(load, None, lambda rows, floor=1: size or floor, target_columns=target)
        self.plan = self.source.plan(request)
        self.layout = stored(self.plan.layout)
        self.specs = [stored(batch.spec) for batch in self.plan.batches]

    def open(self, batch=0):
        return self.source.open(self.layout, self.specs[batch], BatchContext("files", "default", batch + 1))

    def first_chunk(self, limit=1000):
        with self.open() as reader:
            return reader.read(None, limit)

    def read(self, limit=1000, *, take=None, reopen=False):
        """Every batch. `take` uses only so many rows of each chunk, and `reopen` resumes after each."""
        read = Read()
        for batch, planned in enumerate(self.plan.batches):
            before = len(read.keys)
            for chunk, count in self._chunks(batch, limit, take or limit, reopen):
                for position in range(count):
                    read.keys.append(chunk.key(position))
                    if position in chunk.faults:
                        read.rejects[chunk.key(position)] = (chunk.row(position), chunk.faults[position])
                    else:
                        read.rows.append(chunk.row(position))
            assert len(read.keys) - before == planned.rows
        assert len(set(read.keys)) == self.plan.source_rows
        return read

    def _chunks(self, batch, limit, take, reopen):
        checkpoint = None
        while True:
            with self.open(batch) as reader:
                while True:
                    if (chunk := reader.read(checkpoint, limit)) is None:
                        return
                    assert len(chunk) <= limit
                    count = min(take, len(chunk))
                    yield chunk, count
                    checkpoint = stored(chunk.checkpoint(count))
                    if reopen:
                        break
