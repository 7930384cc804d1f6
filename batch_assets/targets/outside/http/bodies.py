"""The body of a response as data, judged by what it holds and not by its label."""

import json
import re
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import httpx

OK = re.compile(
    r"\b(ok(ay)?|success\w*|succeeded|created|accepted|saved|stored|updated|inserted|added|imported|received|queued"
    r"|processed|done|thanks|thank you|true)\b",
    re.I,
)
NOT_OK = re.compile(
    r"\b(err(or\w*|\d*)|fail\w*|fehler\w*|fault|\w*exception|fatal|false|nok|ko|not|cannot|\w+n't|unable|invalid|denied"
    r"|refused|rejected|forbidden|unauthori[sz]ed|unsuccessful\w*|unavailable|expired|missing|required|duplicate"
    r"|already exists|time[d ]*out|(log|sign) ?[io]n|(no|nothing|0) (\w+ )?\w+ed"
    r"|must (\w+ )?be|partial\w*|skipped|exceeded|over (\w+ )?limit|nicht|ora-\d+|sqlstate)\b",
    re.I,
)
NO_ERRORS = re.compile(
    r"\b(no|0|without) (errors?|failures?|failed|rejected|skipped)\b|\b(errors?|failed|skipped)[:=] ?0\b", re.I
)
HTML = re.compile(
    r"<(!doctype html|html|head|body|title|meta|link|script|style|form|div|span|center|font|pre|h[1-6]|p|b|br|a)[\s/>]",
    re.I,
)
LOGIN = re.compile(r"(log|sign)[ _-]?[io]n|unauthori[sz]ed|authenticat|session", re.I)
PROLOGUE = re.compile(r"(\s*(<\?.*?\?>|<!--.*?-->))*+\s*", re.S)
SHORT = 200
"""The characters of a plain text that may be taken for an "OK"."""


class Unclear(Exception):
    """An answer that is neither a success nor a refusal. The text completes "The server answered 200, but"."""


def says_failure(text: str) -> bool:
    return NOT_OK.search(NO_ERRORS.sub("", text[: 10 * SHORT]).replace("_", " ")) is not None


def is_token(text: str) -> bool:
    """Whether it looks like a key: one word with a digit."""
    return len(text) <= SHORT and bool(re.fullmatch(r"[\w-]+", text) and re.search(r"\d", text))


def may_want_login(response: httpx.Response) -> bool:
    start = response.text[: 10 * SHORT]
    return bool(HTML.search(start) or LOGIN.search(start))


def read(response: httpx.Response) -> Any:
    """JSON or XML as data, a plain text that tells of success, or None for an "OK" or nothing. Else `Unclear`."""
    text = response.text.removeprefix("\ufeff").strip()
    label = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if label.startswith("application/problem+") and response.is_success:
        raise Unclear("its content type is that of a problem")
    if not text or OK.fullmatch(text.rstrip(".!")):
        return None
    if text.startswith("<"):
        return _xml(response, text)
    try:
        return _unwrapped(json.loads(text, parse_float=str))
    except (ValueError, RecursionError):
        if text[0] in '{["' or label.endswith("json"):
            raise Unclear("its JSON is cut short or malformed") from None
    if label.endswith("xml"):
        raise Unclear("its XML is malformed")
    is_plain = len(text) <= SHORT and "".join(text.split()).isprintable() and not re.search("[<{]|^--", text)
    if is_plain and not says_failure(text) and (response.status_code == 201 or is_token(text) or OK.search(text)):
        return text
    raise Unclear("its text is not known to mean success")


def _unwrapped(body: Any) -> Any:
    """Some servers put their JSON in a string, alone or under `d`."""
    if isinstance(body, dict) and isinstance(body.get("d"), str):
        return body | {"d": _unwrapped(body["d"])}
    if isinstance(body, str) and body.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(body, parse_float=str)
    return body


def _xml(response: httpx.Response, text: str) -> dict[str, Any]:
    start = text[prologue.end() :] if (prologue := PROLOGUE.match(text)) else text
    if HTML.match(start):
        raise Unclear("its body is a page of HTML, such as a login page")
    if start.startswith("<!"):
        raise Unclear("its XML has a DOCTYPE, which is not read")
    try:
        root = ElementTree.XML(response.content.strip(), ElementTree.XMLParser(encoding=response.charset_encoding))
        name, content = _local(root.tag), _content(root)
    except (ElementTree.ParseError, ValueError, LookupError, RecursionError):
        raise Unclear("its XML is cut short or malformed") from None
    if name == "entry" and isinstance(content, dict):
        content.pop("id", None)  # in Atom, that is a URL
    return {name: content or name}  # an empty element, such as <ok/> or <error/>, says its name


def _content(element: ElementTree.Element) -> Any:
    """A text, or a dict of attributes and children, with a list where a name is repeated."""
    text = (element.text or "").strip()
    members: dict[str, list[Any]] = {name: [value] for name, value in element.attrib.items() if "}" not in name}
    for child in element:
        members.setdefault(_local(child.tag), []).append(_content(child))
    if members and text:
        members.setdefault("message", [text])
    return {name: each if len(each) > 1 else each[0] for name, each in members.items()} or text


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]
