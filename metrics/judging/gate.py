"""How many calls are on the wire, and how fast they start."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Gate:
    """Lets `width` calls through at once. It halves on a rate limit and widens with successes."""

    def __init__(self, widest: int, requests_per_minute: float | None) -> None:
        self.width = float(widest)
        self._widest = widest
        self._interval = 60 / requests_per_minute if requests_per_minute else 0.0
        self._in_flight = 0
        self._queue = asyncio.Lock()
        self._room = asyncio.Event()
        self._next_start = 0.0
        self._narrowed_at = 0.0

    @asynccontextmanager
    async def passage(self) -> AsyncIterator[float]:
        """Wait for a turn. Yields the time at which the call starts."""
        async with self._queue:
            while self._in_flight >= int(self.width):
                self._room.clear()
                await self._room.wait()
            if (early := self._next_start - time.monotonic()) > 0:
                await asyncio.sleep(early)
            started = time.monotonic()
            self._next_start = started + self._interval
            self._in_flight += 1
        try:
            yield started
        finally:
            self._in_flight -= 1
            self._room.set()

    def narrow(self, started: float) -> None:
        # Calls that were already under way are refused for the same excess: count it once.
        if started > self._narrowed_at:
            self.width = max(1.0, self.width / 2)
            self._narrowed_at = time.monotonic()

    def widen(self) -> None:
        self.width = min(float(self._widest), self.width + 1 / self.width)
