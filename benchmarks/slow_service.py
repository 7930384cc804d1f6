"""The target that takes 50 ms a call. It runs in the benchmark's own process, on the same cores as the load."""

import os
import time
from contextlib import contextmanager

from batch_assets_tests.support.service import Reply, Service
from benchmarks.rule import COLUMNS

CALL_SECONDS = 0.05


def respond(request):
    time.sleep(CALL_SECONDS)
    return Reply(201, {"id": f"C{request.id}"})


@contextmanager
def slow_service(workload):
    """Afterwards puts what it received into the workload's target, where it is checked like any copy."""
    with Service(respond).start() as service:
        os.environ["SLOW_SERVICE"] = service.url
        yield
    rows = [tuple(request.body[name] for name in COLUMNS.split(", ")) for request in service.requests]
    if repeated := len(rows) - len(set(service.ids)):
        raise RuntimeError(f"{repeated} rows were posted again")
    workload.db.insert("customers", rows)
