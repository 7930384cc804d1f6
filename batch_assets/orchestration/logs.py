"""Where a step's lines go."""

import logging

CONSOLE = "batch_assets.steps"
"""`batch-assets run` shows this logger's lines, and nothing else does."""

_console = logging.getLogger(CONSOLE)
_console.propagate = False
_console.addHandler(logging.NullHandler())


class StepLog:
    """Writes to Dagster's event log, and passes warnings on to whoever watches the command line."""

    def __init__(self, events: logging.Logger) -> None:
        self.events = events

    def info(self, text: str, /) -> None:
        self.events.info(text)

    def warning(self, text: str, /) -> None:
        self.events.warning(text)
        _console.warning(text)
