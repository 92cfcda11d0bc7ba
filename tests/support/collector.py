"""Load captured traces into a store, and run a real collector."""

import http.client
import re
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from tests.support.commands import REPOSITORY, TRACEGRADE, in_background
from tracegrade.collector import import_files
from tracegrade.store import Store

TRACES = REPOSITORY / "tests" / "traces"
CAPTURES = sorted(path.parent.name for path in TRACES.glob("*/expected.json"))

_READY = re.compile(r"Receiving OTLP over (?:HTTP at (\S+) )?(?:and )?(?:gRPC at (\S+) )?into .*\n")


def capture_files(name):
    """The request bodies of one folder of tests/traces, in arrival order."""
    return sorted((TRACES / name).glob("[0-9]*"))


def load_traces(store, *names):
    """Import folders of tests/traces into a Store, or into a new one at a path. Returns it."""
    store = Store.open(store, create=True)
    import_files(store, [path for name in names for path in capture_files(name)])
    return store


@dataclass
class Served:
    process: subprocess.Popen
    log_file: Path
    url: str | None = None
    grpc: str | None = None

    @property
    def http(self):
        """HOST:PORT, with which to start another in its place."""
        return urlsplit(self.url).netloc

    @property
    def log(self):
        return self.log_file.read_text()


@contextmanager
def serving(store, *flags, http="127.0.0.1:0", grpc="127.0.0.1:0", env=None, program=TRACEGRADE):
    """A `tracegrade serve` process that is ready. Leaving sends SIGTERM, unless it has ended."""
    addresses = [f"--{name}={at}" for name, at in (("http", http), ("grpc", grpc)) if at]
    command = [*program, "serve", "--store", store, *addresses, *flags]
    with tempfile.NamedTemporaryFile() as log, in_background(command, log, env=env) as process:
        served = Served(process, Path(log.name))
        while not (ready := _READY.search(served.log)):
            assert process.poll() is None, served.log
            time.sleep(0.01)
        served.url, served.grpc = ready.groups()
        yield served


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def post(url, body, headers=None, *, path="/v1/traces", method="POST", tls=None):
    """One request, as protobuf unless `headers` say otherwise. An iterator is sent in chunks."""
    place = urlsplit(url).netloc
    connection = (
        http.client.HTTPSConnection(place, context=tls, timeout=120)
        if tls
        else http.client.HTTPConnection(place, timeout=120)
    )
    with closing(connection):
        headers = {"Content-Type": "application/x-protobuf", **(headers or {})}
        connection.request(method, path, body, headers)
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
