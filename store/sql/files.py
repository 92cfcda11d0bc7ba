"""A store's data files as a read-only file system for DuckDB, which has no S3 client built in.

It is also all that the console's queries can reach, wherever the store is.
"""

import threading
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import pyarrow as pa
from fsspec import AbstractFileSystem

from tracegrade.store.snapshot import DataFile
from tracegrade.store.store import Store
from tracegrade.store.table import Table

PREFIX = "tracegrade://"
#: The largest read that each cache takes, and how many it keeps: at most 256 MB in all.
_CACHES = {128 << 10: 1024, 512 << 10: 256}
_NEVER_CHANGED = datetime(2000, 1, 1, tzinfo=UTC)


class StoreFiles(AbstractFileSystem):  # type: ignore[misc]
    protocol = "tracegrade"
    cachable = False

    def __init__(self, store: Store) -> None:
        super().__init__()
        #: For benchmarks, and for tests that a query reads no more than it needs.
        self.bytes_read = 0
        self._tables = {table.spec.name: table for table in store.tables()}
        # Opening an object costs a request, and a query opens each file several times.
        self._opened = lru_cache(maxsize=128)(self._open_source)
        # Each scan of a query asks for the same bloom filters and columns of ids.
        self._caches = {most: lru_cache(kept)(self._read) for most, kept in _CACHES.items()}

    @staticmethod
    def path_of(table: Table, file: DataFile) -> str:
        """The size is in the path, so that DuckDB's questions about a file cost no request."""
        return f"{PREFIX}{table.spec.name}/{file.size}/{file.name}"

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._locate(path)[1], "type": "file"}

    def modified(self, path: str) -> datetime:
        return _NEVER_CHANGED

    def open(self, path: str, mode: str = "rb", **_: Any) -> "_Reader":
        if mode != "rb":
            raise PermissionError("A query cannot write to the store.")
        return _Reader(self, path)

    def read_at(self, path: str, size: int, offset: int) -> bytes:
        read = next((cache for most, cache in self._caches.items() if size <= most), self._read)
        return read(path, size, offset)

    def _read(self, path: str, size: int, offset: int) -> bytes:
        content = self._opened(path).read_at(size, offset)
        self.bytes_read += len(content)
        return content

    def _open_source(self, path: str) -> pa.NativeFile:
        table, _, name = self._locate(path)
        return table.folder.filesystem.open_input_file(table.folder.path(name))

    def _locate(self, path: str) -> tuple[Table, int, str]:
        match path.removeprefix(PREFIX).split("/"):
            case [table, size, name] if table in self._tables and name.endswith(".parquet"):
                return self._tables[table], int(size), name
        raise FileNotFoundError(path)


class _Reader(threading.local):
    """DuckDB's threads share a handle, each seeking and then reading: each has its own place."""

    def __init__(self, files: StoreFiles, path: str) -> None:
        self._files, self._path, self._place = files, path, 0

    def seek(self, offset: int) -> int:
        self._place = offset
        return offset

    def tell(self) -> int:
        return self._place

    def read(self, size: int) -> bytes:
        content = self._files.read_at(self._path, size, self._place)
        self._place += len(content)
        return content

    def close(self) -> None:
        """The file stays open for the next reader."""
