"""The user's code and settings, as a worker needs them to give the same results."""

import hashlib
import os
import site
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ray import cloudpickle

from tracegrade.apps import load_app
from tracegrade.dialects.registry import DIALECTS_VARIABLE
from tracegrade.errors import UsageError
from tracegrade.evaluation.config import Config

CODE_HINT = "Put the same code at the same path on every node, or add --send-folder."

_INSTALLED = (sys.prefix, sys.base_prefix, site.getusersitepackages())


@dataclass(frozen=True)
class Project:
    folder: str
    #: Whether Ray gives each node a copy of the folder, and starts the workers in it.
    is_sent: bool
    app: str | None
    import_paths: list[str]
    #: The user's modules that are loaded, each with a digest of its file.
    digests: dict[str, str]
    release: str

    @classmethod
    def of(cls, config: Config, *, is_sent: bool) -> "Project":
        folder = Path.cwd()

        def portable(path: str) -> str:
            whole = Path(path).resolve()
            return str(whole.relative_to(folder) if whole.is_relative_to(folder) else whole)

        app = portable(config.app) if config.app and config.app.endswith(".py") else config.app
        paths = [portable(path) for path in sys.path if not _is_installed(path)]
        return cls(str(folder), is_sent, app, paths, _own_modules(), version("tracegrade"))

    def enter(self) -> None:
        """In a worker: stand where the command stands, and load the app."""
        if (own := version("tracegrade")) != self.release:
            raise UsageError(f"It has tracegrade {own}, and this machine {self.release}.")
        if not self.is_sent and os.path.isdir(self.folder):
            os.chdir(self.folder)
        sys.path[:0] = map(os.path.abspath, self.import_paths)
        os.environ.pop(DIALECTS_VARIABLE, None)  # The command's own dialects are handed over.
        if self.app:
            import_code(self.app)

    def check_code(self) -> None:
        for name, digest in _own_modules().items():
            if self.digests.get(name, digest) != digest:
                file = sys.modules[name].__file__
                raise UsageError(f"Its {file} differs from this machine's. {CODE_HINT}")


def import_code(file_or_module: str) -> None:
    try:
        load_app(file_or_module)
    except UsageError as error:
        raise UsageError(f"{str(error).rstrip('.')}. {CODE_HINT}") from None


def pack(value: object) -> bytes:
    """Functions of a script or a notebook travel whole; those of a module, by name."""
    try:
        return cloudpickle.dumps(value)
    except Exception as error:
        raise UsageError(
            f"Cannot send your code to Ray's workers: {error}. Define metrics, extractors, "
            "dialects and models at the top level of a module, which the workers can import."
        ) from None


def unpack(packed: bytes) -> Any:
    try:
        return cloudpickle.loads(packed)
    except (ImportError, AttributeError) as error:
        raise UsageError(f"{error}. {CODE_HINT}") from None


def variables(names: Iterable[str]) -> dict[str, str | None]:
    """Settings that belong together: if this process has none of them, each node keeps its own.

    They are sent with a call, not in Ray's runtime environment, which its dashboard shows.
    """
    values = {name: os.environ.get(name) for name in names}
    return values if any(values.values()) else {}


def set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _is_installed(path: str) -> bool:
    return any(Path(path).is_relative_to(place) for place in _INSTALLED)


def _own_modules() -> dict[str, str]:
    digests = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if name.partition(".")[0] in ("tracegrade", "__main__", "__mp_main__"):
            continue
        if isinstance(file, str) and not _is_installed(file) and os.path.isfile(file):
            digests[name] = hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return digests
