"""Take rows out of large, busy tables; and say which rows are older than a given moment."""

from collections.abc import Callable
from datetime import UTC, datetime

import pyarrow.compute as pc

from tracegrade.store.delta_log import Change
from tracegrade.store.store import Store
from tracegrade.store.table import Table

# An earlier time comes from a sender with no clock, and says nothing of a row's age.
_PLAUSIBLE = datetime(2000, 1, 1, tzinfo=UTC)


def purge(table: Table, where: pc.Expression, on_part: Callable[[], None] = lambda: None) -> int:
    """Delete rows one file at a time, so that other writers never force it to start over."""
    deleted = 0
    clean: set[str] = set()
    is_done = False
    while not is_done:
        snapshot, is_done = table.snapshot(), True
        # Small files first: they are the next to be merged away.
        for file in sorted(snapshot.files, key=lambda file: file.size):
            if file.name in clean:
                continue
            on_part()
            try:
                count = table.matches([file], where).get(file, 0)
                if not count:
                    clean.add(file.name)
                    continue
                rest = table.rewrite(
                    [file] if count < file.rows else [], without=where, on_part=on_part
                )
            except OSError as error:
                table.raise_unless_swept(error, snapshot)
                is_done = False
                continue
            if table.commit(Change(rest, [file])):
                deleted += count
                clean.update(new.name for new in rest)
            else:
                is_done = False
    return deleted


def older_than(store: Store, cutoff: datetime) -> dict[Table, pc.Expression]:
    """For each table of traces, what ended or arrived before `cutoff`. Traces stay whole."""

    def is_old(column: str) -> pc.Expression:
        time = pc.field(column)
        return ((time < cutoff) & (time > _PLAUSIBLE)) | (pc.field("received_at") < cutoff)

    began_before = pc.field("start_time") < cutoff
    straddling = store.spans.scan(["trace_id"], began_before & ~is_old("end_time"))["trace_id"]
    is_over = ~pc.field("trace_id").isin(straddling.unique())
    return {
        store.logs: is_old("time") & is_over,
        store.open_spans: is_old("start_time") & is_over,
        store.spans: is_old("end_time") & is_over,
    }


def expire(store: Store, cutoff: datetime, on_part: Callable[[], None]) -> None:
    """Retention: delete old traces and log records. Runs and datasets keep their copies."""
    for table, where in older_than(store, cutoff).items():
        purge(table, where, on_part)
