"""What the `stored.*` views read. DuckDB asks anew whenever it plans a query."""

import threading
from collections import OrderedDict

from tracegrade.store.snapshot import Snapshot
from tracegrade.store.sql.text import literal, no_rows, type_name
from tracegrade.store.store import Store
from tracegrade.store.table import Table

#: Finished spans, and those unfinished ones that have no finished twin.
EVERY_SPAN = "*spans"

_TRANSACTIONS_KEPT = 64


class Sources:
    """A query scans a table several times, and must find the same commit each time."""

    def __init__(self, store: Store, tables: list[Table]) -> None:
        self._store = store
        self._tables = {table.spec.name: table for table in tables}
        self._known: OrderedDict[int, dict[str, str | None]] = OrderedDict()
        self._lock = threading.RLock()
        #: Creating a view plans it, which needs only its columns: no log is read until then.
        self.is_live = False

    def sql(self, name: str, transaction: int) -> str:
        if name != EVERY_SPAN:
            return self._scan(name, transaction) or no_rows(self._tables[name].spec.schema)
        # In this order, a span that finishes meanwhile is in one of the two.
        unfinished = self._scan(self._store.open_spans.spec.name, transaction)
        finished = self.sql(self._store.spans.spec.name, transaction)
        if not unfinished:
            return finished
        return (
            f"{finished} UNION ALL "
            f"FROM ({unfinished}) ANTI JOIN ({finished}) USING (trace_id, span_id)"
        )

    def _scan(self, name: str, transaction: int) -> str | None:
        if not self.is_live:
            return None
        with self._lock:
            scans = self._known.setdefault(transaction, {})
            if len(self._known) > _TRANSACTIONS_KEPT:
                self._known.popitem(last=False)
        if name not in scans:
            table = self._tables[name]
            scans[name] = self._read_parquet(table, table.snapshot())
        return scans[name]

    def _read_parquet(self, table: Table, snapshot: Snapshot) -> str | None:
        if not snapshot.files:
            return None
        paths = ", ".join(literal(table.folder.url(file.name)) for file in snapshot.files)
        # With a schema, a column that an older file lacks reads as NULL.
        columns = ", ".join(
            f"{literal(field.name)}: {{name: {literal(field.name)}, "
            f"type: {literal(type_name(field.type))}, default_value: NULL}}"
            for field in table.spec.schema
        )
        return (
            f"FROM read_parquet([{paths}], schema = MAP {{{columns}}}, hive_partitioning = false)"
        )
