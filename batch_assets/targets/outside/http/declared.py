"""An HTTP service, as a user names it."""

import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal

from batch_assets.errors import ConfigurationError, check_plain
from batch_assets.limits import PATIENCE_SECONDS
from batch_assets.targets.outside.system import CallOptions, Per, ReadBack

if TYPE_CHECKING:
    import httpx


class Http:
    """Posts each row as a JSON object, or with `per="chunk"` a list of them, with an `Idempotency-Key` header.

    `${NAME}` in `url`, `headers` and `auth` (a user and a password) is read from the environment when a batch starts.
    `answer` reads a 2xx response in place of the usual rule, and returns what the function of a `Call` would.
    `timeout` is the seconds to wait for the server at each step; `patience`, for how many a call is tried again.
    `idempotent`, `rate` and `read_back` are those of `Call`.
    """

    def __init__(
        self,
        url: str,
        *,
        method: Literal["POST", "PUT", "PATCH"] = "POST",
        headers: Mapping[str, str] | None = None,
        auth: tuple[str, str] | None = None,
        answer: "Callable[[httpx.Response], object] | None" = None,
        per: Per = "row",
        idempotent: bool = False,
        rate: float | None = None,
        timeout: float = 60,
        patience: float = PATIENCE_SECONDS,
        read_back: ReadBack | None = None,
    ) -> None:
        headers = {} if headers is None else headers
        for keyword, valid, expected in [
            ("url", isinstance(url, str), "a text"),
            ("method", method in ("POST", "PUT", "PATCH"), "'POST', 'PUT' or 'PATCH'"),
            ("headers", isinstance(headers, Mapping) and _are_texts(*headers, *headers.values()), "a dict of texts"),
            ("auth", auth is None or (isinstance(auth, tuple) and len(auth) == 2 and _are_texts(*auth)), "two texts"),
            ("answer", answer is None or callable(answer), "a function of a response"),
            ("timeout", isinstance(timeout, int | float) and 0 < timeout < 1e9, "a number of seconds above 0"),
            ("patience", isinstance(patience, int | float) and patience >= 0, "a number of seconds"),
        ]:
            if not valid:  # the value is not shown, as it may be a secret
                raise ConfigurationError(f"ba.Http: `{keyword}` must be {expected}.")
        if "idempotency-key" in map(str.lower, headers):
            raise ConfigurationError("ba.Http gives each call an Idempotency-Key of its own. Take it out of `headers`.")
        self.url = _template(url)
        self.method = method
        self.headers = {name: _template(value) for name, value in headers.items()}
        self.auth = auth and (_template(auth[0]), _template(auth[1]))
        check_plain(answer, "The `answer` of ba.Http")
        self.answer = answer
        self.options = CallOptions(per, idempotent, rate, read_back=read_back, updates=method != "POST")
        self.timeout = timeout
        self.patience = patience

    def __str__(self) -> str:
        """The URL as it was declared, without a user, a password or a query."""
        return re.sub(r"^(\w+://)?.*@", r"\1", re.split("[?#]", self.url)[0])

    def __repr__(self) -> str:
        return f"Http({str(self)!r})"


def _are_texts(*values: object) -> bool:
    return all(isinstance(value, str) for value in values)


def _template(text: str) -> str:
    """Dagster's EnvVar is a text too, but that text is the variable's name."""
    name = getattr(text, "env_var_name", None)
    return text if name is None else f"${{{name}}}"
