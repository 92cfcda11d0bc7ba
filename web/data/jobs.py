"""Runs started from a page. Each has a fresh process, so it uses the app's current code."""

import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from tracegrade import evaluation
from tracegrade.errors import UsageError
from tracegrade.evaluation.inference.options import RunOptions
from tracegrade.evaluation.scoring.options import ScoringOptions
from tracegrade.extractors import Selection
from tracegrade.web.processes import Child, described
from tracegrade.web.settings import Project

_MOST_AT_ONCE = 4
_REPORT_SECONDS = 0.1
_CANCEL_SECONDS = 10


@dataclass(frozen=True)
class Order:
    """What to run: a flow or a model on a dataset, or else nothing but the scoring of traces."""

    scoring: ScoringOptions
    running: RunOptions = field(default_factory=RunOptions)
    flow: str | None = None
    model: str | None = None
    dataset: str = ""
    traces: Selection | None = None


class Job:
    def __init__(self, project: Project, order: Order) -> None:
        self.run_id = evaluation.new_run_id()
        self.stage = "Starting"
        self.done = 0
        self.total: int | None = None
        self.notes: list[str] = []
        #: Why it did not finish.
        self.problem: str | None = None
        self._child = Child(_run, project, order, self.run_id)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    @property
    def is_running(self) -> bool:
        return self._listener.is_alive()

    def cancel(self) -> None:
        """What has been scored is kept."""
        if self.is_running:
            self.problem = "Cancelled."
            self._child.process.terminate()
            self._listener.join(_CANCEL_SECONDS)
            self._child.process.kill()
            self._listener.join(_CANCEL_SECONDS)

    def _listen(self) -> None:
        process, pipe = self._child.process, self._child.pipe
        # Not until the pipe ends: a process that the app forked may hold it open.
        with suppress(EOFError, OSError):
            while process.is_alive() or pipe.poll():
                if pipe.poll(1):
                    vars(self).update(pipe.recv())
        self._child.end(_CANCEL_SECONDS)
        if process.exitcode and not self.problem:
            self.problem = f"The run's process ended with the exit code {process.exitcode}."


class Jobs:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._jobs: dict[str, Job] = {}
        self._lock = threading.Lock()

    def start(self, order: Order) -> Job:
        with self._lock:
            if sum(job.is_running for job in self._jobs.values()) >= _MOST_AT_ONCE:
                raise UsageError(f"{_MOST_AT_ONCE} runs are under way. Wait for one, or cancel it.")
            job = Job(self._project, order)
            self._jobs[job.run_id] = job
        return job

    def get(self, run_id: str) -> Job | None:
        return self._jobs.get(run_id)

    def forget(self, run_id: str) -> None:
        with self._lock:
            self._jobs.pop(run_id, None)

    def close(self) -> None:
        for job in list(self._jobs.values()):
            job.cancel()


class _Reporter:
    """Tells the `Job` of changes, from any thread. The run goes on if nobody listens."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()
        self._notes: list[str] = []
        self._next_progress = 0.0

    def tell(self, **changes: Any) -> None:
        with self._lock, suppress(OSError):
            self._pipe.send(changes)

    def stage(self, stage: str) -> None:
        self.tell(stage=stage, done=0)

    def progress(self, done: int, total: int | None) -> None:
        if done == total or time.monotonic() >= self._next_progress:
            self._next_progress = time.monotonic() + _REPORT_SECONDS
            self.tell(done=done, total=total)

    def note(self, note: str) -> None:
        self._notes.append(note)
        self.tell(notes=self._notes)


def _run(pipe: Connection, project: Project, order: Order, run_id: str) -> None:
    reporter = _Reporter(pipe)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _evaluator(project, order, reporter)(
            store=project.store, run_id=run_id, progress=reporter.progress, on_note=reporter.note
        )
    except KeyboardInterrupt:
        reporter.tell(problem="Cancelled.")
    except Exception as error:
        reporter.tell(problem=described(error))


def _evaluator(project: Project, order: Order, reporter: _Reporter) -> Callable[..., object]:
    if order.traces:
        config = evaluation.load_config(project.evals_config, app=project.app)
        reporter.stage("Scoring")
        return partial(evaluation.eval_run, order.traces, order.scoring, config=config)
    return partial(
        evaluation.eval_flow,
        order.flow,
        order.dataset,
        order.scoring,
        order.running,
        model=order.model,
        app=project.app,
        config=project.evals_config,
        on_stage=reporter.stage,
    )
