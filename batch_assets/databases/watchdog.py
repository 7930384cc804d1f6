"""Notices that a connection's network is dead, and tells that from a statement that takes long.

TCP's keepalive is not enough: it rests while data is unacknowledged, and a proxy answers it in the server's place.
"""

import socket
import struct
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from batch_assets import limits

MISSES = 2
"""One may be bad luck: the reply can be on its way just as the server is asked."""
SILENT = "The server stopped answering, so the connection was given up. The network may be down"


class Watchdog:
    """After a silence, `probe` asks the server over a new connection. It gives False if no reply is to be expected."""

    def __init__(self, descriptor: int, probe: Callable[[], bool]) -> None:
        self.waiting_since: float | None = None
        """When bytes last moved. None while nobody waits for the connection."""
        self.has_cut = False
        self._descriptor = descriptor
        self._probe = probe
        self._closed = threading.Event()
        threading.Thread(target=self._watch, name="batch_assets watchdog", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        silence, misses, asked_at = None, 0, 0.0
        while not self._closed.wait(limits.SILENCE_SECONDS / 10):
            since = self.waiting_since
            if since is None or time.monotonic() - max(since, asked_at) < limits.SILENCE_SECONDS:
                continue
            misses, silence, asked_at = misses if since == silence else 0, since, time.monotonic()
            misses = 0 if self._probe() else misses + 1
            if misses >= MISSES and self.waiting_since == since:
                self.has_cut = True
                cut(self._descriptor)
                return


def cut(descriptor: int) -> None:
    """Wake whoever waits for a socket. What it has not delivered is dropped, so that it cannot arrive late."""
    with suppress(OSError), socket.socket(fileno=socket.dup(descriptor)) as end:
        end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        end.shutdown(socket.SHUT_RDWR)


@contextmanager
def cut_after(descriptor: int, seconds: float) -> Iterator[None]:
    timer = threading.Timer(seconds, cut, [descriptor])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
