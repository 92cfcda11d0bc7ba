"""The store: a folder of Delta tables."""

import functools
import importlib
import os
import pkgutil
from datetime import datetime
from typing import TypeAlias

import pyarrow as pa
from pyarrow import fs

from tracegrade.store import tidying, trace_tables
from tracegrade.store.delta_log import Change
from tracegrade.store.folder import Folder
from tracegrade.store.location import Presence, open_folder
from tracegrade.store.snapshot import SEALED, from_us
from tracegrade.store.spec import TableSpec
from tracegrade.store.table import Added, Table

#: A directory, an s3:// URL, an open store, or None for the default.
Location: TypeAlias = "str | os.PathLike[str] | Store | None"


class Store:
    """Safe to share between threads. Any number of processes may open the same location."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.presence = Presence(folder)
        #: While an `Upkeep` runs for this store, writers leave the tidying to it.
        self.has_upkeep = False
        self._tables: dict[TableSpec, Table] = {}
        self.spans = self.table(trace_tables.SPANS)
        self.open_spans = self.table(trace_tables.OPEN_SPANS)
        self.logs = self.table(trace_tables.LOGS)

    @classmethod
    def open(cls, location: Location = None, *, create: bool = False) -> "Store":
        """Open a directory or an s3:// URL; by default $TRACEGRADE_STORE, or else .tracegrade."""
        if isinstance(location, Store):
            return location
        return cls(open_folder(location, create=create))

    def __reduce__(self) -> tuple[object, ...]:
        return Store.open, (self.location,)

    def __repr__(self) -> str:
        return f"Store({self.location!r})"

    @property
    def location(self) -> str:
        return self.folder.url()

    @property
    def filesystem(self) -> fs.FileSystem:
        return self.folder.filesystem

    @property
    def is_remote(self) -> bool:
        return self.folder.is_remote

    def table(self, spec: TableSpec) -> Table:
        """A table, which is empty until its first write creates it."""
        if spec not in self._tables:
            self._tables.setdefault(spec, Table(self.folder / spec.name, spec, self._after_commit))
        return self._tables[spec]

    def tables(self) -> list[Table]:
        """Every table that this package defines or that this object was asked for."""
        for spec in _defined_specs():
            self.table(spec)
        return list(self._tables.values())

    def add_spans(self, spans: pa.Table) -> Added:
        """Store spans in the form of `wire.SPANS`, each once. They are durable on return."""
        if not spans["end_time"].null_count:
            return self.spans.append(spans)
        new = self.spans.append(spans.filter(spans["end_time"].is_valid())).new
        new += self.open_spans.append(spans.filter(spans["end_time"].is_null())).new
        return Added(new, len(spans) - new)

    def add_logs(self, records: pa.Table) -> Added:
        """Store log records in the form of `wire.LOGS`, each once. They are durable on return."""
        return self.logs.append(records)

    def seal(self) -> datetime | None:
        """The newest `received_at` in `spans`, after which no span can be added at or before it.

        A writer that is still holding an earlier stamp takes a new one. None without spans.
        """
        snapshot = self.spans.snapshot()
        sealed = snapshot.marks.get(SEALED, 0)
        newest = max((file.ranges["received_at"][1] for file in snapshot.files), default=0)
        if newest > sealed:
            self.spans.commit(Change(marks={SEALED: newest}))
        return from_us(max(newest, sealed)) if newest or sealed else None

    def _after_commit(self, table: Table) -> None:
        if not self.has_upkeep:
            tidying.after_commit(self, table)


@functools.cache
def _defined_specs() -> list[TableSpec]:
    package = importlib.import_module(__package__)
    return [
        value
        for module in pkgutil.iter_modules(package.__path__, f"{__package__}.")
        if module.name.endswith(("_table", "_tables"))
        for value in vars(importlib.import_module(module.name)).values()
        if isinstance(value, TableSpec)
    ]
