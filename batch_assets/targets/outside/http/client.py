"""The requests of `Http`."""

from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from threading import Lock
from typing import NamedTuple

import httpx

from batch_assets.errors import ConfigurationError
from batch_assets.model.answers import Answer
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Message, Origin, Reject, Row
from batch_assets.ports.source import SourceDescription
from batch_assets.targets.outside.functions import find_each, read_answers
from batch_assets.targets.outside.http import exact_json
from batch_assets.targets.outside.http.address import Address, origin
from batch_assets.targets.outside.http.bodies import Unclear, may_want_login
from batch_assets.targets.outside.http.connection import Connection, Server
from batch_assets.targets.outside.http.declared import KEY, RESULT_KEY, Http
from batch_assets.targets.outside.http.responses import ACCEPTED, Reading
from batch_assets.targets.outside.http.url_template import UrlTemplate
from batch_assets.targets.outside.system import Caller, Match, NoAnswer, Reply
from batch_assets.targets.registry import TargetContext

JSON = {"Content-Type": "application/json", "Accept": "application/json"}
NO_SUCH_RECORD = {404, 410, 414}
"""About the rows, where their values are in the URL."""
LACKS_COLUMN = "the URL needs this value, but the processed row lacks it"
NO_KEY = (
    "has given no result key that ba.Http can find. Without one, the key map, `verify` and `{result_key}` cannot "
    "name the row's record. If the response has it, give ba.Http an `answer` function."
)
NOT_UNDERSTOOD = (
    "gave a body that was not understood, with no result key and no sign of success or failure ({}). Such rows count "
    "as written, but they may have failed. Check them, and give ba.Http an `answer` function."
)
SAME_KEY = (
    "has given several rows the same result key, so it may be the key of a request or a job, and no delta updates a "
    "record by it. If the response has the record's own key, give ba.Http an `answer` function."
)
RECENT_KEYS = 10_000
ONLY_ACCEPTED = "answers 202 Accepted, and may do the work later or never. Such rows count as written: verify the load."


class Service(Server):
    def __init__(self, declared: Http, context: TargetContext) -> None:
        super().__init__(declared)
        self.declared = declared
        self.context = context
        self._said: set[str] = set()
        self._lock = Lock()
        self.columns: set[str] = set()
        """The placeholders that name a column of the source, or of some row so far."""
        self._shared_keys: dict[str, set[str]] = {}
        self._recent_keys: OrderedDict[str, str] = OrderedDict()

    def check(self) -> None:
        address = Address(self.declared)
        UrlTemplate(self.declared.url, address.secrets, "url")
        url = self.declared.update_url
        if url is not None and origin(UrlTemplate(url, address.secrets, "update_url").url) != origin(address.url):
            raise ConfigurationError("ba.Http: `update_url` must have the scheme, the host and the port of `url`.")

    @contextmanager
    def open(self, batch: BatchContext, source: SourceDescription) -> Iterator[Caller]:
        with self.connect() as connection:
            # What holds for all rows alike is said only by the first batch, or each process would.
            warn = self.warn if batch.id == 1 else lambda words: None
            yield Poster(self, connection, source, self._shared(batch), warn)

    def _shared(self, batch: BatchContext) -> set[str]:
        """The result keys by which no update may go."""
        if f"{{{RESULT_KEY}}}" not in (self.declared.update_url or ""):
            return set()
        if batch.load not in self._shared_keys:
            journal = self.context.journal(batch, self.context.pipeline.redaction)
            self._shared_keys[batch.load] = journal.shared_results()
        return self._shared_keys[batch.load]

    def notice_key(self, key: str, owner: str) -> None:
        """Warns if the key is one that another row has lately got."""
        with self._lock:
            is_shared = self._recent_keys.setdefault(key, owner) != owner
            if len(self._recent_keys) > RECENT_KEYS:
                self._recent_keys.popitem(last=False)
        if is_shared:
            self.warn(f"{self.declared} {SAME_KEY}")

    def warn(self, words: str, kind: str = "") -> None:
        """Once for the words, or for their kind."""
        with self._lock:
            if (kind or words) not in self._said:
                self._said.add(kind or words)
                self.context.note(words)


class Route(NamedTuple):
    method: str
    template: UrlTemplate
    creates: bool


class Request(NamedTuple):
    """What one row adds to a request."""

    url: httpx.URL
    text: str


class Poster(Caller):
    def __init__(
        self,
        service: Service,
        connection: Connection,
        source: SourceDescription,
        shared_keys: set[str],
        warn: Callable[[str], None],
    ) -> None:
        self.service = service
        self.shared_keys = shared_keys
        declared = self.declared = service.declared
        self.per = declared.options.per
        self.connection = connection
        self.warn = warn
        template = UrlTemplate(declared.url, connection.secrets, "url")
        self._create, self._update = Route(declared.method, template, True), Route(declared.method, template, False)
        if declared.update_url is not None:
            template = UrlTemplate(declared.update_url, connection.secrets, "update_url")
            self._update = Route(declared.update_method, template, False)
        self._learn_columns([dict.fromkeys(source.names)])

    def call(self, rows: Sequence[Row], key: str, repeated: bool) -> Sequence[Reply]:
        self._learn_columns(rows)
        return self._send(self._create, [self._prepare(self._create, row, row) for row in rows], key, repeated)

    def update(self, keys: Sequence[str | None], rows: Sequence[Row], key: str, repeated: bool) -> Sequence[Reply]:
        self._learn_columns(rows)
        prepared = [self._prepare_update(own, row) for own, row in zip(keys, rows, strict=True)]
        return self._send(self._update, prepared, key, repeated)

    def find(self, rows: Sequence[Row]) -> Sequence[Match]:
        assert self.declared.find is not None
        try:
            found = find_each(self.declared.find, rows, (httpx.TransportError,))
        except NoAnswer as failure:
            if (hidden := self.connection.hide(str(failure))) == str(failure):
                raise
            raise NoAnswer(hidden, unknown=False, transient=failure.transient) from None
        return [self.connection.hidden(each) if isinstance(each, Answer) else each for each in found]

    def pause(self, failure: NoAnswer, tries: int, seconds: float) -> float | None:
        return self.connection.pause(failure, tries, seconds)

    def _learn_columns(self, rows: Sequence[Row]) -> None:
        for template in {self._create.template, self._update.template}:
            for row in rows:
                self.service.columns.update(template.columns(row))

    def _prepare_update(self, result_key: str | None, row: Row) -> Request | Answer:
        if self.declared.update_url is None or RESULT_KEY not in self._update.template.names:
            return self._prepare(self._update, row, row)
        if result_key is None:
            words = "the row has changed since it was sent, but it got no result key, which `update_url` needs"
            return Answer(None, Message(words, id=Origin.READER))
        if result_key in self.shared_keys:
            words = (
                f"the row has changed since it was sent, but other rows got its result key {result_key} too, so an "
                "update could overwrite another record. Make the change in the other system"
            )
            return Answer(None, Message(words, id=Origin.READER))
        return self._prepare(self._update, row, {**row, RESULT_KEY: result_key})

    def _prepare(self, route: Route, row: Row, values: Row) -> Request | Answer:
        for name in set(route.template.names).difference(route.template.columns(values)):
            if name in self.service.columns:
                return Answer(None, Message(LACKS_COLUMN, field=name, id=Origin.VALUE))
            if name.isidentifier():
                self.warn(f"{{{name}}} in the URL of ba.Http names no column of the row, so it is sent as it is.")
        try:
            return Request(route.template.fill(values), _encode(row))
        except Reject as reject:
            return Answer(None, reject.messages)

    def _send(self, route: Route, prepared: Sequence[Request | Answer], key: str, repeated: bool) -> list[Reply]:
        """One request, with the rows that have the first row's URL. The others are left to the next call."""
        requests = [each for each in prepared if isinstance(each, Request)]
        texts = [each.text for each in requests if each.url == requests[0].url]
        try:
            replies = iter(self._post(route, requests[0].url, texts, key, repeated) if texts else ())
        except NoAnswer as failure:
            if not failure.unknown or len(texts) == len(requests):
                raise
            replies = iter([failure] * len(texts))
        later = NoAnswer(
            "the rows of the call have several URLs, and it went to another", unknown=False, transient=True
        )
        merged = (
            each if isinstance(each, Answer) else next(replies) if each.url == requests[0].url else later
            for each in prepared
        )
        return [self.connection.hidden(each) if isinstance(each, Answer) else each for each in merged]

    def _post(self, route: Route, url: httpx.URL, texts: list[str], key: str, repeated: bool) -> Sequence[Reply]:
        headers = JSON | {"Idempotency-Key": self.declared.key_format.replace(KEY, key)}
        body = texts[0] if self.per == "row" else f"[{','.join(texts)}]"
        response = self.connection.request(route.method, url, headers=headers, content=body)
        reading = Reading(response, texts, self.per, partial(self.connection.words, response))
        if response.is_success:
            replies = self._by_function(response, len(texts)) or self._by_rule(reading, route)
            for at, reply in enumerate(replies if route.creates else ()):
                if isinstance(reply, Answer) and reply.key and not reply.rejects:
                    self.service.notice_key(reply.key, f"{key} {at}")
            return replies
        lacks_record = response.status_code in NO_SUCH_RECORD and url != route.template.url
        if not lacks_record and (failure := self.connection.failure(response, repeated=repeated)):
            raise failure
        if isinstance(refusal := reading.refusal(), Unclear):
            raise self._unknown(
                response, f', but {refusal} ({reading.words()}). With per="row", each row has its own status'
            )
        return [refusal] * len(texts)

    def _by_function(self, response: httpx.Response, rows: int) -> Sequence[Reply] | None:
        if self.declared.answer is None:
            return None
        try:
            return read_answers(self.declared.answer(response), self.per, rows)
        except Reject as reject:
            return [Answer(None, reject.messages)] * rows
        except Exception as error:
            words = str(error) if isinstance(error, ConfigurationError) else f"{type(error).__name__}: {error}"
            why = f", which cannot be read: {words.rstrip('.')}. Correct the `answer` function"
            raise self._unknown(response, why) from None

    def _by_rule(self, reading: Reading, route: Route) -> Sequence[Reply]:
        response = reading.response
        try:
            answers = reading.answers()
        except Unclear as unclear:
            raise self._unclear(reading, unclear) from None
        has_key = any(isinstance(each, Answer) and each.key for each in answers)
        if not route.creates:  # an update keeps its key, as the response's may be an echo or a receipt
            answers = [Answer(None, each.messages) if isinstance(each, Answer) else each for each in answers]
        written = [each for each in answers if isinstance(each, Answer) and not each.rejects]
        if written and response.status_code == ACCEPTED:
            self.warn(f"{self.declared} {ONLY_ACCEPTED}")
        may_have_key = "location" in response.headers or reading.has_data
        if len(written) == len(answers) and not has_key and not reading.is_understood():
            shown = "not shown, because of `redact`" if self.service.context.pipeline.redaction else reading.words()
            self.service.warn(f"{self.declared} {NOT_UNDERSTOOD.format(shown)}", NOT_UNDERSTOOD)
        elif written and not has_key and route.creates and may_have_key:
            self.warn(f"{self.declared} {NO_KEY}")
        return [self._unclear(reading, each) if isinstance(each, Unclear) else each for each in answers]

    def _unclear(self, reading: Reading, unclear: Unclear) -> NoAnswer:
        fix = "Give ba.Http an `answer` function (answer=) if such a response is to be expected"
        if may_want_login(reading.response):
            fix = f"If it asks for a login, check the credentials and the URL. {fix}"
        return self._unknown(reading.response, f", but {unclear} ({reading.words()}). {fix}")

    def _unknown(self, response: httpx.Response, why: str) -> NoAnswer:
        lead = f"{self.declared} answered {response.status_code}"
        failure = NoAnswer(lead + self.connection.hide(why), unknown=True, transient=False)
        failure.lead = lead
        return failure


def _encode(row: Row) -> str:
    members = []
    for name, value in row.items():
        try:
            members.append(f"{exact_json.encode(str(name))}:{exact_json.encode(value)}")
        except ValueError as error:
            raise Reject(Message(str(error), field=name, id=Origin.VALUE)) from None
    return "{" + ",".join(members) + "}"
