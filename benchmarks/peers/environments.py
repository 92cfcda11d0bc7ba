"""Each peer's pinned version, in a virtual environment of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Peer:
    name: str
    package: str
    version: str
    #: Its other parts, and libraries whose later releases break it.
    also_pinned: tuple[str, ...]
    #: Switches off its usage reports and downloads.
    quiet: dict[str, str]

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


PHOENIX = Peer(
    "Phoenix",
    "arize-phoenix",
    "20.26.1",
    ("arize-phoenix-client==3.5.0", "arize-phoenix-evals==3.9.4", "opentelemetry-sdk==1.45.3"),
    {"PHOENIX_TELEMETRY_ENABLED": "false", "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false"},
)
MLFLOW = Peer(
    "MLflow",
    "mlflow",
    "3.19.0",
    (),
    {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": ""},
)
RAGAS = Peer(
    "ragas", "ragas", "0.4.3", ("langchain-community==0.4.1",), {"RAGAS_DO_NOT_TRACK": "true"}
)
PEERS = {peer.name.lower(): peer for peer in (PHOENIX, MLFLOW, RAGAS)}


@dataclass
class Environment:
    folder: Path
    #: None is tracegrade, which is installed already.
    peer: Peer | None = None

    @property
    def variables(self) -> dict[str, str]:
        """None of the caller's own settings, which could send a peer to a real store."""
        path = f"{self.folder / 'bin'}{os.pathsep}{os.environ['PATH']}"
        return {"HOME": os.environ["HOME"], "PATH": path, **(self.peer.quiet if self.peer else {})}

    def install(self) -> None:
        assert self.peer
        pins = [f"{self.peer.package}=={self.peer.version}", *self.peer.also_pinned]
        installed = self.folder / "installed.txt"
        if installed.exists() and installed.read_text().split() == pins:
            return
        print(f"Installing {self.peer} in {self.folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", self.folder], check=True)
        pip = [self.folder / "bin" / "python", "-m", "pip", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "--quiet", *pins], stdout=sys.stderr, check=True)
        installed.write_text("\n".join(pins))

    def run_client(self, name: str, *arguments: object, cwd: Path, **variables: str) -> Any:
        """Run a script of clients/. Libraries print, so its JSON is the last line."""
        script = Path(__file__).with_name("clients") / f"{name}.py"
        command = [self.folder / "bin" / "python", script, *map(str, arguments)]
        done = subprocess.run(command, cwd=cwd, env=self.variables | variables, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{script.name} failed:\n{done.stderr.decode()}")
        return json.loads(done.stdout.splitlines()[-1])


OURS = Environment(Path(sys.prefix))
