"""The sensor that closes the loop."""

from functools import partial
from typing import Any

import dagster as dg

from batch_assets.engine import iterations
from batch_assets.engine.session import Session
from batch_assets.ledger.loads import Load
from batch_assets.model.pipeline import DEFAULT_LOAD, Pipeline
from batch_assets.model.status import Driver, Status
from batch_assets.orchestration import runs
from batch_assets.orchestration.ops import RESOURCE


def loop_sensor(
    pipeline: Pipeline, job: dg.JobDefinition, partitions_def: dg.PartitionsDefinition[Any]
) -> dg.SensorDefinition:
    """Polls the ledger, and keeps no cursor: a run status sensor would miss the runs before its first tick."""

    @dg.sensor(
        name=f"{job.name}_sensor",
        description=f"Starts the next iteration of each load that was launched as {job.name}, and recovers dead runs.",
        job_name=job.name,
        minimum_interval_seconds=1,
        default_status=dg.DefaultSensorStatus.RUNNING,
        required_resource_keys={RESOURCE},
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        instance = context.instance
        with getattr(context.resources, RESOURCE)._session(pipeline, context.log) as session:
            running = session.ledger.loads.running(pipeline.name) if session.has_ledger() else []
            due = [load for each in running if (load := _due_load(session, instance, each))]
        runs.register_loads(instance, partitions_def, DEFAULT_LOAD, *(load.load_key for load in due))
        requests = [
            dg.RunRequest(
                run_key=load.ticket,  # a key is spent even when its run fails, so each run has its own
                partition_key=load.load_key,
                tags=runs.ticket_tags(load),
            )
            for load in due
        ]
        return (
            dg.SensorResult(requests)
            if requests
            else dg.SensorResult(skip_reason="No load waits for its next iteration.")
        )

    return sensor


def _due_load(session: Session, instance: dg.DagsterInstance, load: Load) -> Load | None:
    """Clears up after any run of Dagster's own that died, but continues only the loads of the loop job."""
    if load.driver not in (Driver.SENSOR, Driver.RUN):
        return None
    wanted = dg.RunsFilter(run_ids=[load.run_id]) if load.run_id else dg.RunsFilter(tags={runs.TICKET: load.ticket})
    record = next(iter(instance.get_run_records(wanted, limit=1)), None)
    run_id, is_over = record.dagster_run.run_id if record else None, False
    if record is not None:
        is_over = runs.has_ended(instance, record.dagster_run.run_id) or (not load.run_id and runs.never_began(record))
        if record.dagster_run.status in (dg.DagsterRunStatus.CANCELING, dg.DagsterRunStatus.CANCELED):
            session.ledger.loads.request_stop(load, Status.STOPPED, "Its run was terminated.")
    step, current = iterations.decide(
        session, load, run_is_over=is_over, run_has_ended=partial(runs.has_ended, instance)
    )
    died = current.ticket != load.ticket and current.recoveries > load.recoveries
    runs.close_dead_runs(instance, load.pipeline, load.load_key, run_id if died else None)
    return current if step is iterations.Next.ITERATE and current.driver is Driver.SENSOR else None
