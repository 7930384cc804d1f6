"""Names a process so that another one can tell whether it still lives."""

import getpass
import json
import os
import socket
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import Self

import psutil


class Life(Enum):
    LIVING = auto()
    FROZEN = auto()
    GONE = auto()
    UNKNOWN = auto()  # it is on another machine, or in another container


@dataclass(frozen=True)
class Process:
    user: str
    host: str
    space: str
    """Process ids mean the same only within one of these."""
    pid: int
    born: float
    """Seconds after boot, since an id is used again."""

    @classmethod
    def local(cls, pid: int | None = None) -> Self:
        process = psutil.Process(pid)
        user = str(os.getuid())
        with suppress(KeyError, OSError):  # a container's user may have no name
            user = getpass.getuser()
        return cls(user, socket.gethostname(), _space(), process.pid, _born(process))

    @classmethod
    def parse(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def dump(self) -> str:
        return json.dumps(asdict(self))

    def __str__(self) -> str:
        return f"process {self.pid} of {self.user} on {self.host}"

    def life(self) -> Life:
        if (self.host, self.space) != (socket.gethostname(), _space()):
            return Life.UNKNOWN
        try:
            process = psutil.Process(self.pid)
            status = process.status()
            if abs(_born(process) - self.born) > 1.5 or status in (psutil.STATUS_ZOMBIE, psutil.STATUS_DEAD):
                return Life.GONE
        except psutil.NoSuchProcess:
            return Life.GONE
        except psutil.AccessDenied:
            return Life.UNKNOWN
        return Life.FROZEN if status == psutil.STATUS_STOPPED else Life.LIVING


def _born(process: psutil.Process) -> float:
    return round(process.create_time() - psutil.boot_time(), 2)


@cache
def _space() -> str:
    with suppress(OSError):
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {Path('/proc/self/ns/pid').readlink()}"
    return ""
