"""Proves which backends are ours: they hold an advisory lock that is named by their tag.

An application_name proves nothing, since a pooler may pass it on to other clients. Behind a pooler the lock lasts for
one transaction, which also passes a second lock, the latch, on its way out. Whoever ends a backend holds the latch, so
the backend cannot go to another client between the look and the signal.
"""

import struct
from collections.abc import Sequence
from hashlib import blake2b

HELD = "locktype = 'advisory' AND granted AND objsubid = 1 AND (classid::int8 << 32 | objid::int8) IN ({})"
# Each transaction holds a lock on its virtual id.
END = """
SELECT pg_terminate_backend(pid) FROM (
    SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE pid <> pg_backend_pid() AND datname = current_database() AND pg_has_role(usesysid, 'USAGE')
    GROUP BY pid HAVING bool_or({held}) AND bool_or(locktype = 'virtualxid')
) ours
"""


class Mark:
    def __init__(self, tag: str) -> None:
        high, low = (half >> 1 for half in struct.unpack(">II", blake2b(tag.encode(), digest_size=8).digest()))
        self.key = high << 32 | low
        self.latch = f"{high}, {low}"  # a pair of keys never meets a single one
        self.for_session = f"pg_advisory_lock_shared({self.key})"
        self.for_transaction = f"pg_advisory_xact_lock_shared({self.key})"
        self.pass_latch = f"pg_advisory_xact_lock_shared({self.latch})"
        self.is_held = HELD.format(self.key)
        """A condition on pg_locks."""


def ending(tags: Sequence[str]) -> str:
    """Statements that end the other backends which are in a transaction of one of the tags. Send them as one."""
    marks = list(map(Mark, sorted(tags)))
    latchs = "".join(f"SELECT pg_advisory_xact_lock({mark.latch}); " for mark in marks)
    return latchs + END.format(held=HELD.format(", ".join(str(mark.key) for mark in marks)))
