"""Calls that the user's own code makes: what it may return, and what its exceptions say about the call."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from batch_assets.errors import ConfigurationError, check_has_run
from batch_assets.model.answers import Answer
from batch_assets.model.context import WARNINGS, providing
from batch_assets.model.messages import Message, Origin, Reject, Row
from batch_assets.model.pipeline import Pipeline
from batch_assets.model.retry import Retry, exception_classes
from batch_assets.targets.outside.system import Caller, NoAnswer, Per

LOST = (TimeoutError, ConnectionResetError, ConnectionAbortedError, BrokenPipeError)
"""Errors that leave it open whether the other side acted. Client libraries wrap them in classes of their own."""


class FunctionCaller(Caller):
    def __init__(
        self,
        function: Callable[..., object],
        per: Per,
        pipeline: Pipeline,
        updater: Callable[..., object] | None = None,
    ) -> None:
        self.function = function
        self.updater = updater
        self.per = per
        self.retry = pipeline.retry or Retry(())
        self.reject_on = exception_classes(pipeline.reject_on, "reject_on")

    def call(self, rows: Sequence[Row], key: str, repeated: bool) -> Sequence[Answer]:
        return self._call(self.function, rows)

    def update(self, keys: Sequence[str | None], rows: Sequence[Row], key: str, repeated: bool) -> Sequence[Answer]:
        assert self.updater is not None
        return self._call(partial(self.updater, list(keys) if self.per == "chunk" else keys[0]), rows)

    def _call(self, function: Callable[..., object], rows: Sequence[Row]) -> Sequence[Answer]:
        warnings: list[Message] = []
        try:
            if self.per == "chunk":
                returned = function(rows)
            else:
                with providing(WARNINGS, warnings):
                    returned = function(rows[0])
        except Reject as reject:
            return [Answer(None, [*reject.messages, *warnings])] * len(rows)
        except Exception as error:
            why, lost = f"{type(error).__name__}: {error}", _is_lost(error)
            if isinstance(error, self.reject_on) and not lost:
                return [Answer(None, [Message(why, id=Origin.EXCEPTION), *warnings])] * len(rows)
            retried = isinstance(error, self.retry.errors)
            raise NoAnswer(why, unknown=lost or not retried, transient=lost or retried) from error
        try:
            answers = read_answers(returned, self.per, len(rows))
        except ConfigurationError as error:
            raise NoAnswer(str(error), unknown=True, transient=False) from None
        return [Answer(each.key, [*each.messages, *warnings]) for each in answers] if warnings else answers

    def pause(self, failure: NoAnswer, tries: int, seconds: float) -> float | None:
        return self.retry.pause(tries) if tries < self.retry.attempts else None


def _is_lost(error: BaseException) -> bool:
    seen: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and not any(link is each for each in seen):
        seen.append(link)
        link = link.__cause__ or link.__context__
    return any(isinstance(each, LOST) for each in seen)


def read_answers(returned: object, per: Per, rows: int) -> list[Answer]:
    """What the user's code returned, as an answer for each row."""
    check_has_run(returned, "of the target")
    if per == "row" or returned is None:
        return [_answer(returned)] * rows
    if isinstance(returned, Mapping) and all(type(index) is int and 0 <= index < rows for index in returned):
        return [_answer(returned.get(index)) for index in range(rows)]
    if isinstance(returned, list | tuple) and len(returned) == rows:
        return [_answer(each) for each in returned]
    size = f" of {len(returned):,}" if isinstance(returned, list | tuple) else ""
    raise ConfigurationError(
        f"For {rows:,} rows, the target must return None, a list with an answer for each, or a dict of answers by "
        f"index from 0 to {rows - 1}, but it returned a {type(returned).__name__}{size} that is none of these."
    )


def _answer(returned: object) -> Answer:
    if isinstance(returned, Answer):
        return returned
    if isinstance(returned, Reject):
        return Answer(None, returned.messages)
    try:
        return Answer(returned)  # type: ignore[arg-type]
    except ConfigurationError:
        raise ConfigurationError(
            f"For a row, the target must return None, a result key or a ba.Answer, not a {type(returned).__name__}."
        ) from None
