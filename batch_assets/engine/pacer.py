"""How many rows the next chunk should have."""

from batch_assets.model.pipeline import Pipeline
from batch_assets.ports.target import Pace

GROWTH = 4
TELLING_DIFFERENCE = 0.25
"""Two chunks whose sizes differ by this share show how much of their time does not depend on size."""


class Pacer:
    """Aims at `chunk_seconds`. Where a chunk's fixed cost takes most of that, its rows get as long as that cost."""

    def __init__(self, pipeline: Pipeline, suitable: int, pace: Pace) -> None:
        self._most = pipeline.chunk_size or min(suitable, pace.rows or suitable)
        self._fewest = min(self._most, pace.first or 1)
        self._seconds = min(pipeline.chunk_seconds, pace.seconds)
        self._fixed = 0.0
        self._earlier: tuple[int, float] | None = None
        self.size = self._fewest if pace.first else self._most

    def observe(self, rows: int, seconds: float) -> None:
        """Take note of a chunk that has committed."""
        if not rows:
            return
        rows_then, seconds_then = self._earlier = self._earlier or (rows, seconds)
        if abs(rows - rows_then) >= TELLING_DIFFERENCE * max(rows, rows_then):
            per_row = max(0, (seconds - seconds_then) / (rows - rows_then))
            self._fixed, self._earlier = max(0, seconds - per_row * rows), (rows, seconds)
        fixed = min(self._fixed, seconds)
        fitting = int(rows * max(self._seconds - fixed, fixed) / max(seconds - fixed, 1e-6))
        if seconds <= self._seconds:  # it may have been short for another reason, such as wide rows
            fitting = max(fitting, self.size)
        self.size = max(self._fewest, min(fitting, GROWTH * self.size, self._most))
