"""How long to wait before another attempt, and which of the user's own exceptions deserve one."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from batch_assets.errors import ConfigurationError


@dataclass(frozen=True)
class Backoff:
    """Pauses that double from `first` seconds up to `longest`. Each is cut by a random share of up to `jitter`."""

    first: float
    longest: float
    jitter: float = 0

    def pause(self, failures: int) -> float:
        return min(self.longest, self.first * 2.0 ** min(failures - 1, 30)) * (1 - random.uniform(0, self.jitter))


def exception_classes(given: object, keyword: str) -> tuple[type[Exception], ...]:
    classes = tuple(given) if isinstance(given, Sequence) else (given,)
    if not all(isinstance(each, type) and issubclass(each, Exception) for each in classes):
        raise ConfigurationError(f"`{keyword}` takes exception classes, not {given!r}.")
    return classes


@dataclass(frozen=True, init=False)
class Retry:
    """Try up to `attempts` times in all, waiting `delay` seconds at first, then twice as long, up to `max_delay`."""

    errors: tuple[type[Exception], ...]
    attempts: int
    delay: float
    max_delay: float

    def __init__(
        self,
        error: type[Exception] | Sequence[type[Exception]],
        *more: type[Exception],
        attempts: int = 3,
        delay: float = 0.5,
        max_delay: float = 30,
    ) -> None:
        if attempts < 1 or delay < 0 or max_delay < 0:
            raise ConfigurationError("ba.Retry: attempts must be at least 1, and delay and max_delay at least 0.")
        errors = exception_classes(error, "ba.Retry") + exception_classes(more, "ba.Retry")
        vars(self).update(errors=errors, attempts=attempts, delay=delay, max_delay=max_delay)

    def pause(self, failures: int) -> float:
        return Backoff(self.delay, self.max_delay).pause(failures)
