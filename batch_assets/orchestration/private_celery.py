"""The part of `private` that can be imported only with the extra `celery`."""

# mypy: allow-untyped-calls

import sys
from collections.abc import Callable, Mapping
from typing import Any

import dagster as dg
from dagster._core.execution.retries import RetryMode
from dagster._utils.error import serializable_error_info_from_exc_info
from dagster_celery.core_execution_loop import core_celery_execution_loop
from dagster_celery.executor import CeleryExecutor, _submit_task
from dagster_celery.make_app import make_app
from dagster_celery.tasks import create_task


class SubmittedStep:
    """A step that was sent to the broker. `result` is Celery's AsyncResult."""

    def __init__(self, app: Any, plan_context: Any, step: Any, queue: str, priority: int, known_state: Any) -> None:
        self.result = _submit_task(app, plan_context, step, queue, priority, known_state)
        self._context = plan_context.for_step(step)
        self._executor = plan_context.executor
        self._known_state = known_state

    def run(self) -> dg.DagsterRun | None:
        run: dg.DagsterRun | None = self._context.instance.get_run_by_id(self._context.run_id)
        return run

    def retry_or_fail(self) -> str:
        """Applies the step's RetryPolicy to the exception that is being handled. Returns the serialized event."""
        error = serializable_error_info_from_exc_info(sys.exc_info())
        event = self._executor.log_failure_or_retry_event_after_error(self._context, error, self._known_state)
        return dg.serialize_value(event)


class WatchingExecutor(CeleryExecutor):
    """Waits on `watch(step)` in place of each step's AsyncResult."""

    def __init__(
        self, retries: Any, broker: str, settings: Mapping[str, Any], watch: Callable[[SubmittedStep], object]
    ) -> None:
        super().__init__(RetryMode.from_config(retries), broker, broker, config_source=settings)
        self.watch = watch

    def execute(self, plan_context: Any, execution_plan: Any) -> Any:
        return core_celery_execution_loop(
            plan_context, execution_plan, lambda *arguments: self.watch(SubmittedStep(*arguments))
        )


def worker_app(broker: str, settings: Mapping[str, Any], task_class: type) -> Any:
    app = make_app(CeleryExecutor(RetryMode.DISABLED, broker, broker, config_source=settings).app_args())
    create_task(app, base=task_class)
    return app


def has_sqlite_storage(instance: dg.DagsterInstance) -> bool:
    return "sqlite" in type(instance.event_log_storage).__name__.lower()
