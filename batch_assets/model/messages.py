"""What can be said about a row."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal, TypeAlias

from batch_assets.errors import BatchAssetsError, ConfigurationError

Row: TypeAlias = dict[str, Any]

UNREAD = "_unread"
"""The column that keeps what a reader could not place in a malformed record. Such a row is never loaded as it is."""


class Origin(StrEnum):
    """The MSG_ID of messages that the user's code did not write."""

    READER = "BA_READER"
    VALUE = "BA_VALUE"
    DATABASE = "BA_DATABASE"
    EXCEPTION = "BA_EXCEPTION"
    SETTLED = "BA_SETTLED"


@dataclass(frozen=True)
class Message:
    """One line about a row, after SAP's BAPIRET2. Type E rejects the row, and W only warns."""

    text: str
    type: Literal["E", "W"] = "E"
    field: str | None = None
    id: str | None = None
    number: int | str | None = None

    def __post_init__(self) -> None:
        if self.type not in ("E", "W"):
            raise ConfigurationError(f"A message's type is 'E' (rejects) or 'W' (warns), not {self.type!r}.")


class Reject(BatchAssetsError):
    """Raised for a row to set it aside. Takes one reason or several, as texts or as `Message`s.

    `field`, `id` and `number` apply to the reasons that are given as texts.
    """

    def __init__(
        self,
        reason: str | Message,
        *more: str | Message,
        field: str | None = None,
        id: str | None = None,
        number: int | str | None = None,
    ) -> None:
        super().__init__(reason, *more)
        self.messages = [
            each if isinstance(each, Message) else Message(str(each), "E", field, id, number)
            for each in (reason, *more)
        ]
        if all(message.type == "W" for message in self.messages):
            raise ConfigurationError("ba.Reject needs a message of type E. To only warn, call ba.warn.")

    def __str__(self) -> str:
        return "; ".join(message.text for message in self.messages)
