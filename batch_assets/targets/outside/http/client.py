"""The requests of `Http`."""

import logging
import os
import re
import ssl
from base64 import b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from urllib.parse import urlsplit

import httpx

from batch_assets.errors import ConfigurationError
from batch_assets.model.answers import Answer
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Message, Origin, Reject, Row
from batch_assets.model.retry import Backoff
from batch_assets.targets.outside.functions import read_answers
from batch_assets.targets.outside.http import exact_json, responses
from batch_assets.targets.outside.http.declared import Http
from batch_assets.targets.outside.http.secrets import VARIABLE, Secrets
from batch_assets.targets.outside.system import Caller, NoAnswer, System

NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
SECRET_NAME = re.compile("auth|token|key|secret|pass|cookie|sig", re.I)
MOST_REPEATS = 4
"""The tries of an idempotent call whose outcome stays unknown. It may be the row that breaks the server."""
BACKOFF = Backoff(0.2, 10, jitter=0.5)
WORDS = 1_000
# A request on a connection that the server is just closing would be in doubt, so we close idle ones first.
IDLE_SECONDS = 1


class Service(System):
    def __init__(self, declared: Http) -> None:
        self.declared = declared
        self.options = declared.options

    def address(self) -> tuple[str, str | None]:
        """The environment's values count, but are not shown. Credentials do not count, so that they can be renewed."""
        query = urlsplit(self.declared.url).query.split("&")
        public = sorted(each for each in query if each and not SECRET_NAME.search(each.partition("=")[0]))
        shown = "?".join(filter(None, [str(self.declared), "&".join(public)]))
        try:
            url = httpx.URL(
                VARIABLE.sub(lambda v: "-" if SECRET_NAME.search(v[1]) else os.environ[v[1]].strip(), shown)
            )
        except (KeyError, httpx.InvalidURL):  # a report needs no secrets, and a start checks them
            return shown, None
        kept = sorted(pair for pair in url.params.multi_items() if not SECRET_NAME.search(pair[0]))
        return shown, sha256(repr((url.scheme, url.netloc, url.path, kept)).encode()).hexdigest()[:16]

    def check(self) -> None:
        Address(self.declared)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()  # takes longer than many calls

    @contextmanager
    def open(self, batch: BatchContext) -> Iterator[Caller]:
        address, limits = Address(self.declared), httpx.Limits(keepalive_expiry=IDLE_SECONDS)
        client = httpx.Client(headers=address.headers, timeout=self.declared.timeout, verify=self._tls, limits=limits)

        def is_not_ours(record: logging.LogRecord) -> bool:
            """httpx logs each request with its whole URL."""
            return not (isinstance(record.args, tuple) and address.url in record.args)

        logging.getLogger("httpx").addFilter(is_not_ours)
        try:
            with client:
                yield Poster(self.declared, client, address)
        finally:
            logging.getLogger("httpx").removeFilter(is_not_ours)


class Address:
    """The URL and the headers, with the environment's values filled in."""

    def __init__(self, declared: Http) -> None:
        secrets = self.secrets = Secrets()
        path, mark, query = declared.url.partition("?")
        try:
            url = httpx.URL(secrets.expand(path) + mark + secrets.expand(query, quoted=True))
        except httpx.InvalidURL:
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host:
            raise ConfigurationError("ba.Http: `url` must be a valid URL that begins with http:// or https://.")
        self.url = url.copy_with(userinfo=b"")
        headers = {name: secrets.expand(value).strip() for name, value in declared.headers.items()}
        for name, value in headers.items():
            if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.A) or not (value.isascii() and value.isprintable()):
                raise ConfigurationError(f"ba.Http: the header {name!r} has a character that HTTP does not allow.")
        if declared.auth or url.userinfo:
            user, password = map(secrets.expand, declared.auth) if declared.auth else (url.username, url.password)
            secrets.add(password)
            headers["Authorization"] = "Basic " + b64encode(f"{user}:{password}".encode()).decode()
        for name, value in [*headers.items(), *url.params.multi_items()]:
            if SECRET_NAME.search(name):
                secrets.add(value.rpartition(" ")[2])
        self.headers = httpx.Headers({"Content-Type": "application/json", "Accept": "application/json"})
        self.headers.update(headers)


class Poster(Caller):
    def __init__(self, declared: Http, client: httpx.Client, address: Address) -> None:
        self.declared = declared
        self.per = declared.options.per
        self.client = client
        self.url = address.url
        self.hide = address.secrets.hide

    def call(self, rows: Sequence[Row], key: str, repeated: bool) -> Sequence[Answer]:
        encoded = [_encode(row) for row in rows]
        texts = [each for each in encoded if isinstance(each, str)]
        answers = iter(self._post(texts, key, repeated) if texts else ())
        return [self._hidden(next(answers)) if isinstance(each, str) else each for each in encoded]

    def pause(self, failure: NoAnswer, tries: int, seconds: float) -> float | None:
        left = self.declared.patience - seconds
        if failure.wait >= left or (failure.unknown and tries >= MOST_REPEATS):
            return None
        return min(left, max(failure.wait, BACKOFF.pause(tries)))

    def _post(self, texts: Sequence[str], key: str, repeated: bool) -> Sequence[Answer]:
        body = texts[0] if self.per == "row" else f"[{','.join(texts)}]"
        try:
            response = self.client.request(
                self.declared.method, self.url, content=body, headers={"Idempotency-Key": key}
            )
        except httpx.HTTPError as error:
            raise self._failure(error) from None
        if response.is_success:
            return self._read(response, len(texts))
        words = f"{response.status_code} {response.reason_phrase}".strip()
        if text := " ".join(self.hide(response.text).split()):
            words += f": {text[:WORDS]}{'…' * (len(text) > WORDS)}"
        asked = f" (Retry-After: {response.headers['retry-after']})" if "retry-after" in response.headers else ""
        why = self.hide(f"{self.declared} answered {words}{asked}")
        if (failure := responses.failure_of(response, why, repeated=repeated)) is not None:
            failure.lead = self.hide(f"{self.declared} answered {response.status_code}")
            raise failure from None
        return [responses.refusal(response, words, self.per)] * len(texts)

    def _failure(self, error: httpx.HTTPError) -> NoAnswer:
        words = self.hide(f"{type(error).__name__}: {error}")
        if isinstance(error, NEVER_SENT):
            transient = "CERTIFICATE_VERIFY_FAILED" not in words
            failure = NoAnswer(f"{self.declared} cannot be reached ({words})", unknown=False, transient=transient)
        else:
            failure = NoAnswer(f"{self.declared} gave no answer ({words})", unknown=True, transient=True)
        failure.lead = str(self.declared)
        return failure

    def _read(self, response: httpx.Response, rows: int) -> Sequence[Answer]:
        try:
            if self.declared.answer is None:
                return responses.usual_answers(response, self.per, rows)
            return read_answers(self.declared.answer(response), self.per, rows)
        except Reject as reject:
            return [Answer(None, reject.messages)] * rows
        except Exception as error:
            words = str(error) if isinstance(error, ConfigurationError) else f"{type(error).__name__}: {error}"
            fix = "Correct the `answer` function" if self.declared.answer else "Give ba.Http an `answer` function"
            why = f"{self.declared} answered {response.status_code}, which cannot be read: {words.rstrip('.')}. {fix}"
            raise NoAnswer(self.hide(why), unknown=True, transient=False) from None

    def _hidden(self, answer: Answer) -> Answer:
        if not answer.messages:
            return answer
        return Answer(answer.key, [replace(each, text=self.hide(str(each.text))) for each in answer.messages])


def _encode(row: Row) -> str | Answer:
    """The row as JSON, or its rejection."""
    members = []
    for name, value in row.items():
        try:
            members.append(f"{exact_json.encode(str(name))}:{exact_json.encode(value)}")
        except ValueError as error:
            return Answer(None, Message(str(error), field=name, id=Origin.VALUE))
    return "{" + ",".join(members) + "}"
