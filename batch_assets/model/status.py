"""The statuses of loads and batches, and their legal changes."""

from enum import StrEnum


class Status(StrEnum):
    """Of a load or a batch. Only a batch is ever PENDING, and only a load ABANDONED."""

    PENDING = "PENDING"
    RUNNING = "RUNNING"
    STOPPED = "STOPPED"
    FAILED = "FAILED"
    COMPLETED = "COMPLETED"
    ABANDONED = "ABANDONED"


LOAD_CHANGES: dict[Status, set[Status]] = {
    Status.RUNNING: {Status.RUNNING, Status.STOPPED, Status.FAILED, Status.COMPLETED, Status.ABANDONED},
    Status.STOPPED: {Status.RUNNING, Status.ABANDONED},
    Status.FAILED: {Status.RUNNING, Status.ABANDONED},
    Status.COMPLETED: {Status.RUNNING},  # a replay
    Status.ABANDONED: set(),
}


class Driver(StrEnum):
    """Who starts a load's next iteration."""

    SENSOR = "sensor"
    RUN = "run"  # nobody: one Dagster run does the whole load
    COMMAND = "command"
    PYTHON = "python"


class BatchKind(StrEnum):
    """Where a batch's rows come from."""

    PLANNED = "planned"
    REPLAY = "replay"  # rows that were rejected
    RESEND = "resend"  # rows that were in doubt
