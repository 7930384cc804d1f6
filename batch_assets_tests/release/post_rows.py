"""Posts the rows of `src`, or the rest of them. Run on the last release, and on today's code."""

import sys

import batch_assets as ba

url, service, per = sys.argv[2:]
target = ba.Http(service, per=per, idempotent=True)
pipeline = ba.Pipeline("posted", source=ba.Table("src"), target=target, chunk_size=2, control=ba.Control(parallel=1))
ba.run(pipeline, url, raise_on_error=False)
