"""See a request through rate limits, time-outs and server errors, or say why it cannot be."""

import asyncio
import logging
import random
import time
from itertools import count
from typing import NoReturn

from tracegrade.errors import UsageError
from tracegrade.metrics.judging.gate import Gate
from tracegrade.metrics.judging.requests import Reply, Request
from tracegrade.metrics.judging.settings import JudgeSettings
from tracegrade.metrics.judging.spending import Tally
from tracegrade.metrics.scores import JudgeStopped, MetricError

FIRST_DELAY = 0.5
LONGEST_DELAY = 20.0
#: Seconds of nothing but rate limits that end a run: a per-minute quota has reset twice by then.
PATIENCE = 130.0
_LONGEST_SERVER_DELAY = 900.0
_FEWEST_FAILURES_THAT_STOP = 16
_DELAY_WORTH_A_MESSAGE = 10.0

_log = logging.getLogger(__name__)


class Retrier:
    def __init__(self, settings: JudgeSettings, tally: Tally) -> None:
        self._settings = settings
        self._tally = tally
        self._gate = Gate(settings.concurrency, settings.requests_per_minute)
        self._refused_since: float | None = None
        self._failures_in_a_row = 0
        self._quiet_until = 0.0
        self._stop_reason = ""
        self._stopped = asyncio.Event()

    def _raise_if_stopped(self) -> None:
        if self._stopped.is_set():
            raise JudgeStopped(self._stop_reason)

    async def send(self, request: Request) -> Reply:
        """The reply; or MetricError if this request fails, or JudgeStopped if all would."""
        from tracegrade.models import FailureKind, classify_failure

        failures = 0
        for attempt in count():
            async with self._gate.passage() as started:
                self._raise_if_stopped()
                try:
                    reply = await request.send()
                except (JudgeStopped, UsageError) as error:
                    self._stop(str(error))
                except Exception as error:
                    failure = classify_failure(error)
                    if failure.kind is FailureKind.RATE_LIMIT:
                        self._gate.narrow(started)
                else:
                    self._gate.widen()
                    self._refused_since, self._failures_in_a_row = None, 0
                    return reply

            who, cause = f"The judge {request.model}", failure.message
            match failure.kind:
                case FailureKind.RATE_LIMIT:
                    self._note_refusal(who, cause, started, failure.retry_after or 0.0)
                case FailureKind.TRANSIENT if failures < self._settings.retries:
                    failures += 1
                case FailureKind.BAD_KEY:
                    self._stop(f"{who} refused the key or credentials: {cause}")
                case FailureKind.QUOTA_SPENT:
                    self._stop(f"{who} has no quota left: {cause}")
                case FailureKind.UNKNOWN_MODEL:
                    self._stop(f"{who} was not found: {cause}")
                case FailureKind.UNSUPPORTED_PARAMETER if failure.parameter:
                    self._stop(f"{who} refuses the setting {failure.parameter}: {cause}")
                case FailureKind.CONTEXT_TOO_LONG:
                    raise MetricError(f"The row is too long for the judge's context: {cause}")
                case FailureKind.TRANSIENT:
                    self._note_outage(who, cause)
                    tries = f" {failures + 1} times" if failures else ""
                    raise MetricError(f"{who} failed{tries}: {cause}")
                case _:
                    raise MetricError(f"{who} failed: {cause}")
            self._tally.retries += 1
            await self._wait(attempt, failure.retry_after)
        raise AssertionError("unreachable")

    async def _wait(self, attempt: int, server_delay: float | None) -> None:
        backoff = min(FIRST_DELAY * 2 ** min(attempt, 16), LONGEST_DELAY) * random.uniform(0.5, 1)
        delay = max(backoff, min(server_delay or 0.0, _LONGEST_SERVER_DELAY))
        if delay >= _DELAY_WORTH_A_MESSAGE and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + 60
            _log.warning("The judge is busy or rate-limited. Waiting %.0f s.", delay)
        try:
            await asyncio.wait_for(self._stopped.wait(), delay)
        except TimeoutError:
            return
        self._raise_if_stopped()

    def _note_refusal(self, who: str, cause: str, started: float, delay: float) -> None:
        if delay > _LONGEST_SERVER_DELAY:
            self._stop(f"{who} is rate-limited for the next {delay / 60:.0f} minutes: {cause}")
        if self._refused_since is None:
            self._refused_since = started
        elif (seconds := started - self._refused_since) > PATIENCE:
            self._stop(f"{who} has rate-limited every call for {seconds:.0f} s: {cause}")

    def _note_outage(self, who: str, cause: str) -> None:
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= max(_FEWEST_FAILURES_THAT_STOP, self._settings.concurrency):
            self._stop(f"{who} failed {self._failures_in_a_row} calls in a row: {cause}")

    def _stop(self, reason: str) -> NoReturn:
        self._stop_reason = self._stop_reason or reason
        self._stopped.set()
        raise JudgeStopped(self._stop_reason)
