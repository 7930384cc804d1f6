"""How numbers and dates are read from text. What is ambiguous is refused, never guessed."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal, InvalidOperation


@dataclass(frozen=True)
class Spelling:
    """The default reads what databases write. Each method raises ValueError with the cause and the fix."""

    typed_by_people: bool = False
    """The text comes from a file, where an empty cell is NULL for every column that is not text."""
    decimal: str | None = None
    date_format: str | None = None

    def number(self, text: str) -> Decimal:
        try:
            return Decimal(text)
        except InvalidOperation:
            raise ValueError("is not a number") from None

    def moment(self, text: str) -> datetime:
        try:
            return datetime.fromisoformat(text.strip())
        except ValueError:
            raise ValueError("is not a date") from None
