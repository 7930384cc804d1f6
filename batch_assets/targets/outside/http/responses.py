"""What an HTTP response says about the rows of its request."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from typing import TYPE_CHECKING, Any

from batch_assets.errors import ConfigurationError
from batch_assets.model.answers import Answer
from batch_assets.model.messages import Message
from batch_assets.targets.outside.system import NoAnswer, Per

if TYPE_CHECKING:
    import httpx

TRY_LATER = {408, 425, 429}
NOT_ABOUT_THE_ROW = {401, 402, 403, 404, 405, 406, 407, 410, 411, 414, 415, 417, 421, 426, 428, 431}
SEE_OTHER, CONFLICT = 303, 409


def failure_of(response: "httpx.Response", why: str, *, repeated: bool) -> NoAnswer | None:
    """None if the response is an answer: a success, or a refusal of the rows."""
    status = response.status_code
    # To a repeat, 409 means that the first call is still being worked on, or has made what this one would make.
    if status >= 500 or (status == CONFLICT and repeated):
        return NoAnswer(why, unknown=True, transient=True, wait=retry_after(response.headers))
    if status in TRY_LATER:
        return NoAnswer(why, unknown=False, transient=True, wait=retry_after(response.headers))
    if status in (401, 403, 407):
        return NoAnswer(f"{why}. Check the credentials", unknown=False, transient=False)
    if status in NOT_ABOUT_THE_ROW:
        return NoAnswer(f"{why}. Check the URL, the method and the headers", unknown=False, transient=False)
    if 300 <= status < 400:
        # 303 is how a form says that it has acted.
        return NoAnswer(
            f"{why}. Redirects are not followed: check the URL", unknown=status == SEE_OTHER, transient=False
        )
    return None


def retry_after(headers: Mapping[str, str]) -> float:
    """In seconds. A date is measured by the server's own clock, where it tells that."""
    value = headers.get("retry-after", "").strip()
    if value.replace(".", "", 1).isdecimal():
        return float(value)
    until = _moment(value)
    return 0 if until is None else max(0, until - (_moment(headers.get("date", "")) or time.time()))


def _moment(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _body(response: "httpx.Response") -> Any:
    try:
        return json.loads(response.content, parse_float=str)
    except (ValueError, RecursionError):
        return None


def usual_answers(response: "httpx.Response", per: Per, rows: int) -> list[Answer]:
    """For a success. Refuses a body that may say something about single rows, in a form that we do not know."""
    body = _body(response)
    if isinstance(body, list) and len(body) == rows:
        return [_answer(each) for each in body]
    if per == "row":
        return [_answer({"messages": body} if isinstance(body, list) else body)]
    if isinstance(body, list) or (isinstance(body, dict) and any(isinstance(v, list | dict) for v in body.values())):
        raise ConfigurationError(f"its body is no list with an answer for each of the {rows:,} rows")
    return [Answer(None, _answer(body).messages)] * rows


def _answer(body: object) -> Answer:
    if not isinstance(body, dict):
        return Answer()
    fields = {name.lower(): value for name, value in body.items()}
    key = fields.get("key", fields.get("id"))
    said = fields.get("messages") or fields.get("return")
    if said is None and {"type", "message", "number"} <= fields.keys():
        return Answer(None, body)  # a BAPIRET2 itself, whose ID is no result key
    listed = said if isinstance(said, list) else [said]
    typed = [each for each in listed if isinstance(each, dict) and "type" in map(str.lower, each)]
    return Answer(key if type(key) in (str, int) else None, typed)


def refusal(response: "httpx.Response", words: str, per: Per) -> Answer:
    """For a 4xx about the rows: the body's own messages if one of them rejects, else its words."""
    with suppress(ConfigurationError):
        if per == "row" and (answer := usual_answers(response, per, 1)[0]).rejects:
            return Answer(None, answer.messages)
    return Answer(None, Message(words, id="HTTP", number=response.status_code))
