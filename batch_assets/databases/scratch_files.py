"""Scratch databases that are filled once, and then read by all processes of a pipeline on one machine."""

import fcntl
import hashlib
import os
import shutil
import sqlite3
import stat
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from batch_assets.databases.scratch import Scratch, open_scratch
from batch_assets.errors import ConfigurationError

STALE_SECONDS = 86_400
"""A folder that no process has opened for so long is left over from a kill."""
STALLED_SECONDS = 60


class Scratches:
    """A file may be removed at any time: who has it open reads on, and the next process fills another."""

    def __init__(self) -> None:
        self.owner: str | None = None
        """Whose files these are. With None each is private, and gone when its process is."""
        self.outlast = False
        """Whether the files stay when they are closed, for processes that are yet to come."""
        self._open: dict[str, Scratch] = {}
        self._is_used = False

    @property
    def _folder(self) -> Path:
        name = hashlib.sha256(str(self.owner).encode(errors="replace")).hexdigest()[:16]
        return Path(tempfile.gettempdir(), f"batch-assets-scratch-{os.getuid()}-{name}")

    def open(self, name: str, fill: Callable[[Scratch], None]) -> Scratch:
        """`name` must change with anything that the contents depend on."""
        self._is_used = True
        try:
            if name not in self._open:
                self._open[name] = self._shared(name, fill) or _filled(open_scratch(), fill)
        except sqlite3.OperationalError as error:
            raise ConfigurationError(
                f"A scratch file cannot be written in {tempfile.gettempdir()}: {error}. Make room there, or name "
                "another folder in TMPDIR."
            ) from None
        return self._open[name]

    def _shared(self, name: str, fill: Callable[[Scratch], None]) -> Scratch | None:
        if self.owner is None:
            return None
        path, part = self._folder / name, self._folder / "part"
        with suppress(OSError), ExitStack() as stack:
            self._folder.mkdir(0o700, exist_ok=True)
            stack.callback(os.close, folder := os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
            about = os.fstat(folder)
            if about.st_uid != os.getuid() or stat.S_IMODE(about.st_mode) & 0o077 or not _lock(folder, part):
                return None
            if not os.path.samestat(about, self._folder.lstat()):
                return None
            os.utime(folder)
            if not path.exists():
                self._sweep()
                part.unlink(missing_ok=True)
                stack.callback(part.unlink, missing_ok=True)
                _filled(sqlite3.connect(part), fill).close()
                part.rename(path)
            scratch = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True, check_same_thread=False)
            scratch.execute("PRAGMA cache_size = -32000")
            return scratch
        return None

    def _sweep(self) -> None:
        for folder in self._folder.parent.glob(f"batch-assets-scratch-{os.getuid()}-*"):
            with suppress(OSError):
                if folder.lstat().st_mtime < time.time() - STALE_SECONDS:
                    _remove(folder)

    def remove(self) -> None:
        """The files, whichever process made them. Those that this one makes from now on go when they are closed."""
        self.outlast = False
        if self.owner is not None:
            _remove(self._folder)

    def close(self, *, failed: bool = False) -> None:
        if self._is_used and (failed or not self.outlast):
            self.remove()
        while self._open:
            self._open.popitem()[1].close()


def _filled(scratch: Scratch, fill: Callable[[Scratch], None]) -> Scratch:
    with ExitStack() as stack:
        stack.enter_context(closing(scratch))
        scratch.executescript("PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000")
        fill(scratch)
        scratch.commit()
        stack.pop_all()
    return scratch


def _lock(folder: int, part: Path) -> bool:
    """Waits for a process that is filling a file, for as long as that grows."""
    size, since = 0, time.monotonic()
    while time.monotonic() - since < STALLED_SECONDS:
        with suppress(BlockingIOError):
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        with suppress(OSError):
            if (now := part.stat().st_size) != size:
                size, since = now, time.monotonic()
        time.sleep(0.05)
    return False


def _remove(path: Path) -> None:
    """Unless a process is filling a file in it."""
    with suppress(OSError), ExitStack() as stack:
        stack.callback(os.close, folder := os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW))
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(path)
