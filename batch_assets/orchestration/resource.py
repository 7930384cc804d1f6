"""The ledger as a Dagster resource."""

import dagster as dg
from pydantic import Field

from batch_assets.engine.session import Log, Session
from batch_assets.model.pipeline import Pipeline


class BatchControlResource(dg.ConfigurableResource):  # type: ignore[type-arg]
    """The database that has the targets and the ledger. Supply it under the key `batch_control`."""

    url: str = Field(
        description="sqlite:///file.db, postgresql://... or mariadb://... Give it as a dg.EnvVar.",
        repr=False,
        json_schema_extra={"dagster__is_secret": True},
    )

    def _session(self, pipeline: Pipeline, log: Log) -> Session:
        return Session(pipeline, self.url, log)

    def _before_start(self, pipeline: Pipeline, key: str) -> None:
        """Lets the examples make their data."""
