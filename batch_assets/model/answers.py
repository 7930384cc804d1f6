"""What another system says about a row that it was sent."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum, auto
from typing import Any, Literal
from uuid import UUID

from batch_assets.errors import ConfigurationError
from batch_assets.model.messages import Message

# SAP leaves TYPE empty for a success.
TYPES: dict[str, Literal["E", "W"] | None] = {"": None, "S": None, "I": None, "W": "W", "E": "E", "A": "E", "X": "E"}

Said = Message | Mapping[str, Any]


class Unanswered(Enum):
    """In place of a row's answer: it may or may not have arrived, or it surely has not and is to be sent again."""

    UNKNOWN = auto()
    NOT_SENT = auto()

    def __repr__(self) -> str:
        return f"ba.{self.name}"


UNKNOWN, NOT_SENT = Unanswered.UNKNOWN, Unanswered.NOT_SENT


@dataclass(frozen=True, init=False)
class Answer:
    """The key that the other system gave the row, and its messages.

    A message is a `Message`, or a BAPIRET2 dict with TYPE, MESSAGE, ID, NUMBER and FIELD in any letter case.
    Types E, A and X reject the row, W warns, and S and I are not kept.
    """

    key: str | None
    messages: tuple[Message, ...]

    def __init__(self, key: str | int | Decimal | UUID | None = None, messages: Iterable[Said] | Said = ()) -> None:
        if isinstance(key, bool) or not isinstance(key, str | int | Decimal | UUID | None):
            raise ConfigurationError(f"A result key is a text or a whole number, not a {type(key).__name__}.")
        said = [messages] if isinstance(messages, Message | Mapping | str) else messages
        kept = tuple(message for each in said if (message := _message(each)) is not None)
        vars(self).update(key=None if key in (None, "") else str(key), messages=kept)

    @property
    def rejects(self) -> bool:
        return any(message.type == "E" for message in self.messages)


def _message(said: object) -> Message | None:
    if isinstance(said, Message):
        return said
    if not isinstance(said, Mapping):
        raise ConfigurationError(
            f"An answer's message is a ba.Message or a BAPIRET2 dict, not a {type(said).__name__}."
        )
    fields = {str(name).upper(): value for name, value in said.items()}
    given = fields.get("TYPE")
    if not isinstance(given, str) or given.strip().upper() not in TYPES:
        raise ConfigurationError(f"The TYPE of an answer's message is S, I, W, E, A or X, not {given!r}.")
    if (kind := TYPES[given.strip().upper()]) is None:
        return None
    text, field, id, number = (
        None if fields.get(name) in (None, "") else str(fields[name]) for name in ("MESSAGE", "FIELD", "ID", "NUMBER")
    )
    return Message(text or f"a message of type {given} with no text", kind, field, id, number)
