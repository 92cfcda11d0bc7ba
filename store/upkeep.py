"""The background work that keeps a store fast and small. Any number may run on one store."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from weakref import WeakKeyDictionary

from tracegrade.store import compaction, expiry, parquet, tidying, vacuum
from tracegrade.store.snapshot import DataFile
from tracegrade.store.store import Store
from tracegrade.store.table import Table

logger = logging.getLogger(__name__)

#: While other threads use this much of a core, large merges leave the processor to them...
_BUSY_CORES = 0.75
#: ...until this many files are waiting.
_BACKLOG_FILES = 1000
_ROUND_EVERY_TICKS = 30
_RETRY_TICKS = 30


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
        self._trace_tables = store.spans, store.logs, store.open_spans
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._not_before: dict[str, float] = {}
        self._merge_after: WeakKeyDictionary[DataFile, float] = WeakKeyDictionary()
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
        while not self._stopping.wait(self._tick):
            try:
                work()
            except _StoppingError:
                return
            except Exception:
                logger.exception("Upkeep failed")
                self._stopping.wait(_RETRY_TICKS * self._tick)

    def _quick_work(self) -> None:
        for table in self._trace_tables:
            for files in compaction.due(table.log.last_seen, table.spec):
                if _are_tiny(files):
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
        is_busy = self._is_busy()
        for table in tables:
            snapshot = table.log.last_seen
            if len(snapshot.files) > _BACKLOG_FILES or not is_busy:
                waiting = [
                    files
                    for files in compaction.due(snapshot, table.spec)
                    if table not in self._trace_tables or not _are_tiny(files)
                ]
                waiting += compaction.outdated(snapshot, table.spec)
                until = time.monotonic() + self._tick
                for files in waiting:
                    if time.monotonic() < until:
                        self._merge(table, files)

    def _merge(self, table: Table, files: list[DataFile]) -> None:
        """Whoever wrote the first file goes first, so that collectors do not all do the same."""
        first = files[0]
        later = time.monotonic() + _RETRY_TICKS * self._tick * random.uniform(0.5, 1.5)
        turn = self._merge_after.setdefault(first, 0 if parquet.was_written_here(first) else later)
        if time.monotonic() >= turn:
            # If it fails, this group is left for a while and holds up no other.
            self._merge_after[first] = later
            with self._chore(f"merge {table.spec.name}/{first.name}"):
                compaction.merge(table, files, on_part=self._check_stop)
                self._merge_after[first] = 0

    def _is_busy(self) -> bool:
        """Whether the rest of this process is hard at work just now, as when a burst has begun."""
        before, watch = time.process_time(), self._tick / 5
        self._stopping.wait(watch)
        return time.process_time() - before > _BUSY_CORES * watch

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
            logger.warning("Upkeep could not %s, and will try again: %s", task, error)


def _are_tiny(files: list[DataFile]) -> bool:
    return all(file.size <= compaction.TINY_BYTES for file in files)
