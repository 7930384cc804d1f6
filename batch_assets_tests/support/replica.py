"""A streaming replica of a test's PostgreSQL server."""

from contextlib import contextmanager

from batch_assets_tests.support.forks import wait_for
from batch_assets_tests.support.servers import PostgresServer


class Replica(PostgresServer):
    def __init__(self, primary):
        super().__init__()
        self.primary = primary

    def _install_command(self):
        options = ["--checkpoint=fast", "--no-sync", "--write-recovery-conf", "--create-slot", "--slot=standby"]
        return [self.program("pg_basebackup"), "-D", self.data, *options, f"--dbname={self.primary.url('postgres')}"]


@contextmanager
def streaming_replica(primary):
    try:
        with Replica(primary) as replica:
            wait_for(lambda: primary.admin.value("select count(replay_lsn) from pg_stat_replication"))
            yield replica
    finally:
        wait_for(lambda: not primary.admin.value("select count(*) from pg_replication_slots where active"))
        primary.admin.execute("select pg_drop_replication_slot(slot_name) from pg_replication_slots")
