"""The chores of a table, and the share of them that writers take on when no collector runs."""

import logging
import threading
import time
import weakref
from datetime import datetime
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from tracegrade.store import compaction, vacuum
from tracegrade.store.table import Table, same_key

if TYPE_CHECKING:
    from tracegrade.store.store import Store

logger = logging.getLogger(__name__)

#: How long log entries outlive a checkpoint, for the sake of other engines that are reading them.
LOG_SECONDS = 60.0
_CLEAR_EVERY_COMMITS = 16
_CLEAR_EVERY_SECONDS = 20
#: A writer merges no files larger than this: they are few, and it would wait too long.
_WRITERS_SHARE_BYTES = 2 << 20

_next_clearing: "weakref.WeakKeyDictionary[Table, float]" = weakref.WeakKeyDictionary()
_tidying = threading.Lock()


def clear_away(table: Table, grace: float) -> None:
    """Remove the data files and log entries that nobody needs any more."""
    if table.snapshot().version >= 0:
        vacuum.vacuum(table, grace)
        table.log.clean(min(grace, LOG_SECONDS))


def drop_finished(store: "Store", received_since: datetime | None = None) -> None:
    """Take out of `open_spans` those whose finished forms have arrived."""
    key = store.spans.spec.key
    unfinished = store.open_spans.scan([*key, "start_time"])
    if not len(unfinished):
        return
    where = pc.field("start_time").isin(unfinished["start_time"]) & same_key(unfinished, key)
    if received_since:
        where &= pc.field("received_at") >= received_since
    finished = store.spans.scan(key, where)
    if len(finished):
        store.open_spans.delete(same_key(finished, key))


def after_commit(store: "Store", table: Table) -> None:
    """Keep a table from degrading. A failure here takes nothing from the commit before it."""
    if not _tidying.acquire(blocking=False):
        return
    try:
        snapshot = table.log.last_seen
        merges = [
            files
            for files in compaction.due(snapshot, table.spec)
            if all(file.size <= _WRITERS_SHARE_BYTES for file in files)
        ]
        is_turn = merges or snapshot.version % _CLEAR_EVERY_COMMITS == _CLEAR_EVERY_COMMITS - 1
        for files in merges:
            compaction.merge(table, files)
        if is_turn and time.monotonic() >= _next_clearing.get(table, 0):
            _next_clearing[table] = time.monotonic() + _CLEAR_EVERY_SECONDS
            if table is store.open_spans:
                drop_finished(store)
            clear_away(table, vacuum.GRACE_SECONDS)
    except Exception as error:
        logger.warning("Could not tidy the table %s: %s", table.spec.name, error)
    finally:
        _tidying.release()
