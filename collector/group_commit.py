"""Group commit: while one commit runs, arrivals gather, and the next writes them all."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from tracegrade.collector.ingestion import BATCH_BYTES, batches
from tracegrade.collector.signals import Signal

Outcome = TypeVar("Outcome")

#: Decoding holds the GIL; compressing and syncing do not. So groups overlap.
GROUPS_AT_ONCE = 2
#: Below this, a second commit beside the running one costs more than waiting for it.
_OVERLAP_FROM_BYTES = 2**20
#: A commit has a fixed cost of some milliseconds, so it is worth waiting a little for the senders
#: that were just answered, and longer for requests that are here already. A lone one never waits.
_WAIT_FOR_SENDERS = 0.01
_WAIT_FOR_UNPACKING = 0.05


@dataclass(eq=False)
class _Request(Generic[Outcome]):
    signal: Signal
    body: bytes
    outcome: asyncio.Future[Outcome]


class GroupCommit(Generic[Outcome]):
    """`commit` gives an outcome for each body of a group, and never raises."""

    def __init__(self, commit: Callable[[Signal, list[bytes]], Awaitable[list[Outcome]]]) -> None:
        #: Requests that have arrived and will be submitted shortly.
        self.unpacking = 0
        self._commit = commit
        self._waiting: list[_Request[Outcome]] = []
        self._running: dict[asyncio.Task[list[Outcome]], list[_Request[Outcome]]] = {}
        self._waiting_bytes = self._running_bytes = 0
        self._senders_last_time = 1
        self._patience: asyncio.TimerHandle | None = None

    async def submit(self, signal: Signal, body: bytes) -> Outcome:
        request: _Request[Outcome] = _Request(signal, body, asyncio.Future())
        self._waiting.append(request)
        self._waiting_bytes += len(body)
        self._start_groups()
        try:
            return await asyncio.shield(request.outcome)
        except asyncio.CancelledError:
            # The sender gave up, but its bytes are held, and so must count, until they are written.
            await asyncio.shield(request.outcome)
            raise

    async def drain(self) -> None:
        while self._waiting or self._running:
            self._start_groups(is_due=True)
            await asyncio.wait(self._running)

    def _start_groups(self, is_due: bool = False) -> None:
        if is_due:
            self._forget_patience()
        is_heavy = self._waiting_bytes + self._running_bytes >= _OVERLAP_FROM_BYTES
        at_once = GROUPS_AT_ONCE if is_heavy else 1
        while self._waiting and len(self._running) < at_once:
            is_full = self._waiting_bytes >= BATCH_BYTES
            if is_due or is_full or len(self._waiting) >= self._senders_last_time // at_once:
                self._forget_patience()
                self._start_group()
            else:
                seconds = _WAIT_FOR_UNPACKING if self.unpacking else _WAIT_FOR_SENDERS
                loop = asyncio.get_running_loop()
                self._patience = self._patience or loop.call_later(
                    seconds, self._start_groups, True
                )
                return

    def _forget_patience(self) -> None:
        if self._patience:
            self._patience.cancel()
            self._patience = None

    def _start_group(self) -> None:
        signal = self._waiting[0].signal
        alike = (request for request in self._waiting if request.signal is signal)
        group = next(batches(alike, lambda request: len(request.body)))
        taken, bodies = set(group), [request.body for request in group]
        self._waiting = [request for request in self._waiting if request not in taken]
        self._waiting_bytes -= sum(map(len, bodies))
        self._running_bytes += sum(map(len, bodies))
        task = asyncio.ensure_future(self._commit(signal, bodies))
        self._running[task] = group
        task.add_done_callback(self._answer)

    def _answer(self, task: asyncio.Task[list[Outcome]]) -> None:
        running = sum(map(len, self._running.values()))
        self._senders_last_time = running + len(self._waiting) + self.unpacking
        group = self._running.pop(task)
        self._running_bytes -= sum(len(request.body) for request in group)
        for request, outcome in zip(group, task.result(), strict=True):
            request.outcome.set_result(outcome)
        self._start_groups()
