"""Keeps the values of some columns out of rows, messages and findings."""

import json
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from batch_assets.model.messages import UNREAD, Message, Origin, Row
from batch_assets.model.verification import Finding
from batch_assets.values.codec import Redacted
from batch_assets.values.columns import loose
from batch_assets.values.masking import REDACTED, SHORT, Secrets


def is_masked(row: Row) -> bool:
    """Whether a stored row lacks values. A text that only reads like the mask is a value."""
    return any(isinstance(value, Redacted) for value in row.values())


class Redaction:
    """Of a pipeline. With no columns, it changes nothing."""

    def __init__(self, names: Iterable[str] = ()) -> None:
        self._names = frozenset(map(loose, names))

    def __bool__(self) -> bool:
        return bool(self._names)

    def covers(self, name: object) -> bool:
        return loose(str(name)) in self._names

    def row(self, row: Row) -> Row:
        """A source's row. In a malformed record, any value may stand under any column."""
        if not self:
            return row
        is_malformed = UNREAD in row and not is_masked(row)
        return {name: REDACTED if is_malformed or self.covers(name) else value for name, value in row.items()}

    def secrets(self, source: Row, result: Row | None = None) -> Secrets:
        if not self:
            return Secrets()
        hidden = [value for row in (source, result or {}) for name, value in row.items() if self.covers(name)]
        return Secrets(hidden, (value for name, value in source.items() if not self.covers(name)))

    def result(self, row: Row, secrets: Secrets) -> Row:
        """A processor's row, in which a value may have another name."""
        if not self:
            return row
        return {name: REDACTED if self.covers(name) or secrets.are_in(value) else value for name, value in row.items()}

    def messages(self, messages: Sequence[Message], secrets: Secrets) -> Sequence[Message]:
        return [self._message(each, secrets) for each in messages] if self else messages

    def _message(self, message: Message, secrets: Secrets) -> Message:
        text = str(message.text)
        if message.id == Origin.DATABASE:
            return replace(message, text=secrets.refusal(text))
        if message.id == Origin.VALUE:
            return replace(message, text=secrets.misfit(text, is_secret=self.covers(message.field)))
        if message.id == Origin.READER:
            return message
        status = f"{message.number} " if message.id == "HTTP" and re.match(r"\d{3} ", text) else ""
        echoes: dict[str, Any] = {
            name: REDACTED for name in ("field", "id", "number") if secrets.are_in(getattr(message, name), SHORT)
        }
        return replace(message, text=status + secrets.text(text.removeprefix(status)), **echoes)

    def finding(self, finding: Finding, source_columns: Collection[str]) -> Finding:
        """Only a column that the source has under that name is known not to hold a redacted value."""
        if not self:
            return finding
        shown = set(map(loose, source_columns)) - self._names
        if finding.column is not None:
            return finding if loose(finding.column) in shown else replace(finding, expected=REDACTED, found=REDACTED)
        if (text := finding.expected or finding.found) is None:
            return finding
        try:
            row = json.loads(text)
        except ValueError:  # it was cut
            masked, has_secret_key = str(REDACTED), True
        else:
            kept = {name: value if loose(name) in shown else REDACTED for name, value in row.items()}
            masked = json.dumps(kept, ensure_ascii=False)
            has_secret_key = Secrets(value for name, value in row.items() if loose(name) not in shown).are_in(
                finding.key
            )
        # An extra row goes by the target's key.
        key = REDACTED if finding.kind == "extra" and finding.key and has_secret_key else finding.key
        return replace(finding, key=key, expected=finding.expected and masked, found=finding.found and masked)
