"""Every error that we raise on purpose. Each takes one message, so each can be pickled."""

import errno
import importlib.util
import inspect
import shlex
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import TracebackType
from typing import TypeVar

T = TypeVar("T")

OURS = tuple(
    f"batch_assets.{layer}" for layer in ("errors", "model", "ports", "engine", "sources", "processors", "targets")
)
PLAIN = "Make it a plain function, with no async or yield. It may call asyncio.run() itself."


class BatchAssetsError(Exception):
    """The root of our errors. Its text names the cause and the fix, and needs no traceback."""


class ConfigurationError(BatchAssetsError):
    """The pipeline, the control row, a table or a file is not as it must be."""


class LoadHeld(BatchAssetsError):
    """Another start is working on the load, or the load must wait for another one."""


class LoadFailed(BatchAssetsError):
    """The load ended FAILED. Starting it again resumes it."""


class Abort(BatchAssetsError):
    """Raised by an analyzer to stop all batches at their next chunk boundary and fail the run."""


class UserCodeError(BatchAssetsError):
    """Says where the user's code raised the exception that is its `__cause__`."""

    def user_frames(self) -> TracebackType | None:
        """The cause's, from the first frame that is not our call."""
        frames = (self.__cause__ or self).__traceback__
        while frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__", "").startswith(OURS):
            frames = frames.tb_next
        return frames

    def user_traceback(self) -> str:
        cause = self.__cause__ or self
        return "".join(traceback.format_exception(type(cause), cause, self.user_frames()))


class RowError(UserCodeError):
    """From a row function, whose retries are already spent."""


class TransientError(BatchAssetsError):
    """A fault that is likely to be gone when the work is tried again from its checkpoint."""


class Fenced(BatchAssetsError):
    """This process was replaced, and may commit no more."""


class CommitsLost(BatchAssetsError):
    """The database no longer has the start or the plan that this process was working under."""


class IllegalTransition(BatchAssetsError):
    """A load or a batch was to change its status in a way that `model.status.TRANSITIONS` does not have."""


@contextmanager
def user_code(place: str) -> Iterator[None]:
    """Marks what the user's code raises, lest it pass for a fault of our connections, or `sys.exit(0)` for success."""
    try:
        yield
    except (Abort, UserCodeError, KeyboardInterrupt):
        raise
    except BaseException as error:
        raise UserCodeError(f"{type(error).__name__} {place}: {error}") from error


def call_user(place: str, function: Callable[..., T], *arguments: object) -> T:
    """Call the user's code, and make sure that it has run."""
    with user_code(place):
        result = function(*arguments)
    return check_has_run(result, place)


def original(error: BaseException) -> BaseException:
    """The user's own exception, if this one only marks it."""
    return (isinstance(error, UserCodeError) and error.__cause__) or error


def check_has_run(result: T, place: str) -> T:
    """Refuse a result that only stands for work to come, which nobody would ask for."""
    if inspect.isawaitable(result) or inspect.isgenerator(result) or inspect.isasyncgen(result):
        if inspect.iscoroutine(result):
            result.close()  # or Python would warn of it too
        raise ConfigurationError(f"The code {place} returned a {type(result).__name__}, so it has not run. {PLAIN}")
    return result


def check_plain(function: object, name: str) -> None:
    """Refuse at its declaration a function whose every result `check_has_run` would refuse."""
    while isinstance(function, partial):
        function = function.func
    tests = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if callable(function) and any(test(function) or test(type(function).__call__) for test in tests):
        raise ConfigurationError(f"{name} is async or a generator, so calling it would run none of its code. {PLAIN}")


def lacks_resources(error: BaseException) -> bool:
    """Whether the machine has run out of disk or memory, or its disk fails. No change of configuration mends that."""
    codes = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ENOMEM)
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno in codes)


def require(extra: str, purpose: str, *modules: str) -> None:
    """Refuse with the install command unless the modules of an optional extra are there."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise ConfigurationError(
                f"{purpose} needs {module}, of the extra `{extra}`. Install it with: pip install {_packages_of(extra)}"
            )


def _packages_of(extra: str) -> str:
    """Never `batch-assets[extra]`: we are not on PyPI, where that name could be anyone's."""
    from importlib import metadata

    try:
        needs = [each.partition(";") for each in metadata.requires("batch-assets") or ()]
    except metadata.PackageNotFoundError:
        return f"'.[{extra}]' (in your checkout of batch_assets)"
    return shlex.join(name.strip() for name, _, marker in needs if marker.replace('"', "'").endswith(f"'{extra}'"))
