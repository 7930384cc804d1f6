"""Lets Ctrl-C and SIGTERM wait for the next chunk boundary."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred_signals() -> Iterator[Callable[[], int]]:
    """Gives a function that says how many came. Outside the main thread none can be caught."""
    received: list[int] = []
    caught = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, lambda number, frame: received.append(number)) for number in caught}
    try:
        yield received.__len__
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
