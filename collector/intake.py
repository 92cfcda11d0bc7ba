"""From a request's body to its answer. HTTP and gRPC are thin shells over `Intake.export`."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from tracegrade.collector import bodies
from tracegrade.collector.config import MIB, Config
from tracegrade.collector.decoding import Rejection
from tracegrade.collector.group_commit import GROUPS_AT_ONCE, GroupCommit
from tracegrade.collector.ingestion import as_protobuf, ingest_batch
from tracegrade.collector.monitor import Monitor, logger
from tracegrade.collector.refusals import NotCommittedError, RefusalError, TooSlowError
from tracegrade.collector.signals import Encoding, Signal
from tracegrade.store import Store

_Outcome = Rejection | RefusalError | None


class Intake:
    """Belongs to one event loop."""

    def __init__(self, store: Store, config: Config) -> None:
        self.in_flight = bodies.InFlight(config.limits.max_in_flight_mib * MIB)
        self.monitor = Monitor(lambda: self.in_flight.bytes)
        self.read_timeout = config.limits.read_timeout.total_seconds()
        self._ingest = partial(ingest_batch, store, redaction=config.redaction, imported=False)
        self._groups = GroupCommit(self._commit)
        self._committers = ThreadPoolExecutor(GROUPS_AT_ONCE, "tracegrade-commit")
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
        run = asyncio.get_running_loop().run_in_executor
        self._groups.unpacking += 1
        try:
            if codec:
                body = await run(self._inflaters, bodies.inflate, body, codec, claim)
            if encoding == "json":
                body = await run(self._json_reader, as_protobuf, body, signal, encoding)
        finally:
            self._groups.unpacking -= 1
        outcome = await self._groups.submit(signal, body)
        if isinstance(outcome, RefusalError):
            raise outcome.detached()
        response = signal.response()
        if outcome:
            count_field = response.partial_success.DESCRIPTOR.fields_by_number[1].name
            setattr(response.partial_success, count_field, outcome.count)
            response.partial_success.error_message = outcome.message
        return response

    async def close(self) -> None:
        await self._groups.drain()
        for executor in (self._inflaters, self._json_reader, self._committers):
            executor.shutdown(cancel_futures=True)

    async def _commit(self, signal: Signal, group: list[bytes]) -> list[_Outcome]:
        started = time.monotonic()
        try:
            result = await asyncio.get_running_loop().run_in_executor(
                self._committers, self._ingest, group, signal
            )
        except Exception as error:
            self.monitor.commit_failed()
            return [as_refusal(error)] * len(group)
        self.monitor.committed(signal, result, time.monotonic() - started)
        refusals = {at: as_refusal(failure) for at, failure in result.failures.items()}
        return [refusals.get(at) or result.rejections.get(at) for at in range(len(group))]


def as_refusal(error: Exception) -> RefusalError:
    """Whatever is not the request's fault is worth a retry. The result holds no traceback."""
    if isinstance(error, RefusalError):
        return error.detached()
    if not isinstance(error, OSError | MemoryError):
        logger.error("A request failed unexpectedly.", exc_info=error)
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return NotCommittedError(f"The request could not be stored: {cause.rstrip('.')}.")
