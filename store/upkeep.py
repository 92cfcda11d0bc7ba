"""The background work that keeps a store fast and small. Any number may run on one store."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tracegrade.store import compaction, expiry, tidying, vacuum
from tracegrade.store.snapshot import DataFile, now_us, stamp_of
from tracegrade.store.store import Store
from tracegrade.store.table import Table

logger = logging.getLogger(__name__)

#: While rows arrive faster than this, large merges leave the processor to them...
_BUSY_ROWS_A_SECOND = 10_000
#: ...until this many files are waiting.
_BACKLOG_FILES = 1000
_ROUND_EVERY_TICKS = 30
_RETRY_SECONDS = 30


class _StoppingError(Exception):
    pass


class Upkeep:
    """Compaction, log clean-up, vacuum, refilling and retention, between `start` and `stop`.

    `retention` deletes older traces and log records. `grace` is how long replaced files are kept
    for running queries. `tick` is the pause, in seconds, between looks for work.
    """

    def __init__(
        self,
        store: Store,
        *,
        retention: timedelta | None = None,
        grace: timedelta = timedelta(seconds=vacuum.GRACE_SECONDS),
        tick: float = 1.0,
    ) -> None:
        self._store, self._retention, self._tick = store, retention, tick
        self._grace = grace.total_seconds()
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._not_before: dict[str, float] = {}
        self._finished_since: datetime | None = None

    def start(self) -> None:
        self._store.has_upkeep = True
        self._stopping.clear()
        # Two threads, so that tiny files do not pile up behind a long merge.
        self._threads = [
            threading.Thread(target=self._repeat, args=[work], name="upkeep", daemon=True)
            for work in (self._quick_work, self._slow_work)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Abandon any merge under way, and wait for the threads to end."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self._store.has_upkeep = False

    def _repeat(self, work: Callable[[], None]) -> None:
        # Uneven pauses keep several collectors from starting on the same files together.
        while not self._stopping.wait(self._tick * random.uniform(0.5, 1.5)):
            try:
                work()
            except _StoppingError:
                return
            except Exception:
                logger.exception("Upkeep failed")
                self._stopping.wait(_RETRY_SECONDS)

    def _quick_work(self) -> None:
        store = self._store
        for table in (store.spans, store.logs, store.open_spans):
            for files in compaction.due(table.log.last_seen, table.spec):
                if all(file.size <= compaction.TINY_BYTES for file in files):
                    self._merge(table, files)

    def _slow_work(self) -> None:
        store, tables = self._store, self._store.tables()
        if self._is_time("round", _ROUND_EVERY_TICKS * self._tick):
            with self._chore("drop finished spans"):
                started = datetime.now(UTC)
                tidying.drop_finished(store, self._finished_since)
                self._finished_since = started - timedelta(minutes=5)
            for table in tables:
                with self._chore(f"vacuum {table.spec.name}"):
                    tidying.clear_away(table, self._grace)
        # Each pass rewrites the file that the limit falls in, so passes are spaced out.
        if self._retention and self._is_time(
            "retention", min(self._retention.total_seconds() / 20, 3600)
        ):
            with self._chore("apply the retention limit"):
                expiry.expire(store, datetime.now(UTC) - self._retention, self._check_stop)
        for table in tables:
            snapshot = table.log.last_seen
            if len(snapshot.files) > _BACKLOG_FILES or not self._is_busy(table):
                waiting = compaction.due(snapshot, table.spec)
                waiting += compaction.outdated(snapshot, table.spec)
                until = time.monotonic() + self._tick
                for files in waiting:
                    if time.monotonic() < until:
                        self._merge(table, files)

    def _merge(self, table: Table, files: list[DataFile]) -> None:
        # A group that cannot be merged is left for a while, and holds up no other.
        task = f"merge {table.spec.name}/{files[0].name}"
        if time.monotonic() >= self._not_before.get(task, 0):
            with self._chore(task):
                compaction.merge(table, files, on_part=self._check_stop)

    def _is_busy(self, table: Table) -> bool:
        seconds = 2
        since = now_us() - seconds * 10**6
        files = table.log.last_seen.files
        rows = sum(f.rows for f in files if not f.replaces and (stamp_of(f.name) or 0) > since)
        return rows > _BUSY_ROWS_A_SECOND * seconds

    def _is_time(self, task: str, every: float) -> bool:
        if time.monotonic() < self._not_before.get(task, 0):
            return False
        self._not_before[task] = time.monotonic() + every
        return True

    def _check_stop(self) -> None:
        if self._stopping.is_set():
            raise _StoppingError

    @contextmanager
    def _chore(self, task: str) -> Iterator[None]:
        self._check_stop()
        try:
            yield
        except _StoppingError:
            raise
        except Exception as error:
            self._not_before[task] = time.monotonic() + _RETRY_SECONDS * self._tick
            logger.warning("Upkeep could not %s, and will try again: %s", task, error)
