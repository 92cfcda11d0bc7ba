"""A real Ray cluster: a head that runs no work, and worker nodes. For tests/scale/run only."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.support.object_store import is_isolated

_RAY = [sys.executable, "-m", "ray.scripts.scripts"]
_START = [*_RAY, "start", "--block", "--node-ip-address=127.0.0.1", "--disable-usage-stats"]
_START += ["--object-store-memory=300000000"]
_HIDING = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']


class RayCluster:
    def __init__(self, nodes=2):
        assert is_isolated(), "start this with tests/scale/run"
        # The paths of Ray's sockets must be short.
        self._folder = Path(tempfile.mkdtemp(prefix="ray-", dir="/tmp"))
        #: A folder that the worker nodes see as empty, as another machine would.
        self.hidden = self._folder / "hidden"
        self.hidden.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port = free.getsockname()[1]
        #: The standard variables, with which a command reaches this cluster.
        self.env = {
            "RAY_ADDRESS": f"127.0.0.1:{self._port}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
        }
        # By default Ray's workers yield to every other process, which would skew timings.
        self._inherited = {**os.environ, **self.env, "RAY_worker_niceness": "0"}
        self._size, self._processes, self._started = nodes, [], 0

    def __enter__(self):
        try:
            flags = ["--head", f"--port={self._port}", "--include-dashboard=false", "--num-cpus=0"]
            self._start([*_START, *flags, f"--temp-dir={self._folder / 't'}"])
            for _ in range(self._size):
                self.add_node()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        while self._processes:
            self.kill_node()
        shutil.rmtree(self._folder, ignore_errors=True)

    def add_node(self):
        address = f"--address={self.env['RAY_ADDRESS']}"
        self._start([*_HIDING, self.hidden, *_START, address, "--num-cpus=1"])

    def kill_node(self):
        """The newest, with all its processes, as a power cut would."""
        process = self._processes.pop()
        for pid in _family(process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        process.wait()

    def _start(self, command):
        self._started += 1
        log = self._folder / f"node-{self._started}.log"
        # Nodes that share an address would hand out the same ports.
        first = 10_000 + 1000 * self._started
        ports = [f"--min-worker-port={first + 1}", f"--max-worker-port={first + 999}"]
        ports += [f"--dashboard-agent-listen-port={first}"]
        with log.open("w") as file:
            process = subprocess.Popen(
                [*command, *ports],
                stdout=file,
                stderr=file,
                env=self._inherited | {"PYTHONUNBUFFERED": "1"},
                cwd=self._folder,
            )
        self._processes.append(process)
        while "Ray runtime started" not in log.read_text():
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)


def _family(pid):
    children = []
    with suppress(OSError):
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, listing.read_text().split())
    return [pid, *(each for child in children for each in _family(child))]
