"""Starts the fork server before this process imports Dagster, so that the two imports run side by side."""

import multiprocessing
import multiprocessing.forkserver
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from batch_assets.cli.options import Options
from batch_assets.model.home import BROKER_VARIABLE, DB_VARIABLE

WARM_UP = "batch_assets.cli.runner.warm_up"


@contextmanager
def fork_server(options: Options) -> Iterator[psutil.Process]:
    os.environ[DB_VARIABLE] = options.url  # not through Dagster's run config, which is stored and shown
    os.environ.pop(BROKER_VARIABLE, None)  # Celery workers would have neither this --db nor this file
    multiprocessing.set_forkserver_preload([WARM_UP])
    # It inherits this, and so outlives a signal to the whole group. Were it to die, its steps would seem dead.
    handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    server = max(psutil.Process().children(), key=lambda child: "forkserver" in " ".join(child.cmdline()))
    try:
        yield server
    finally:
        end_steps(server)
        with suppress(psutil.NoSuchProcess):
            server.kill()


def end_steps(server: psutil.Process) -> None:
    with suppress(psutil.NoSuchProcess):
        for step in server.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                step.kill()
