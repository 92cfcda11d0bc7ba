"""Hold encoded records until a background thread has delivered them.

Records arrive from signal handlers and from the garbage collector, which can interrupt a thread
anywhere. So the sender shares no lock with the app, and the app's side is reentrant.
"""

import logging
import queue
import random
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from google.protobuf.message import DecodeError

from tracegrade.export.encoding import Envelope
from tracegrade.scopes import uninstrumented

logger = logging.getLogger("tracegrade")

#: Under the 4 MiB that gRPC servers take by default.
_REQUEST_BYTES = 3 * 2**20
#: What Python spends on a record beside its bytes.
_RECORD_OVERHEAD = 112
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _LONGEST_ASKED_PAUSE_S = 0.1, 2.0, 60.0
_URGENT_PAUSE_S = 0.25
_LOG_EVERY_S = 30.0

# The app may have seeded the shared generator, and count on its sequence.
_jitter = random.SystemRandom()

Record = tuple[Envelope, bytes]


class TryLaterError(Exception):
    def __init__(self, reason: str, delay: float | None = None) -> None:
        super().__init__(reason)
        self.delay = delay


class UnreachableError(TryLaterError):
    """Nothing answered at all."""


class TooLargeError(Exception):
    """The receiver may take the same records in smaller requests."""


class PartlyRejectedError(Exception):
    def __init__(self, reason: str, rejected: int) -> None:
        super().__init__(reason)
        self.rejected = rejected


@dataclass(frozen=True)
class Batching:
    max_bytes: int
    delay_s: float = 1.0
    #: This many records are sent without waiting out the delay.
    enough: int = 512
    most: int = 8192


class Backlog:
    """`send` delivers one request. Any exception but those above drops it for good."""

    def __init__(self, noun: str, send: Callable[[bytes], None], batching: Batching) -> None:
        self._noun, self._send, self._batching = noun, send, batching
        #: None until the first try has had its outcome.
        self._was_ever_reached: bool | None = None
        self.reset()

    def reset(self) -> None:
        """Start empty, as a forked child must: its parent delivers what was waiting."""
        self._records: deque[Record] = deque()
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._waiters: set[queue.SimpleQueue[None]] = set()
        self._adding = threading.RLock()
        self._thread: threading.Thread | None = None
        self._is_closed = False
        # The app's threads write the first three counters, and the sender the rest.
        self._added = self._added_bytes = self._turned_away = 0
        self.sent = self._settled = self._settled_bytes = 0
        self._gave_up_at, self._drops_summed_up = -1, 0
        self._next_log: dict[str, float] = {}

    @property
    def pending(self) -> int:
        return self._added - self._settled

    @property
    def dropped(self) -> int:
        return self._turned_away + self._settled - self.sent

    @property
    def is_full(self) -> bool:
        return self._added_bytes - self._settled_bytes >= self._batching.max_bytes

    def start(self) -> None:
        with self._adding:
            if self._thread is None:
                name = f"tracegrade {self._noun}"
                self._thread = threading.Thread(target=self._work, name=name, daemon=True)
                self._thread.start()

    def add(self, envelope: Envelope, payload: bytes) -> None:
        if self._thread is None:
            self.start()
        with self._adding:
            # Counted last: a flush from a signal handler must not wait for what is not yet there.
            self._records.append((envelope, payload))
            self._added_bytes += len(payload) + _RECORD_OVERHEAD
            self._added += 1
        if len(self._records) == self._batching.enough or len(payload) > _REQUEST_BYTES:
            self._wakeups.put(None)

    def turn_away(self, reason: str) -> None:
        with self._adding:
            self._turned_away += 1
        self._log_drop(reason)

    def flush(self, timeout: float | None = None, *, while_progressing: bool = False) -> bool:
        """Wait until all records so far are delivered or dropped. False if time ran out first."""
        target = self._added
        progress: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._waiters.add(progress)
        self._wakeups.put(None)
        since = time.monotonic()
        try:
            while self._settled < target:
                left = None if timeout is None else max(0, since + timeout - time.monotonic())
                progress.get(timeout=left)
                since = time.monotonic() if while_progressing else since
        except queue.Empty:
            return False
        finally:
            self._waiters.discard(progress)
        return True

    def drain(self, patience: float, if_never_reached: float) -> None:
        """The last flush. A process has several ways out, but waits in vain only once."""
        is_worth_waiting = self.pending > 0 and self._gave_up_at != self._settled
        if is_worth_waiting and not self._outwait(patience, min(patience, if_never_reached)):
            self._gave_up_at = self._settled
            logger.warning("Exiting with undelivered %s: %d.", self._noun, self.pending)
        if self.dropped > self._drops_summed_up:
            self._drops_summed_up = self.dropped
            logger.warning("Dropped %s in all: %d.", self._noun, self.dropped)

    def close(self) -> None:
        self._is_closed = True
        self._wakeups.put(None)

    def _outwait(self, patience: float, at_first: float) -> bool:
        if self.flush(at_first, while_progressing=True):
            return True
        # A slow collector is worth the whole wait, and one that was never there is not.
        is_hopeful = self._was_ever_reached is not False and patience > at_first
        return is_hopeful and self.flush(patience - at_first, while_progressing=True)

    def _work(self) -> None:
        while not self._is_closed:
            self._sleep(self._batching.delay_s)
            while self._records:
                self._deliver(self._next_batch())
                if len(self._records) < self._batching.enough and not self._waiters:
                    break

    def _sleep(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._wakeups.get(timeout=seconds)

    def _next_batch(self) -> list[Record]:
        batch = [self._records.popleft()]
        size = len(batch[0][1])
        while self._records and len(batch) < self._batching.most:
            size += len(self._records[0][1])
            if size > _REQUEST_BYTES:
                break
            batch.append(self._records.popleft())
        return batch

    def _deliver(self, batch: list[Record]) -> None:
        lost, reason = 0, ""
        try:
            self._send_until_answered(_request(batch))
        except Exception as error:
            lost = error.rejected if isinstance(error, PartlyRejectedError) else len(batch)
            reason = str(error)
            # A value nested too deep to parse must not take its neighbours with it.
            if isinstance(error, TooLargeError | DecodeError) and len(batch) > 1:
                self._deliver(batch[: len(batch) // 2])
                self._deliver(batch[len(batch) // 2 :])
                return
        self.sent += max(0, len(batch) - lost)
        self._settled_bytes += sum(len(payload) + _RECORD_OVERHEAD for _, payload in batch)
        self._settled += len(batch)
        if lost:
            self._log_drop(reason)
        for waiter in list(self._waiters):
            waiter.put(None)

    def _send_until_answered(self, body: bytes) -> None:
        pause = _FIRST_PAUSE_S
        while True:
            try:
                # An instrumented HTTP client would make a span of each delivery, without end.
                with uninstrumented():
                    self._send(body)
                self._was_ever_reached = True
                return
            except TryLaterError as error:
                if self._is_closed:
                    raise
                self._was_ever_reached = self._was_ever_reached or type(error) is TryLaterError
                hint = "" if self._was_ever_reached else ". Is `tracegrade start` running?"
                message = "Cannot deliver %s yet, and will retry: %s%s"
                self._log("retry", message, self._noun, error, hint)
                asked = error.delay
            if asked:
                time.sleep(min(asked, _LONGEST_ASKED_PAUSE_S))
            else:
                longest = _URGENT_PAUSE_S if self._waiters else _LONGEST_PAUSE_S
                self._sleep(min(pause, longest) * _jitter.uniform(0.5, 1))
                pause = min(pause * 2, _LONGEST_PAUSE_S)

    def _log_drop(self, reason: str) -> None:
        self._log("drop", "Dropping %s (%d so far): %s", self._noun, self.dropped, reason)

    def _log(self, topic: str, message: str, *values: object) -> None:
        if time.monotonic() >= self._next_log.get(topic, 0):
            self._next_log[topic] = time.monotonic() + _LOG_EVERY_S
            logger.warning(message, *values)


def _request(batch: list[Record]) -> bytes:
    payloads = defaultdict(list)
    for envelope, payload in batch:
        payloads[envelope].append(payload)
    return b"".join(envelope.around(own) for envelope, own in payloads.items())
