"""What the status of an HTTP response says about its request, after RFC 9110 and the Idempotency-Key draft."""

import re
import time
from collections.abc import Callable, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

from batch_assets.targets.outside.system import NoAnswer

READS = ("GET", "HEAD")
TRY_LATER = {408, 425, 429}
NOT_ABOUT_THE_ROW = {401, 402, 403, 404, 405, 406, 407, 410, 411, 414, 415, 417, 421, 426, 428, 431}
MAY_HAVE_ACTED = {302, 303}
"""How a form says that it is done."""
ABOUT_THE_FIRST_CALL = {409, 412, 422}
"""To a repeat: the first call is still running, has changed the record, or has used the key for another body."""
CSRF = re.compile(
    r"[cx]srf[\w -]{0,30}(fail|missing|invalid|required|mismatch|expired)|(invalid|missing) [cx]srf", re.I
)
ONLY_SOME_ROWS = (
    ". If only some rows are forbidden, get the permission, or raise ba.Reject for them in the pipeline's `process`, "
    "and then resume"
)
WORDS = 1_000


def failure_of(response: httpx.Response, why: str, csrf_fix: str, *, repeated: bool) -> NoAnswer | None:
    """For a response that is no success. None if it is a refusal of the rows."""
    status, headers, writes = response.status_code, response.headers, response.request.method not in READS
    if response.is_redirect:
        acted = writes and status in MAY_HAVE_ACTED
        return NoAnswer(
            f"{why}. Redirects are not followed: check the URL and the credentials", unknown=acted, transient=False
        )
    if not response.is_client_error:
        return NoAnswer(why, unknown=writes, transient=True, wait=retry_after(headers), is_up=status == 500)
    if repeated and (status in ABOUT_THE_FIRST_CALL or (status == 400 and "idempoten" in response.text.lower())):
        return NoAnswer(why, unknown=True, transient=True, wait=retry_after(headers), is_up=True)
    if status in TRY_LATER or (status == 413 and "retry-after" in headers):
        return NoAnswer(why, unknown=False, transient=True, wait=retry_after(headers))
    if headers.get("x-csrf-token", "").lower() == "required" or (status in (403, 419) and CSRF.search(response.text)):
        return NoAnswer(f"{why}. The server wants a valid CSRF token. {csrf_fix}", unknown=False, transient=False)
    if status in (401, 403, 407):
        other_fix = ONLY_SOME_ROWS if status == 403 and writes else ""
        return NoAnswer(f"{why}. Check the credentials{other_fix}", unknown=False, transient=False)
    if status in NOT_ABOUT_THE_ROW:
        return NoAnswer(f"{why}. Check the URL, the method and the headers", unknown=False, transient=False)
    return None


def words(response: httpx.Response, hide: Callable[[str], str], said: str | None = None) -> str:
    """The status, and the beginning of the body or of `said`."""
    status = hide(f"{response.status_code} {response.reason_phrase}".strip())
    text = " ".join(hide(response.text if said is None else said)[: 100 * WORDS].split())
    return f"{status}: {text[:WORDS]}{'…' * (len(text) > WORDS)}" if text else status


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
