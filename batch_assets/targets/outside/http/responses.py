"""What an HTTP response says about the rows of its request, where the user gives no `answer` function."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import httpx

from batch_assets.errors import ConfigurationError
from batch_assets.model.answers import Answer
from batch_assets.model.messages import Message
from batch_assets.targets.outside.http import bodies, signs
from batch_assets.targets.outside.http.bodies import Unclear
from batch_assets.targets.outside.http.signs import Sent, fields_of, key_of
from batch_assets.targets.outside.system import Per

CREATED, ACCEPTED = 201, 202
KEY_IN_PARENTHESES = re.compile(r"\((?:\w+=)?(?:(?:guid)?'((?:[^']|'')+)'|([\w-]+))\)")


class Reading:
    """`words` gives the status with the body, or with a part of it, and hides the secrets."""

    def __init__(self, response: httpx.Response, texts: list[str], per: Per, words: Callable[..., str]) -> None:
        self.response = response
        self.texts = texts
        self.per = per
        self.words = words

    @property
    def has_data(self) -> bool:
        """Whether the body holds more than an "OK"."""
        return self._body is not None

    def answers(self) -> list[Answer | Unclear]:
        """For a success. It raises `Unclear` if the body as a whole is."""
        try:
            return self._answers(self._body, len(self.texts))
        except RecursionError:
            raise Unclear("its body is nested too deeply") from None
        except ConfigurationError as error:
            raise Unclear(f"its messages cannot be read ({str(error).rstrip('.')})") from None

    def _answers(self, body: Any, rows: int) -> list[Answer | Unclear]:
        if isinstance(body, list) and len(body) == rows:
            answers = [self._of_row(each, Sent([text])) for each, text in zip(body, self.texts, strict=True)]
        elif self.per == "row":
            answers = [self._of_row(body, Sent(self.texts))]
        else:
            return [self._of_all(body)] * rows
        if self.per == "row" and isinstance(answer := answers[0], Answer) and not answer.rejects:
            return [Answer(self._result_key(answer.key, body), answer.messages)]
        return answers

    def _result_key(self, given: str | None, body: Any) -> str | None:
        """The body's key, unless it is bare or only repeats the row's: then the Location knows better."""
        sent = Sent(self.texts)
        if given and isinstance(body, dict | list) and not any(sent.has(each, given) for each in ("key", "id")):
            return given
        if located := _located_key(self.response):
            return located
        location = self.response.headers.get("location") if self.response.status_code == CREATED else None
        return given if not location or given in re.split(r"[/?&=()';#]", unquote(location)) else None

    def refusal(self) -> Answer:
        """For a 4xx about the rows: the body's own messages if one of them rejects, else its words."""
        with suppress(ConfigurationError, Unclear, RecursionError):
            if self.per == "row" and (answer := _messages(self._body, Sent(self.texts))).rejects:
                return answer
        return self._rejection(self.words())

    @cached_property
    def _body(self) -> Any:
        return bodies.read(self.response)

    def _of_row(self, body: Any, sent: Sent) -> Answer | Unclear:
        said = _messages(body, sent)
        if not isinstance(body, dict | list):
            return Unclear("its body is not known to mean success") if _is_bad(body) else self._bare(body)
        record = fields_of(self._record(body))
        key = None if signs.is_bapiret(record) and not sent.has("type", record["type"]) else key_of(record)
        answer = Answer(None if "\ufffd" in str(key) else key, said.messages)  # as read in the wrong charset
        top = record if self._is_xml else fields_of(body) if isinstance(body, dict) else {}
        name = signs.failing_name(body, sent)
        if key is None:
            name = name or signs.ill_sounding_name(top, sent) or signs.ill_sounding_name(record, sent)
        if said.rejects or name is None:
            return answer
        is_new = key is not None and not any(sent.has(each, key) for each in ("key", "id"))
        is_created = is_new or (self.per == "row" and self.response.status_code == CREATED)
        is_record = len(columns := fields_of(sent.rows[0]).keys()) > 1 and columns <= record.keys()
        if is_created and is_record and key is not None:
            return answer  # whatever its other columns are called
        if signs.is_refusal(top, sent) and not is_created and not (is_record and self.per == "row"):
            part = json.dumps(body, ensure_ascii=False) if self.per == "chunk" else None
            return self._rejection(self.words(part), *said.messages)
        return Unclear(f"the `{name}` in its body may mean that it failed")

    def _bare(self, value: object) -> Answer:
        """With another status than 201, a number may as well be a count or a code."""
        is_key = self.response.status_code == CREATED and type(value) in (str, int) and bodies.is_token(str(value))
        return Answer(str(value) if is_key else None)

    def _of_all(self, body: Any) -> Answer:
        """Refuses a body that may say something about single rows, in a form that we do not know."""
        parts = self._record(body).values() if self._is_xml else body.values() if isinstance(body, dict) else [body]
        if any(isinstance(each, list | dict) for each in parts):
            raise Unclear(f"its body is no list with an answer for each of the {len(self.texts):,} rows")
        if not (answer := _messages(body, nothing := Sent(["{}"]))).rejects:
            if name := signs.failing_name(body, nothing):
                raise Unclear(f"the `{name}` in its body may mean that some rows failed")
            if isinstance(unclear := self._of_row(body, nothing), Unclear):
                raise unclear
        return Answer(None, answer.messages)

    @cached_property
    def _is_xml(self) -> bool:
        return self.response.text.lstrip("\ufeff \t\r\n").startswith("<")

    def _record(self, body: Any) -> dict[str, Any]:
        """The object that may have the key: the body, its root element, or what OData V2 and others wrap it in."""
        if not isinstance(body, dict):
            return {}
        if key_of(fields := fields_of(body)) is not None:
            return body
        inner = next(iter(body.values())) if self._is_xml else fields.get("d", fields.get("data"))
        return inner if isinstance(inner, dict) else body

    def _rejection(self, words: str, *warnings: Message) -> Answer:
        return Answer(None, [Message(words, id="HTTP", number=self.response.status_code), *warnings])


def _messages(body: Any, sent: Sent) -> Answer:
    return Answer(None, list(signs.messages(body, sent, is_listed=isinstance(body, list))))


def _is_bad(value: object) -> bool:
    return value is False or (isinstance(value, int) and value < 0) or bodies.says_failure(str(value or ""))


def _located_key(response: httpx.Response) -> str | None:
    """From a Location that is the collection which was posted to and then one key, as in `/a/17` or `/A('17')`."""
    if response.status_code == ACCEPTED:  # its Location tells how the work is getting on
        return None
    collection = response.request.url.path.rstrip("/").rpartition("/")[2]
    path = re.split("[?#;]", response.headers.get("location", ""))[0].rstrip("/")
    *_, parent, last = map(unquote, f"/{path}".split("/"))
    if collection and parent == collection:
        return last
    if last.startswith(f"{collection}(") and (found := KEY_IN_PARENTHESES.fullmatch(last.removeprefix(collection))):
        return found[2] or found[1].replace("''", "'")
    return None
