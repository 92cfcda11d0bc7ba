"""The background work that keeps a store fast and small."""

import logging
import threading
from datetime import timedelta
from typing import TYPE_CHECKING

from tracegrade.store import compaction

if TYPE_CHECKING:
    from tracegrade.store.store import Store

logger = logging.getLogger(__name__)


class Upkeep:
    def __init__(self, store: "Store", *, retention: timedelta | None = None) -> None:
        self._store, self._retention = store, retention
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="tracegrade-upkeep", daemon=True)

    def start(self) -> None:
        self._store.has_upkeep = True
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()
        self._store.has_upkeep = False

    def _run(self) -> None:
        while not self._stopping.wait(1):
            for table in self._store.tables():
                for files in compaction.due(table.snapshot(), table.spec):
                    compaction.merge(table, files, lambda: None)
