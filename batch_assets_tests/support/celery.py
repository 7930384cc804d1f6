"""A Redis and Celery workers on loopback."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import redis

from batch_assets_tests.support.dagster import environment, eventually
from batch_assets_tests.support.servers import free_port


@contextmanager
def redis_server(folder, password, *, tls=False):
    """Gives its URL. With `tls`, that names the server's self-signed certificate."""
    port = free_port()
    options = ["--bind", "127.0.0.1", "--port", str(port), "--save", "", "--requirepass", password]
    url = f"redis://:{password}@127.0.0.1:{port}/0"
    if tls:
        certificate = folder / "certificate.pem"
        request = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(["openssl", *request.split(), "-out", certificate], cwd=folder, check=True, capture_output=True)
        options += ["--port", "0", "--tls-port", str(port), "--tls-auth-clients", "no"]
        options += ["--tls-cert-file", certificate, "--tls-key-file", folder / "key.pem"]
        url = f"{url.replace('redis', 'rediss', 1)}?ssl_ca_certs={certificate}"

    def answers():
        with suppress(redis.ConnectionError), redis.from_url(url) as client:
            return client.ping()

    with subprocess.Popen(["redis-server", *options], cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            eventually(answers, 60)
            yield url
        finally:
            server.kill()


class Machine:
    """A worker with one slot, whose working, home and temporary folders are its own."""

    def __init__(self, folder, **variables):
        self.name, self.log, self.folders = folder.name, folder / "log", [folder / "work", folder / "tmp"]
        for each in self.folders:
            each.mkdir(parents=True)
        self._variables = environment(MACHINE=self.name, HOME=folder / "work", TMPDIR=folder / "tmp", **variables)
        self._variables.pop("DAGSTER_HOME", None)
        self._process = None

    def start(self):
        if self._process is None:
            options = ["--concurrency=1", f"--hostname={self.name}", "--without-mingle", "--without-gossip"]
            with self.log.open("a") as log:
                self._process = subprocess.Popen(
                    ["celery", "-A", "batch_assets.orchestration.celery", "worker", *options],
                    cwd=self.folders[0],
                    env=self._variables,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )

    def kill(self):
        if self._process is not None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._process = None
