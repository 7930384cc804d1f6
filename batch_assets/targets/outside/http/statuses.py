"""What the status of an HTTP response says about its request."""

import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime

import httpx

from batch_assets.targets.outside.system import NoAnswer

TRY_LATER = {408, 425, 429}
NOT_ABOUT_THE_ROW = {401, 402, 403, 404, 405, 406, 407, 410, 411, 414, 415, 417, 421, 426, 428, 431}
SEE_OTHER, CONFLICT = 303, 409


def failure_of(response: httpx.Response, why: str, *, repeated: bool) -> NoAnswer | None:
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
