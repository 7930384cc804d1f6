"""An HTTP service, as a user names it."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Literal

from batch_assets.errors import ConfigurationError, check_plain
from batch_assets.limits import PATIENCE_SECONDS
from batch_assets.targets.outside.http.endpoint import Auth, Endpoint
from batch_assets.targets.outside.system import CallOptions, Per, ReadBack

if TYPE_CHECKING:
    import httpx


class Http(Endpoint):
    """Posts each row as a JSON object, or with `per="chunk"` a list of them, with an `Idempotency-Key` header.

    `${NAME}` in `url`, `headers` and `auth` (a user and a password) is read from the environment when a batch starts.
    `answer` reads a 2xx response in place of the usual rule, and returns what the function of a `Call` would.
    `timeout` is the seconds to wait for the server at each step; `patience`, for how many a call is tried again.
    `idempotent`, `rate` and `read_back` are those of `Call`.
    """

    kind = "ba.Http"
    csrf_fix = "ba.Http fetches none: use ba.OData for an OData service, or else ba.Call"

    def __init__(
        self,
        url: str,
        *,
        method: Literal["POST", "PUT", "PATCH"] = "POST",
        headers: Mapping[str, str] | None = None,
        auth: Auth | None = None,
        answer: "Callable[[httpx.Response], object] | None" = None,
        per: Per = "row",
        idempotent: bool = False,
        rate: float | None = None,
        timeout: float = 60,
        patience: float = PATIENCE_SECONDS,
        read_back: ReadBack | None = None,
    ) -> None:
        super().__init__(url, headers, auth, timeout, patience)
        self._require(
            ("method", method in ("POST", "PUT", "PATCH"), "'POST', 'PUT' or 'PATCH'"),
            ("answer", answer is None or callable(answer), "a function of a response"),
        )
        if "idempotency-key" in map(str.lower, self.headers):
            raise ConfigurationError("ba.Http gives each call an Idempotency-Key of its own. Take it out of `headers`.")
        check_plain(answer, "The `answer` of ba.Http")
        self.method = method
        self.answer = answer
        self.options = CallOptions(per, idempotent, rate, read_back=read_back, updates=method != "POST")
