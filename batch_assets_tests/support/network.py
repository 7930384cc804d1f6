"""A network namespace that can be cut off from the test's servers, by dropping its packets."""

import ctypes
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from batch_assets_tests.conftest import unavailable
from batch_assets_tests.support.proxy import relay

CLONE_NEWNET = 0x40000000


class Namespace:
    """It has only a loopback of its own, from which the given ports are relayed to the same ports outside.

    It belongs to one thread, and to all that this starts. It has no name and no link to the machine's own network, so
    it is gone when they are.
    """

    def __init__(self, *ports):
        self.ports = ports
        self._thread = ThreadPoolExecutor(1)
        self._stack = ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            stack.enter_context(self._thread)
            if sys.platform != "linux" or self.call(ctypes.CDLL(None).unshare, CLONE_NEWNET) != 0:
                pytest.skip("This process may not make network namespaces: that takes Linux, and root's capabilities")
            if not (_program("ip") and _program("nft")):
                unavailable("ip and nft are not installed (Debian: apt-get install iproute2 nftables)")
            self._run("ip", "link", "set", "lo", "up")
            for port in self.ports:
                stack.enter_context(relay(self.call(socket.create_server, ("127.0.0.1", port)), port))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error):
        self._stack.close()

    def call(self, function, *arguments, **options):
        """The sockets, threads and processes that the function makes are inside."""
        return self._thread.submit(function, *arguments, **options).result()

    def submit(self, function, *arguments):
        """The same in a new thread. Gives a Future."""
        future = Future()

        def run():
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)

        self.call(threading.Thread(target=run, daemon=True).start)
        return future

    def cut(self):
        ports = ", ".join(map(str, self.ports))
        rules = f"type filter hook input priority 0; tcp dport {{ {ports} }} drop; tcp sport {{ {ports} }} drop;"
        self._run("nft", f"table ip severed {{ chain arriving {{ {rules} }}; }}")

    def join(self):
        self._run("nft", "delete table ip severed")

    def _run(self, name, *arguments):
        assert self.call(Path("/proc/thread-self/ns/net").readlink) != Path("/proc/self/ns/net").readlink()
        self.call(subprocess.run, [_program(name), *arguments], check=True)


def _program(name):
    return shutil.which(name) or shutil.which(name, path="/usr/sbin")
