"""Group commit: while one commit runs, arrivals gather, and the next writes them all.

HTTP and gRPC are thin shells over `Intake.export`. All of this runs on one event loop.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from tracegrade.collector import bodies
from tracegrade.collector.config import MIB, Config
from tracegrade.collector.decoding import Rejection
from tracegrade.collector.ingestion import Ingested, as_protobuf, batches, ingest_batch
from tracegrade.collector.monitor import Monitor, logger
from tracegrade.collector.refusals import NotCommittedError, RefusalError, TooSlowError
from tracegrade.collector.signals import Encoding, Signal
from tracegrade.store import Store

#: Decoding holds the GIL; compressing and syncing do not. So groups overlap.
_GROUPS_AT_ONCE = 2
#: Below this, a second commit beside the running one costs more than waiting for it.
_WORTH_OVERLAPPING = MIB


@dataclass
class _Waiting:
    signal: Signal
    body: bytes
    outcome: asyncio.Future[Rejection | RefusalError | None]


class Intake:
    def __init__(self, store: Store, config: Config) -> None:
        self.in_flight = bodies.InFlight(config.limits.max_in_flight_mib * MIB)
        self.monitor = Monitor(lambda: self.in_flight.bytes)
        self.read_timeout = config.limits.read_timeout.total_seconds()
        self._ingest = partial(ingest_batch, store, redaction=config.redaction, imported=False)
        self._waiting: deque[_Waiting] = deque()
        self._running: set[asyncio.Task[None]] = set()
        self._uncommitted_bytes = 0
        self._committers = ThreadPoolExecutor(_GROUPS_AT_ONCE, "tracegrade-commit")
        self._inflaters = ThreadPoolExecutor(2, "tracegrade-inflate")
        # One, as parsed JSON is many times the size of its text, and needs the GIL throughout.
        self._json_reader = ThreadPoolExecutor(1, "tracegrade-json")

    @asynccontextmanager
    async def reading(self) -> AsyncIterator[None]:
        """The time that a sender has for one body."""
        try:
            async with asyncio.timeout(self.read_timeout):
                yield
        except TimeoutError:
            raise TooSlowError(f"The request did not arrive in {self.read_timeout:g} s.") from None

    async def export(
        self,
        signal: Signal,
        body: bytes,
        claim: bodies.Claim,
        *,
        encoding: Encoding = "protobuf",
        codec: str | None = None,
    ) -> Any:
        """The response message, once the request is on disk. Raises a RefusalError if it is not."""
        loop = asyncio.get_running_loop()
        if codec:
            body = await loop.run_in_executor(self._inflaters, bodies.inflate, body, codec, claim)
        if encoding == "json":
            body = await loop.run_in_executor(
                self._json_reader, as_protobuf, body, signal, encoding
            )
        waiting = _Waiting(signal, body, loop.create_future())
        self._waiting.append(waiting)
        self._uncommitted_bytes += len(body)
        loop.call_soon(self._start_groups)
        try:
            outcome = await asyncio.shield(waiting.outcome)
        except asyncio.CancelledError:
            # The sender gave up, but its bytes are held, and so counted, until they are written.
            await asyncio.shield(waiting.outcome)
            raise
        if isinstance(outcome, RefusalError):
            # A copy: one that is raised holds this frame, and the body with it, in a cycle.
            raise type(outcome)(*outcome.args)
        response = signal.response()
        if outcome:
            count_field = response.partial_success.DESCRIPTOR.fields_by_number[1].name
            setattr(response.partial_success, count_field, outcome.count)
            response.partial_success.error_message = outcome.message
        return response

    async def close(self) -> None:
        while self._running:
            await asyncio.wait(self._running)
        for executor in (self._inflaters, self._json_reader, self._committers):
            executor.shutdown(cancel_futures=True)

    def _start_groups(self) -> None:
        allowed = _GROUPS_AT_ONCE if self._uncommitted_bytes >= _WORTH_OVERLAPPING else 1
        while self._waiting and len(self._running) < allowed:
            signal = self._waiting[0].signal
            alike = (waiting for waiting in self._waiting if waiting.signal is signal)
            group = next(batches(alike, lambda waiting: len(waiting.body)))
            taken = set(map(id, group))
            self._waiting = deque(waiting for waiting in self._waiting if id(waiting) not in taken)
            task = asyncio.create_task(self._commit(signal, group))
            self._running.add(task)
            task.add_done_callback(self._finished)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._running.discard(task)
        self._start_groups()

    async def _commit(self, signal: Signal, group: list[_Waiting]) -> None:
        encoded = [waiting.body for waiting in group]
        started = time.monotonic()
        try:
            result = await asyncio.get_running_loop().run_in_executor(
                self._committers, self._ingest, encoded, signal
            )
        except Exception as error:
            self.monitor.commit_failed()
            result = Ingested(failures=dict.fromkeys(range(len(group)), as_refusal(error)))
        else:
            self.monitor.committed(signal, result, time.monotonic() - started)
        self._uncommitted_bytes -= sum(map(len, encoded))
        for position, waiting in enumerate(group):
            failure = result.failures.get(position)
            waiting.outcome.set_result(
                as_refusal(failure) if failure else result.rejections.get(position)
            )


def as_refusal(error: Exception) -> RefusalError:
    """Whatever is not the request's fault is worth a retry. The result holds no traceback."""
    if isinstance(error, RefusalError):
        return type(error)(*error.args)
    if not isinstance(error, OSError | MemoryError):
        logger.error("A request failed unexpectedly.", exc_info=error)
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return NotCommittedError(f"The request could not be stored: {cause.rstrip('.')}.")
