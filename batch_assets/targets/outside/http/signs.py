"""What a body says about failure, anywhere in it. What only repeats the rows that were sent says nothing."""

import json
import re
from collections.abc import Iterator, Sequence
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any

from batch_assets.model.answers import TYPES
from batch_assets.targets.outside.http.bodies import OK, says_failure
from batch_assets.values.columns import loose

SUCCESS_FLAGS = {"success", "successful", "succeeded", "issuccess", "issuccessful", "ok"}
ERRORS = {"error", "errors", "iserror", "haserror", "haserrors", "odata.error", "validationerrors"}
LIKE_ERRORS = re.compile(r"(err|error|fault|exception|failure|failed)s?(code|count|message|msg)?")
NO_ERROR = re.compile(r"[0.]*|20\d|false|none|null|no?|ok|success|no errors?\.?")
STATUSES = {"status", "statuscode", "httpstatus"}
RESULTS = {"result", "outcome", "return"}
HINTS = {"code", "type", "severity", "level", "state"}
"""A record may well have these of its own, so they count only beside a text and no key."""
TEXTS = {"message", "msg", "detail"}
FAILED = {"err", "error", "fail", "failed", "failure", "fatal", "rejected", "nok", "not ok", "ko"}
FAILED_STATUS = re.compile(r"(?:http/\S+ )?([45])\d\d(?: \D*)?")


class Sign(IntEnum):
    """Of several in one object, the highest counts."""

    NONE = 0
    TROUBLE = 1
    REFUSAL = 2
    BREAKDOWN = 3
    """As with a 500, something may have been done."""


class Sent:
    """The rows of a request, as JSON."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts

    @cached_property
    def rows(self) -> list[dict[str, Any]]:
        return [json.loads(text, parse_float=str) for text in self._texts]

    @cached_property
    def _members(self) -> set[tuple[str, str]]:
        return {(name, _plain(value)) for each in _objects(self.rows) for name, value in fields_of(each).items()}

    def has(self, name: str, value: object) -> bool:
        return (name, _plain(value)) in self._members

    def is_repeated(self, name: str, fields: dict[str, Any]) -> bool:
        """Whether a member is a row's own. One equal value may be chance, so more must show that this is a record."""
        if not self.has(name, fields[name]):
            return False
        others = any(self.has(other, value) for other, value in fields.items() if other != name)
        return others or key_of(fields) is not None or _plain(fields) in map(_plain, _objects(self.rows))


_loose = lru_cache(4096)(loose)


def fields_of(body: dict[str, Any]) -> dict[str, Any]:
    return {_loose(name): value for name, value in body.items()}


def key_of(fields: dict[str, Any]) -> str | int | None:
    key = fields.get("key", fields.get("id"))
    return key if type(key) in (str, int) and key != "" else None


def is_bapiret(fields: dict[str, Any]) -> bool:
    """Then its ID is a class of messages, and no result key."""
    if "type" not in fields or "message" not in fields or str(fields["type"]).strip().upper() not in TYPES:
        return False
    return "number" in fields or key_of(fields) is None


def messages(body: object, sent: Sent, *, is_listed: bool = False) -> Iterator[dict[str, Any]]:
    """The BAPIRET2 objects. Where messages are listed, any object with a type is taken for one."""
    if isinstance(body, list):
        for each in body:
            yield from messages(each, sent, is_listed=is_listed)
    elif isinstance(body, dict):
        fields = fields_of(body)
        if is_bapiret(fields) or (is_listed and "type" in fields):
            if not all(
                sent.has(name, fields[name]) for name in (("type", "message") if "message" in fields else fields)
            ):
                yield body
            return
        for name, value in fields.items():
            wraps = is_listed and name in ("item", "results")
            yield from messages(value, sent, is_listed=wraps or name in ("messages", "return"))


def is_refusal(fields: dict[str, Any], sent: Sent) -> bool:
    """Whether the object itself says that nothing was done."""
    return max(_signs(fields, sent).values(), default=None) is Sign.REFUSAL and not _claims_success(fields)


def failing_name(body: object, sent: Sent) -> str | None:
    """The first name, at any depth, whose value is a sign of failure."""
    return next((name for each in _objects(body) for name in _signs(fields_of(each), sent)), None)


def ill_sounding_name(fields: dict[str, Any], sent: Sent) -> str | None:
    """For the top of a body with no key, where a text is likely to be about the call."""
    if is_bapiret(fields) or _claims_success(fields):
        return None
    said = ((name, value) for name, value in fields.items() if name in TEXTS | STATUSES | RESULTS)
    bad = ((name, value) for name, value in said if isinstance(value, str | bool) and says_failure(str(value)))
    return next((name for name, _ in bad if not sent.is_repeated(name, fields)), None)


def _signs(fields: dict[str, Any], sent: Sent) -> dict[str, Sign]:
    found = ((name, _sign(name, value, fields)) for name, value in fields.items())
    return {name: sign for name, sign in found if sign and not sent.is_repeated(name, fields)}


def _sign(name: str, value: object, fields: dict[str, Any]) -> Sign:
    if name in SUCCESS_FLAGS:
        return Sign.REFUSAL if _plain(value) in ("false", "no", "n") else Sign.NONE
    if name in ERRORS or LIKE_ERRORS.fullmatch(name):
        return Sign.NONE if not _is_something(value) else Sign.REFUSAL if name in ERRORS else Sign.TROUBLE
    if not (name in STATUSES or name in RESULTS or name in HINTS) or isinstance(value, dict | list):
        return Sign.NONE
    text, said = _plain(value), " ".join(str(fields[each]) for each in TEXTS if fields.get(each))
    if text == "e" and said and name in ("status", "type", "severity"):
        return Sign.REFUSAL
    if name in HINTS and (not said or key_of(fields) is not None or (OK.search(said) and not says_failure(said))):
        return Sign.NONE
    if name not in RESULTS and (status := FAILED_STATUS.fullmatch(text)):  # a result of 450 is a key
        return Sign.REFUSAL if status[1] == "4" else Sign.BREAKDOWN
    return Sign.REFUSAL if text in FAILED else Sign.NONE


def _claims_success(fields: dict[str, Any]) -> bool:
    flagged = any(_plain(fields[name]) == "true" for name in SUCCESS_FLAGS if name in fields)
    return flagged or str(fields.get("status")).lower() in ("ok", "success")


def _is_something(value: object) -> bool:
    if isinstance(value, dict | list):
        return any(map(_is_something, value.values() if isinstance(value, dict) else value))
    return not NO_ERROR.fullmatch(_plain(value))


def _plain(value: object) -> str:
    """Without what a server changes when it repeats a value."""
    if isinstance(value, dict):
        return repr(sorted((name, _plain(each)) for name, each in fields_of(value).items()))
    if isinstance(value, list):
        return repr(list(map(_plain, value)))
    text = "" if value is None else str(value).strip().casefold()
    return {"0": "false", "1": "true"}.get(text, text)


def _objects(body: object) -> Iterator[dict[str, Any]]:
    if isinstance(body, dict):
        yield body
    if isinstance(body, dict | list):
        for each in body.values() if isinstance(body, dict) else body:
            yield from _objects(each)
