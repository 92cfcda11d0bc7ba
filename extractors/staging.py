"""Read chunks of spans that are not stored in the order of their times.

A chunk is found by its range of time, which skips nothing in such a store: every chunk would
decode every file. So several chunks are read in one pass, and wait in temporary files.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from itertools import islice
from typing import IO

import duckdb
import numpy as np
import pyarrow as pa

from tracegrade.extractors.planning import Chunk
from tracegrade.store import Table, parquet
from tracegrade.store.snapshot import DataFile, to_us

#: Gives the spans of a chunk that has been staged.
Staged = Callable[[], pa.Table]

#: Few at first, for a reader who may stop early. The most fill about a gigabyte of disk.
_FIRST_TOGETHER, _MOST_TOGETHER = 3, 64
#: Staging costs about as much as so many passes.
_PASSES_WORTH_IT = 3
_BATCH_ROWS = 8192


def with_staging(
    connection: duckdb.DuckDBPyConnection,
    spans: Table,
    columns: str,
    chunks: Iterable[Chunk],
    *,
    to_the_end: bool,
) -> Iterator[tuple[Chunk, Staged | None]]:
    """Each chunk, with its staged spans unless reading it by itself is as quick."""
    chunks, together = iter(chunks), _MOST_TOGETHER if to_the_end else _FIRST_TOGETHER
    row_groups: dict[str, list[tuple[int, int, int]]] = {}
    while window := list(islice(chunks, together)):
        together = min(together * 4, _MOST_TOGETHER)
        if len(window) > _PASSES_WORTH_IT and _passes(spans, window, row_groups) > _PASSES_WORTH_IT:
            yield from zip(window, _stage(connection, columns, window), strict=True)
        else:
            yield from ((chunk, None) for chunk in window)


def _passes(
    spans: Table, chunks: list[Chunk], known: dict[str, list[tuple[int, int, int]]]
) -> float:
    """How often these chunks, read one by one, would decode each row that any of them decodes."""
    starts, ends = np.array([chunk.span_times or (0, 0) for chunk in chunks]).T
    once = in_all = 0
    for file in spans.snapshot().files:
        least, greatest = file.ranges.get("start_time", (0, 0))
        if least > ends.max() or greatest < starts.min():
            continue
        if file.name not in known:
            with suppress(FileNotFoundError):  # It has just been merged into another.
                known[file.name] = _row_groups(spans, file)
        for first, last, rows in known.get(file.name, ()):
            readers = int(np.count_nonzero((starts <= last) & (ends >= first)))
            once, in_all = once + rows * bool(readers), in_all + rows * readers
    return in_all / max(once, 1)


def _row_groups(spans: Table, file: DataFile) -> list[tuple[int, int, int]]:
    """The first and last start, and the number of rows, of each."""
    if file.rows <= parquet.ROW_GROUP_ROWS:
        return [(*file.ranges.get("start_time", (0, 0)), file.rows)]
    with parquet.open_file(spans.folder, file) as source:
        footer = source.metadata
    column = [leaf.path for leaf in footer.schema].index("start_time")
    groups = map(footer.row_group, range(footer.num_row_groups))
    return [
        (to_us(times.min), to_us(times.max), group.num_rows)
        for group in groups
        if (times := group.column(column).statistics) and times.has_min_max
    ]


def _stage(
    connection: duckdb.DuckDBPyConnection, columns: str, chunks: list[Chunk]
) -> list[Staged]:
    numbers = np.repeat(np.arange(len(chunks)), [len(chunk.trace_ids) for chunk in chunks])
    trace_ids = pa.chunked_array([chunk.trace_ids for chunk in chunks])
    # They have no name, so no prompt is left behind, however the process ends.
    files = [tempfile.TemporaryFile() for _ in chunks]  # noqa: SIM115
    with connection.cursor() as cursor, ExitStack() as writing:
        cursor.register("wanted", pa.table({"trace_id": trace_ids}))
        query = f"SELECT {columns} FROM stored.spans WHERE trace_id IN (FROM wanted)"
        batches = cursor.sql(query).to_arrow_reader(_BATCH_ROWS)
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        writers = [
            writing.enter_context(pa.ipc.new_stream(file, batches.schema, options=options))
            for file in files
        ]
        chunk_of = dict(zip(trace_ids.to_pylist(), numbers.tolist(), strict=True))
        for batch in batches:
            owners = np.array([chunk_of[trace_id] for trace_id in batch["trace_id"].to_pylist()])
            for number in np.unique(owners):
                writers[number].write_batch(batch.take(np.flatnonzero(owners == number)))
    return [partial(_read, file) for file in files]


def _read(file: IO[bytes]) -> pa.Table:
    with file:
        file.seek(0)
        return pa.ipc.open_stream(file).read_all()
