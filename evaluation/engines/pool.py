"""Ray's worker processes for one job. One that is lost is replaced, and its work given back."""

import gc
import logging
import socket
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError, RuntimeEnvSetupError

from tracegrade.errors import UsageError
from tracegrade.evaluation.engines import ClusterError
from tracegrade.evaluation.engines.project import Project, pack, unpack

#: Work that has been on so many workers as they died is taken to be what kills them.
MOST_LOSSES = 4
# A worker's next call is at hand when it ends one.
_CALLS_QUEUED = 2
_SECONDS_BEFORE_A_NOTE, _SECONDS_WITHOUT_WORKERS = 60, 600

_log = logging.getLogger(__name__)


class _Process:
    """What runs in a worker: an object for each part of the job."""

    def enter(self, project: Project) -> None:
        gc.set_threshold(100_000)  # As the commands do: rows make no cycles.
        self._project = project
        self._parts: dict[type, object] = {}
        self._explained(project.enter)

    def install(self, kind: type, arguments: bytes) -> None:
        self._parts[kind] = self._explained(lambda: kind(*unpack(arguments)))
        self._explained(self._project.check_code)

    def call(self, kind: type, method: str, *arguments: Any) -> Any:
        return getattr(self._parts[kind], method)(*arguments)

    def _explained(self, step: Callable[[], object]) -> object:
        try:
            return step()
        except UsageError as error:
            raise UsageError(
                f"A Ray worker on {socket.gethostname()} cannot start. {error}"
            ) from None


@dataclass(eq=False)
class Worker:
    #: Its place in the pool, which its replacement takes over.
    place: int
    #: Unique in the job.
    serial: int
    actor: Any
    #: How many in a row were lost in this place before they were ready.
    false_starts: int
    #: Calls under way, oldest first, each with what hears its result. Set-up has no hearer.
    calls: deque[tuple[Any, Callable[[Any], None] | None]] = field(default_factory=deque)

    @property
    def is_ready(self) -> bool:
        return all(on_done for _, on_done in self.calls)


class Pool:
    """For one thread. Every callback is made from `wait`."""

    def __init__(self, size: int, project: Project) -> None:
        self.size = size
        #: Each is told of a lost worker. No result of that worker is heard afterwards.
        self.on_lost: list[Callable[[Worker], None]] = []
        self._project = project
        self._actors: Any = ray.remote(_Process).options(num_cpus=1)
        self._parts: list[tuple[type, Callable[[Worker], tuple[Any, ...]]]] = []
        self._started = 0
        self._workers = [self._start(place, 0) for place in range(size)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            ray.kill(worker.actor)

    def install(self, kind: type, arguments: Callable[[Worker], tuple[Any, ...]]) -> None:
        """Make an object of this class in each worker, and in each that comes later."""
        self._parts.append((kind, arguments))
        for worker in self._workers:
            worker.calls.append((worker.actor.install.remote(kind, pack(arguments(worker))), None))

    def free_worker(self) -> Worker | None:
        """Never one that still waits for a CPU, as it might for ever."""
        free = (one for one in self._workers if one.is_ready and len(one.calls) < _CALLS_QUEUED)
        return min(free, key=lambda worker: len(worker.calls), default=None)

    def call(
        self,
        worker: Worker,
        kind: type,
        method: str,
        *arguments: Any,
        on_done: Callable[[Any], None],
    ) -> None:
        worker.calls.append((worker.actor.call.remote(kind, method, *arguments), on_done))

    def wait(self) -> None:
        """Deal with the next call that ends. Raises what it raised."""
        oldest = {worker.calls[0][0]: worker for worker in self._workers if worker.calls}
        began, has_said = time.monotonic(), False
        while not (ended := ray.wait(list(oldest), timeout=1)[0]):
            if any(worker.is_ready for worker in self._workers):
                continue
            waited = time.monotonic() - began
            if waited > _SECONDS_WITHOUT_WORKERS:
                raise ClusterError(f"Ray has had no CPU for a worker in {waited / 60:.0f} minutes.")
            if waited > _SECONDS_BEFORE_A_NOTE and not has_said:
                _log.warning("Waiting for Ray to start a worker. `ray status` shows its free CPUs.")
                has_said = True
        worker = oldest[ended[0]]
        try:
            result = ray.get(ended[0])
        except RayTaskError as error:
            raise (
                error.cause if isinstance(error.cause, UsageError | OSError) else error
            ) from None
        except RuntimeEnvSetupError as error:
            raise ClusterError(f"Ray cannot set up a worker: {error}") from None
        except RayError as error:
            self._replace(worker, error)
        else:
            if on_done := worker.calls.popleft()[1]:
                on_done(result)

    def _start(self, place: int, false_starts: int) -> Worker:
        self._started += 1
        worker = Worker(place, self._started, self._actors.remote(), false_starts)
        worker.calls.append((worker.actor.enter.remote(self._project), None))
        for kind, arguments in self._parts:
            worker.calls.append((worker.actor.install.remote(kind, pack(arguments(worker))), None))
        return worker

    def _replace(self, lost: Worker, error: RayError) -> None:
        ray.kill(lost.actor)  # If it is only cut off, it must not go on spending.
        false_starts = 0 if lost.is_ready else lost.false_starts + 1
        if false_starts >= MOST_LOSSES:
            raise ClusterError(f"{false_starts} Ray workers in a row died as they started: {error}")
        _log.warning("A Ray worker was lost. Its unfinished work goes to another.")
        self._workers[lost.place] = self._start(lost.place, false_starts)
        for hear in self.on_lost:
            hear(lost)
