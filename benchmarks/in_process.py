"""Times a plain copy without start-up or Dagster, so that little but the writing of chunks is left."""

import json
import sys
import time

import batch_assets as ba
from benchmarks.pipelines import customers

if __name__ == "__main__":
    url = sys.argv[1]
    ba.run(customers("warm_up", where="id < 0"), url)  # pays for the imports and creates the ledger
    started = time.perf_counter()
    ba.run(customers("copy"), url)
    print(json.dumps({"seconds": {"timed": time.perf_counter() - started}}))
