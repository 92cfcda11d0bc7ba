"""What the judge has used, and the cap on what it may."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from tracegrade.metrics.scores import CostCapReached, JudgeStopped


@dataclass(slots=True)
class Tally:
    """In a dry run, what a real one would use."""

    #: Requests that were answered, well or badly.
    calls: int = 0
    #: Replies that came from the cache or from an identical call in flight.
    cached: int = 0
    retries: int = 0
    prompt_chars: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    #: None once a call has no known price.
    cost_usd: float | None = 0.0
    #: Whether some tokens are estimates: in a dry run, or when the server reported none.
    estimated: bool = False


@dataclass(frozen=True, slots=True)
class Use:
    """What one call used, or is expected to."""

    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None
    estimated: bool = False


class Spending:
    def __init__(self, cap: float | None) -> None:
        self.tally = Tally()
        self._cap = cap
        self._spent = 0.0
        self._reserved: list[float] = []
        self._worst_overrun: float | None = None
        self._settled = asyncio.Event()

    def record(self, prompt: str, used: Use, expected: Use) -> None:
        tally = self.tally
        tally.calls += 1
        tally.prompt_chars += len(prompt)
        tally.input_tokens += used.input_tokens
        tally.output_tokens += used.output_tokens
        tally.estimated |= used.estimated
        self._spent += used.cost_usd or 0.0
        tally.cost_usd = None if None in (tally.cost_usd, used.cost_usd) else self._spent
        overrun = (used.cost_usd or 0.0) / expected.cost_usd if expected.cost_usd else 0.0
        self._worst_overrun = max(self._worst_overrun or 0.0, overrun)

    @asynccontextmanager
    async def reserve(self, expected: Use) -> AsyncIterator[float | None]:
        """Hold a call's likely cost against the cap while it runs, or raise CostCapReached."""
        if self._cap is None:
            yield expected.cost_usd
            return
        if expected.cost_usd is None:
            raise JudgeStopped(
                "A cost cap cannot be kept with vertexai/ metrics: they have no known price."
            )
        while True:
            # Nobody knows beforehand how long a model thinks. So the first call goes alone, and
            # each later one is expected to overrun its estimate as far as any has so far.
            is_first = self._worst_overrun is None
            amount = expected.cost_usd * (self._worst_overrun or 1.0)
            fits = self._spent + sum(self._reserved) + amount <= self._cap
            if fits and not (is_first and self._reserved):
                break
            if not self._reserved:
                raise CostCapReached(
                    f"The cost cap of ${self._cap:g} is reached: ${self._spent:.4f} is spent, "
                    f"and the next call could cost ${amount:.4f}."
                )
            self._settled.clear()
            await self._settled.wait()
        self._reserved.append(amount)
        try:
            yield amount
        finally:
            self._reserved.remove(amount)
            self._settled.set()
