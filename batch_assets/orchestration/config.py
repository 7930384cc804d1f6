"""What the Launchpad asks for."""

import dagster as dg
from pydantic import Field

MOVED = "The source or target has moved since the load was planned: go on in the new place."


class LoadConfig(dg.Config):
    """The load is the run's partition, or `default` with none. Sizes and scope are in CT_DEF_BATCH_CONTROL."""

    again: bool = Field(False, description="Plan this load anew, though it was planned or completed before.")
    force: bool = Field(False, description="With `again` in insert mode: go ahead although the target has rows.")
    moved: bool = Field(False, description=MOVED)
    since: str = Field("", description="The key of an earlier load: load only what is new or has changed since.")
    corrections_from: str = Field("", description="The key of an earlier load, whose corrections are applied.")


class LoopConfig(LoadConfig):
    """Sizes and scope are in CT_DEF_BATCH_CONTROL."""

    # An op job's Launchpad, unlike an asset's, cannot add a partition.
    load: str = Field("", description="The key of a new load, such as mock-1. Empty for the run's partition.")


class ReplayConfig(dg.Config):
    """Processes only the open rejects of the load that is the run's partition."""

    corrections: str | None = Field(
        None, description="The path of a report's workbook with corrections typed into it, as the first step sees it."
    )
    moved: bool = Field(False, description=MOVED)


class VerifyConfig(dg.Config):
    """Verifies the load that is the run's partition, or `default` with none."""

    again: bool = Field(False, description="Start from the top, though an earlier verification was interrupted.")
