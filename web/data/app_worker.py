"""A process that holds the user's app, replaced whenever the app's files change."""

import os
import sys
import sysconfig
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from tracegrade.errors import UsageError
from tracegrade.web.processes import Child, described
from tracegrade.web.settings import Project

if TYPE_CHECKING:
    from tracegrade.evaluation import Config

P = ParamSpec("P")
T = TypeVar("T")

_ANSWER_SECONDS = 120
_SETTINGS_FILES = ("evals.yaml", "evals.yml", "genkit-tools.conf.js")


class AppWorker:
    """The UI never imports the app itself, so an app that crashes or hangs costs one answer."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._lock = threading.Lock()
        self._child: Child | None = None
        self._loaded_files: dict[str, int | None] = {}

    def ask(
        self,
        question: Callable[Concatenate["Config", str, P], T],
        *arguments: P.args,
        **keywords: P.kwargs,
    ) -> T:
        """`question(config, store, ...)`, called where the app is loaded."""
        with self._lock:
            if any(_changed_at(path) != seen for path, seen in self._loaded_files.items()):
                self.close()
            child = self._child = self._child or Child(_answer_questions, self._project)
            try:
                child.pipe.send((question, arguments, keywords))
                if not child.pipe.poll(_ANSWER_SECONDS):
                    self.close()
                    raise UsageError(f"Your app gave no answer in {_ANSWER_SECONDS} s.")
                answer, problem, self._loaded_files = child.pipe.recv()
            except (EOFError, OSError):
                self.close()
                raise UsageError("The process that loads your app ended. See its log.") from None
            if not self._loaded_files:  # It failed to load, and may be mended by the next page.
                self.close()
        if problem is not None:
            raise UsageError(problem)
        return answer

    def close(self) -> None:
        child, self._child, self._loaded_files = self._child, None, {}
        if child:
            child.end(patience=0)


def _answer_questions(pipe: Connection, project: Project) -> None:
    from tracegrade.evaluation import load_config

    config = None
    files: dict[str, int | None] = {}
    with suppress(EOFError, OSError):
        while True:
            question, arguments, keywords = pipe.recv()
            answer: Any = None
            problem = None
            try:
                config = config or load_config(project.evals_config, app=project.app)
                answer = question(config, project.store, *arguments, **keywords)
            except Exception as error:
                problem = described(error)
            if config:
                files |= {path: _changed_at(path) for path in _users_files(project) - files.keys()}
            pipe.send((answer, problem, files))


def _users_files(project: Project) -> set[str]:
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    modules = (vars(module).get("__file__") for module in list(sys.modules.values()) if module)
    own = {path for path in modules if isinstance(path, str) and not path.startswith(libraries)}
    return own | {*_SETTINGS_FILES, *([str(project.evals_config)] if project.evals_config else [])}


def _changed_at(path: str) -> int | None:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return None
