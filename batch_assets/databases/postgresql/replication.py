"""Replica lag on PostgreSQL."""

import time
from collections import deque
from collections.abc import Mapping
from math import inf

from batch_assets.databases.connection import Connection
from batch_assets.databases.replication import Replication
from batch_assets.errors import ConfigurationError

OWN = "SELECT pg_has_role('pg_read_all_stats', 'USAGE'), current_user, pg_current_wal_flush_lsn() - '0/0'"
# A backup or pg_receivewal replays nothing. The second part has the standbys that are expected, and away.
REPLICAS = """
SELECT concat_ws(' at ', nullif(application_name, ''), host(client_addr)), replay_lsn - '0/0',
    extract(epoch FROM replay_lag) FROM pg_stat_replication WHERE replay_lsn IS NOT NULL
UNION ALL
SELECT 'of the slot ' || slot_name, NULL, NULL FROM pg_replication_slots
WHERE slot_type = 'physical' AND NOT active AND restart_lsn IS NOT NULL
"""
MOST_POSITIONS = 100_000


class PostgreSQLReplication(Replication):
    """The server's figure stands still while a replica is silent, so the age of what it lacks counts too."""

    def __init__(self, db: Connection) -> None:
        super().__init__(db)
        self._positions: deque[tuple[int, float]] = deque(maxlen=MOST_POSITIONS)
        """Places in the log that some replica has yet to replay, and when each was first seen."""

    def lags(self) -> Mapping[str, float]:
        may_see, user, written = self.db.run(OWN).fetchall()[0]
        if not may_see:
            raise ConfigurationError(
                f"`max_replica_lag` is set, but the user {user} may not see the replicas of {self.db}. Have this run: "
                f"GRANT pg_read_all_stats TO {self.db.quote(user)}"
            )
        now, positions, lags = time.monotonic(), self._positions, dict[str, float]()
        if not positions or written != positions[-1][0]:
            positions.append((written, now))
        replicas = self.db.run(REPLICAS).fetchall()
        for name, replayed, reported in replicas:
            lag = inf
            if replayed is not None:
                lacked_since = next((seen for position, seen in positions if position > replayed), None)
                lag = 0 if lacked_since is None else max(now - lacked_since, float(reported or 0))
            lags[name] = max(lag, lags.get(name, 0))
        slowest = min((replayed for _, replayed, _ in replicas if replayed is not None), default=written)
        while positions and positions[0][0] <= slowest:
            positions.popleft()
        return lags
