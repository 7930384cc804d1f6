"""How far a database's replicas are behind."""

from collections.abc import Mapping

from batch_assets.databases.connection import Connection
from batch_assets.errors import ConfigurationError


class Replication:
    def __init__(self, db: Connection) -> None:
        self.db = db

    def lags(self) -> Mapping[str, float]:
        """Seconds by replica; infinite for one that is not connected. Raises where they cannot be seen."""
        raise ConfigurationError(
            f"`max_replica_lag` is set, but {self.db} does not tell how far its replicas are behind: only PostgreSQL "
            "does. Leave it out, and let `pause_when` ask a table into which your monitoring writes the lag."
        )
