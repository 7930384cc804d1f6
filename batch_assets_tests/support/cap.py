"""SAP's CAP server with the model of `cap_project`, on loopback, behind a gateway that a test can steer.

To start it by hand: python -m batch_assets_tests.support.cap [PORT]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx

from batch_assets_tests.support.servers import CONDA_SERVERS, START_SECONDS, free_port

PROJECT = Path(__file__).with_name("cap_project")
MODULES = CONDA_SERVERS / "cap" / "node_modules"
USER = ("alice", "wonder-land-7")
CLIENT = ("loader", "client-secret-9")
WRITES = "^(POST|PATCH|MERGE|PUT|DELETE) "


def node():
    return shutil.which("node", path=CONDA_SERVERS / "node" / "bin") or shutil.which("node")


class CapServer:
    """Takes Basic auth as `user`, or a token that `client` gets at `token_url`. A write needs a CSRF token."""

    name = "SAP CAP"
    installation = "see .ci/run"
    user, client = USER, CLIENT

    def __init__(self, port=None):
        self.origin = f"http://127.0.0.1:{port or free_port()}"
        self.token_url = f"{self.origin}/oauth/token"

    @staticmethod
    def is_installed():
        return bool(node()) and MODULES.is_dir()

    def __enter__(self):
        self._log = tempfile.TemporaryFile()
        self._http = httpx.Client(base_url=f"{self.origin}/control", trust_env=False, timeout=START_SECONDS)
        self._process = subprocess.Popen(
            [node(), "start.js", self.origin.rpartition(":")[2]],
            cwd=PROJECT,
            env=os.environ | {"NODE_PATH": str(MODULES)},
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )
        deadline = time.monotonic() + START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.ConnectError):
                self.reset()
                return self
            time.sleep(0.05)
        self._log.seek(0)
        said = self._log.read().decode(errors="replace")
        self.__exit__()
        raise RuntimeError(f"{self.name} did not start:\n{said[-3000:]}")

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()
        self._http.close()
        self._log.close()

    def url(self, version=4):
        return f"{self.origin}/odata/v{version}/northwind"

    def reset(self):
        """Back to no data, no sessions, no faults, no calls and the usual settings."""
        self._control("reset")

    def set(self, **settings):
        """`auth=False` and `csrf=False` turn a check off. `token_seconds` and `latency` are in seconds."""
        self._control("set", **settings)

    def expire_sessions(self):
        """Makes every CSRF token invalid."""
        self._control("expire_sessions")

    def expire_tokens(self):
        """Makes every OAuth2 token invalid before its time."""
        self._control("expire_tokens")

    def fault(self, *, match=WRITES, skip=0, times=1, **what):
        """Disturbs calls that passed the checks. `match` is searched in the line "METHOD url" and the body's lines.

        - `delay=seconds`: waits before CAP gets the call.
        - `hold="before"` or `"after"`: waits for `release()`, before or after CAP carries it out.
        - `drop="before"` or `"after"`: closes the connection with no answer.
        - `status=`, with `headers=` and `body=`: answers in CAP's place.
        """
        self._control("fault", match=match, skip=skip, times=times, **what)

    def clear_faults(self):
        self._control("clear_faults")

    def held(self):
        """How many calls wait for `release()`."""
        return len(self.held_calls())

    def held_calls(self, match=""):
        return self._control("held", match=match)

    def busy(self):
        """How many calls are under way, held or not."""
        return self._control("busy")

    def release(self, match=""):
        """Returns once those calls have ended."""
        self._control("release", match=match)

    def calls(self):
        """Each call's method, url, headers and status, and if it passed the checks its body and `carried_out`."""
        return self._control("calls")

    def rows(self, statement, *values):
        """Runs SQL in CAP's own database, where the tables are Northwind_Orders and so on."""
        found = self._control("sql", statement=statement, values=values)
        return [tuple(row.values()) for row in found] if isinstance(found, list) else []

    def value(self, statement, *values):
        ((value,),) = self.rows(statement, *values)
        return value

    def _control(self, name, **arguments):
        answer = self._http.post(name, json=arguments)
        assert answer.is_success, answer.text
        return answer.json()


if __name__ == "__main__":
    with CapServer(*sys.argv[1:]) as server, suppress(KeyboardInterrupt):
        print(f"V4      {server.url(4)}\nV2      {server.url(2)}\nBasic   {' '.join(USER)}")
        print(f"OAuth2  {server.token_url} {' '.join(CLIENT)}\nCtrl-C ends it, and the data is gone.", flush=True)
        server._process.wait()
