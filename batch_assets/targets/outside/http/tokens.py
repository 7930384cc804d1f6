"""Bearer tokens by the client credentials grant of RFC 6749, section 4.4."""

import math
import re
import time
from collections.abc import Callable
from contextlib import closing, suppress
from threading import Lock
from typing import NamedTuple
from urllib.parse import quote_plus, urlencode

import httpx

from batch_assets.targets.outside.http import statuses
from batch_assets.targets.outside.http.address import Grant, basic
from batch_assets.targets.outside.http.transport import Transport
from batch_assets.targets.outside.system import NoAnswer

EARLY_SECONDS = 60
"""A token is renewed so long before it expires, or else after half its life."""
FORM = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}


class Token(NamedTuple):
    value: str
    renew_at: float


class TokenCache:
    """The token of a process. Threads that need a new one at the same time share one fetch, and its failure."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._token: Token | None = None
        self._failure: NoAnswer | None = None

    def get(self, fetch: Callable[[], Token], refused: Token | None = None) -> Token:
        earlier = self._failure
        with self._lock:
            if self._token and self._token is not refused and time.monotonic() < self._token.renew_at:
                return self._token
            self._token = None
            if (failure := self._failure) is None or failure is earlier:
                try:
                    self._token = fetch()
                    return self._token
                except NoAnswer as error:
                    failure = self._failure = error
        # Whatever became of the request for a token, the call that needed it was not made.
        raise NoAnswer(str(failure), unknown=False, transient=failure.transient, wait=failure.wait)


def fetch_token(grant: Grant, transport: Transport) -> Token:
    who, secrets, began = f"The token endpoint {grant.shown}", transport.secrets, time.monotonic()
    form = {"grant_type": "client_credentials"} | ({"scope": grant.scope} if grant.scope else {})
    header = {"Authorization": basic(quote_plus(grant.client_id), quote_plus(grant.client_secret), secrets)}
    with closing(transport.apart()) as own:
        response = own.send(who, "POST", grant.url, FORM | header, urlencode(form))
        if response.status_code == 401 or (response.status_code == 400 and "invalid_scope" not in response.text):
            # The RFC's other way. Some servers know only this one, and some do not decode the header as it asks.
            form |= {"client_id": grant.client_id, "client_secret": grant.client_secret}
            response = own.send(who, "POST", grant.url, FORM, urlencode(form))
    if not response.is_success:
        later = response.is_server_error or response.status_code in statuses.TRY_LATER
        fix = "" if later else ". Check the arguments of ba.OAuth2"
        why = f"{who} answered {statuses.words(response, secrets.hide)}{fix}"
        raise NoAnswer(why, unknown=False, transient=later, wait=statuses.retry_after(response.headers))
    if (token := _read(response, began)) is None:  # the body is not shown, as it may hold a token all the same
        why = f"{who} answered {response.status_code} with no bearer token. Check the `token_url` of ba.OAuth2"
        raise NoAnswer(why, unknown=False, transient=False)
    return token


def _read(response: httpx.Response, began: float) -> Token | None:
    try:
        body = response.json()
        if not re.fullmatch(r"[!-~]+", body["access_token"]) or body.get("token_type", "bearer").lower() != "bearer":
            return None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    life = math.inf
    with suppress(ValueError, TypeError, OverflowError):
        life = seconds if (seconds := float(body.get("expires_in"))) > 0 else life
    return Token(body["access_token"], began + life - min(EARLY_SECONDS, life / 2))
