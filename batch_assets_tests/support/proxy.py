"""A TCP proxy on loopback that breaks connections to a test's own database server."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from enum import Enum, auto
from urllib.parse import urlsplit


class Cut(Enum):
    REQUEST = auto()  # the server never gets it
    REPLY = auto()  # the server does it, and the client never hears
    CLIENT = auto()  # the server never gets it, and takes the connection for alive


@contextmanager
def proxy(url, decide):
    """Gives the URL by way of the proxy. `decide` gets each packet from a client, and returns a `Cut` or None."""
    port = urlsplit(url).port

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)) as server:
                for end in (self.request, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                _relay(self.request, server, decide)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as listener:
        listener.daemon_threads = True
        threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield url.replace(f":{port}/", f":{listener.server_address[1]}/")
        finally:
            listener.shutdown()


def _relay(client, server, decide):
    while True:
        for end in select.select([client, server], [], [])[0]:
            if not (data := end.recv(65536)):
                return
            cut = decide(data) if end is client else None
            if cut in (None, Cut.REPLY):
                (server if end is client else client).sendall(data)
            if cut is Cut.REPLY:
                select.select([server], [], [], 0.5)  # not every packet is answered
            if cut is Cut.CLIENT:
                client.shutdown(socket.SHUT_RDWR)
                while server.recv(65536):
                    pass
            if cut:
                return
