"""The requests of `Http`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import httpx

from batch_assets.errors import ConfigurationError
from batch_assets.model.answers import Answer
from batch_assets.model.context import BatchContext
from batch_assets.model.messages import Message, Origin, Reject, Row
from batch_assets.targets.outside.functions import read_answers
from batch_assets.targets.outside.http import exact_json, responses
from batch_assets.targets.outside.http.connection import Connection, Server
from batch_assets.targets.outside.http.declared import Http
from batch_assets.targets.outside.system import Caller, NoAnswer, Reply

JSON = {"Content-Type": "application/json", "Accept": "application/json"}


class Service(Server):
    def __init__(self, declared: Http) -> None:
        super().__init__(declared)
        self.declared = declared

    @contextmanager
    def open(self, batch: BatchContext) -> Iterator[Caller]:
        with self.connect() as connection:
            yield Poster(self.declared, connection)


class Poster(Caller):
    def __init__(self, declared: Http, connection: Connection) -> None:
        self.declared = declared
        self.per = declared.options.per
        self.connection = connection

    def call(self, rows: Sequence[Row], key: str, repeated: bool) -> Sequence[Reply]:
        encoded = [_encode(row) for row in rows]
        texts = [each for each in encoded if isinstance(each, str)]
        replies = self._post(texts, key, repeated) if texts else ()
        hidden = (self.connection.hidden(each) if isinstance(each, Answer) else each for each in replies)
        return [next(hidden) if isinstance(each, str) else each for each in encoded]

    def pause(self, failure: NoAnswer, tries: int, seconds: float) -> float | None:
        return self.connection.pause(failure, tries, seconds)

    def _post(self, texts: Sequence[str], key: str, repeated: bool) -> Sequence[Reply]:
        body = texts[0] if self.per == "row" else f"[{','.join(texts)}]"
        response = self.connection.request(
            self.declared.method, self.connection.url, headers=JSON | {"Idempotency-Key": key}, content=body
        )
        if response.is_success:
            return self._read(response, len(texts))
        if (failure := self.connection.failure(response, repeated=repeated)) is not None:
            raise failure from None
        return [responses.refusal(response, self.connection.words(response), self.per)] * len(texts)

    def _read(self, response: httpx.Response, rows: int) -> Sequence[Reply]:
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
            raise NoAnswer(self.connection.hide(why), unknown=True, transient=False) from None


def _encode(row: Row) -> str | Answer:
    """The row as JSON, or its rejection."""
    members = []
    for name, value in row.items():
        try:
            members.append(f"{exact_json.encode(str(name))}:{exact_json.encode(value)}")
        except ValueError as error:
            return Answer(None, Message(str(error), field=name, id=Origin.VALUE))
    return "{" + ",".join(members) + "}"
