"""Spares the tests costs that each would pay anew, and that a real process pays once."""

import gc
import os
import shutil
import tempfile
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.util import LRUCache

MEMORY = Path("/dev/shm")
ROOM_NEEDED = 6 * 2**30

_statements = LRUCache(3000)


def keep_files_in_memory():
    """The servers and SQLite then wait for no disk. TMPDIR, where it is set, still decides."""
    if "TMPDIR" in os.environ or not os.access(MEMORY, os.W_OK) or os.statvfs(MEMORY).f_flag & os.ST_NOEXEC:
        return
    if shutil.disk_usage(MEMORY).free > ROOM_NEEDED:
        os.environ["TMPDIR"] = tempfile.tempdir = str(MEMORY)


def collect_garbage_seldom():
    """Call it after the imports, whose objects every full collection would visit."""
    gc.freeze()
    gc.set_threshold(20_000)


class _SharedStatements:
    """SQLAlchemy keeps compiled statements by engine, and each load has new engines. This keeps them by dialect."""

    def __init__(self, dialect):
        quoting = dialect.identifier_preparer.initial_quote, getattr(dialect, "_backslash_escapes", None)
        self.dialect = type(dialect), dialect.server_version_info, quoting

    def get(self, key):
        return _statements.get((self.dialect, key[1:]))

    def __setitem__(self, key, compiled):
        _statements[self.dialect, key[1:]] = compiled


def share_compiled_statements():
    @sa.event.listens_for(sa.Engine, "engine_connect")
    def share(connection):
        connection.execution_options(compiled_cache=_SharedStatements(connection.dialect))
