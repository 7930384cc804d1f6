"""`${NAME}` in a URL or a header stands for an environment variable, whose value must not come back in any message."""

import json
import os
import re
from urllib.parse import quote, quote_plus

from batch_assets.errors import ConfigurationError

VARIABLE = re.compile(r"\$\{(\w+)\}")
SHORTEST = 4
"""Hiding anything shorter would garble messages and protect nothing."""


class Secrets:
    def __init__(self) -> None:
        self._forms: set[str] = set()

    def expand(self, template: str, *, quoted: bool = False) -> str:
        def value(found: re.Match[str]) -> str:
            if not (secret := os.environ.get(found[1], "").strip()):
                raise ConfigurationError(
                    f"ba.Http needs the environment variable {found[1]}, which is not set or empty."
                )
            self.add(secret)
            return quote(secret, safe="") if quoted else secret

        return VARIABLE.sub(value, template)

    def add(self, secret: str) -> None:
        if len(secret) >= SHORTEST:
            escaped = json.dumps(secret)[1:-1]
            self._forms |= {secret, escaped, escaped.replace("/", "\\/"), quote(secret, safe=""), quote_plus(secret)}

    def hide(self, text: str) -> str:
        for form in sorted(self._forms, key=len, reverse=True):
            text = text.replace(form, "***")
        return text
