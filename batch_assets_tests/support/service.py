"""An HTTP service on loopback that keeps what it receives, and answers as a test tells it to."""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

DROP = "drop"
"""In place of a `Reply`: close the connection with no answer."""


@dataclass
class Request:
    path: str
    headers: object
    content: bytes
    at: float
    method: str

    @cached_property
    def body(self):
        return json.loads(self.content, parse_float=Decimal)

    @property
    def ids(self):
        return [row["id"] for row in (self.body if isinstance(self.body, list) else [self.body])]

    @property
    def id(self):
        return self.body["id"]

    @property
    def key(self):
        return self.headers["Idempotency-Key"]


@dataclass
class Reply:
    status: int = 201
    body: object = ""
    """Text, bytes, or data to be sent as JSON."""
    headers: dict = field(default_factory=dict)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # the head and the body leave as one packet

    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        request = Request(self.path, self.headers, self.rfile.read(length), time.monotonic(), self.command)
        reply = DROP
        if len(request.content) == length:
            self.server.requests.append(request)
            reply = self.server.respond(request) or Reply()
        if reply is DROP:
            self.close_connection = True
            return
        content = reply.body if isinstance(reply.body, str | bytes) else json.dumps(reply.body)
        content = content.encode() if isinstance(content, str) else content
        self.send_response_only(reply.status)
        for name, value in (reply.headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_PUT = do_PATCH = do_POST


class Service(ThreadingHTTPServer):
    """Set `respond` to a function of a `Request`. Its port is bound at once, but refuses connections until `start`."""

    request_queue_size = 128

    def __init__(self, respond=lambda request: None):
        super().__init__(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}/customers"
        self.respond = respond
        self.requests = []
        self._started = False

    def start(self):
        self.server_activate()
        self._started = True
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def process_request_thread(self, request, client_address):
        with suppress(OSError):  # the client was killed, or did not wait
            self.finish_request(request, client_address)
        self.shutdown_request(request)

    def __exit__(self, *error):
        if self._started:
            self.shutdown()
        self.server_close()

    @property
    def ids(self):
        return [id for request in self.requests for id in request.ids]

    def keys_of(self, id):
        return [request.key for request in self.requests if id in request.ids]

    def script(self, replies):
        """For each id, the replies to its first requests. Any other request is accepted."""
        left = {id: iter(each) for id, each in replies.items()}
        self.respond = lambda request: next(left.get(request.ids[0], iter(())), None)
