"""What an HTTP response says about the rows of its request."""

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from batch_assets.errors import ConfigurationError
from batch_assets.model.answers import Answer
from batch_assets.model.messages import Message
from batch_assets.targets.outside.system import Per

if TYPE_CHECKING:
    import httpx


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
