"""How many rows the next chunk should have."""

from math import inf

from batch_assets.model.pipeline import Pipeline
from batch_assets.ports.target import Pace

GROWTH = 4
CHUNKS_BEFORE_RISE = 50
TELLING_DIFFERENCE = 0.25
"""Two chunks whose sizes differ by this share show how much of their time does not depend on size."""


class Pacer:
    """Aims at `chunk_seconds`. Where a chunk's fixed cost takes most of that, its rows get as long as that cost."""

    def __init__(self, pipeline: Pipeline, suitable: int, pace: Pace) -> None:
        self._most = pace.times * (pipeline.chunk_size or min(suitable, pace.rows or suitable))
        self._fewest = min(self._most, pace.first or 1)
        self.seconds = min(pipeline.chunk_seconds, pace.seconds)
        self._fixed = 0.0
        self._earlier: tuple[int, float] | None = None
        self.size = min(self._most, pace.first or pace.start or self._most)

    def observe(self, rows: int, seconds: float) -> None:
        """Take note of a chunk that has committed."""
        if not rows:
            return
        rows_then, seconds_then = self._earlier = self._earlier or (rows, seconds)
        if abs(rows - rows_then) >= TELLING_DIFFERENCE * max(rows, rows_then):
            per_row = max(0, (seconds - seconds_then) / (rows - rows_then))
            self._fixed, self._earlier = max(0, seconds - per_row * rows), (rows, seconds)
        fixed = min(self._fixed, seconds)
        fitting = int(rows * max(self.seconds - fixed, fixed) / max(seconds - fixed, 1e-6))
        if seconds <= self.seconds:  # it may have been short for another reason, such as wide rows
            fitting = max(fitting, self.size)
        self.size = max(self._fewest, min(fitting, GROWTH * self.size, self._most))


class Ceiling:
    """Keeps a worker's chunks below a size at which the server ended a statement for taking too long."""

    def __init__(self) -> None:
        self.rows = inf
        self._tried: int | None = None
        self._committed = 0

    def limit(self, size: int) -> int:
        self._tried = int(min(size, self.rows))
        return self._tried

    def lower(self) -> bool:
        """After a time-out. False if a smaller chunk cannot help."""
        tried, self._tried, self._committed = self._tried, None, 0
        if tried is None or tried == 1:
            return False
        self.rows = max(1, tried // GROWTH)
        return True

    def observe(self) -> None:
        """Take note of a chunk that has committed. The server may have been slow only for a while."""
        self._committed += 1
        if self._committed % CHUNKS_BEFORE_RISE == 0:
            self.rows *= 2
