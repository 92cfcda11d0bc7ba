"""How each trace store is started, counted and tidied. All three serve their web UI too."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from pathlib import Path

from duckdb import DuckDBPyConnection

from benchmarks.peers.environments import Environment
from tracegrade.store import compact, connect

#: The network namespace is new, so every port is free.
PORT = 4318
ADDRESS = f"127.0.0.1:{PORT}"
_PATIENCE_SECONDS = 300


@dataclass
class Server:
    environment: Environment
    #: Holds the stored data and nothing else.
    folder: Path

    client = ""
    health_url = f"http://{ADDRESS}/healthz"
    headers = ()
    note = ""

    def command(self) -> list[str]:
        raise NotImplementedError

    def settings(self) -> dict[str, str]:
        return {}

    @property
    def data(self) -> Path:
        return self.folder

    def stored_spans(self) -> int:
        with closing(sqlite3.connect(f"{self.data.as_uri()}?mode=ro", uri=True)) as database:
            return database.execute("SELECT count(*) FROM spans").fetchone()[0]

    def tidy(self) -> None:
        with closing(sqlite3.connect(self.data)) as database:
            database.execute("VACUUM")

    def disk_bytes(self) -> int:
        return sum(file.stat().st_size for file in self.folder.rglob("*") if file.is_file())

    @contextmanager
    def running(self) -> Iterator[int]:
        """Gives the process id, once the server answers."""
        self.folder.mkdir(exist_ok=True)
        log = self.folder.with_suffix(".log")
        with log.open("w") as output:
            process = subprocess.Popen(
                self.command(),
                cwd=self.folder,
                env=self.environment.variables | self.settings(),
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not self._answers():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{self.command()} did not start:\n{log.read_text()}")
                time.sleep(0.02)
            yield process.pid
        finally:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGTERM)
                process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _answers(self) -> bool:
        with (
            suppress(OSError),
            urllib.request.urlopen(self.health_url, None, 5),
        ):
            return True
        return False


class Tracegrade(Server):
    client = "ask_tracegrade"
    # The UI is ready after the collector, and the peers start theirs too.
    health_url = "http://localhost:4000/static/icon.svg"

    def command(self) -> list[str]:
        flags = [f"--store={self.data}", f"--http={ADDRESS}"]
        return [sys.executable, "-m", "tracegrade.cli", "start", *flags]

    @cached_property
    def _connection(self) -> DuckDBPyConnection:
        return connect(self.data)

    def stored_spans(self) -> int:
        return self._connection.execute("SELECT count(*) FROM spans").fetchall()[0][0]

    def tidy(self) -> None:
        compact(self.data, grace=timedelta(0))


class Phoenix(Server):
    client = "ask_phoenix"

    @property
    def data(self) -> Path:
        return self.folder / "phoenix.db"

    def command(self) -> list[str]:
        return ["phoenix", "serve"]

    def settings(self) -> dict[str, str]:
        place = {"PHOENIX_HOST": "127.0.0.1", "PHOENIX_PORT": str(PORT)}
        # By default it refuses requests while 20,000 spans wait to be stored.
        queue = {"PHOENIX_MAX_SPANS_QUEUE_SIZE": str(10**9)}
        return {"PHOENIX_WORKING_DIR": str(self.folder), **place, **queue}


class MLflow(Server):
    """One sender keeps one worker busy, so more workers and job runners would only cost it."""

    client = "ask_mlflow"
    health_url = f"http://{ADDRESS}/health"
    headers = ("x-mlflow-experiment-id: 0",)
    note = "One worker, no job runners"

    @property
    def data(self) -> Path:
        return self.folder / "mlflow.db"

    def command(self) -> list[str]:
        flags = ["--host=127.0.0.1", f"--port={PORT}", "--workers=1"]
        return ["mlflow", "server", *flags, f"--backend-store-uri=sqlite:///{self.data}"]

    def settings(self) -> dict[str, str]:
        return {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
