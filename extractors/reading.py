"""Read traces out of a store, a chunk at a time."""

import functools
import itertools
import os
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeAlias

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracegrade.dialects import (
    FACT_SOURCES,
    FACTS_VERSION,
    LOG_FACTS,
    Span,
    added_dialects,
    all_dialects,
    span_facts,
)
from tracegrade.dialects.columns import Columns
from tracegrade.dialects.own import PLAIN
from tracegrade.errors import UsageError
from tracegrade.extractors import tree
from tracegrade.extractors.planning import Chunk, among
from tracegrade.extractors.rows import Call
from tracegrade.extractors.staging import Staged, with_staging
from tracegrade.extractors.trace import Trace
from tracegrade.store import Store
from tracegrade.store.spec import with_columns
from tracegrade.store.sql import connect, narrow
from tracegrade.store.sql.text import literal

StoreLike: TypeAlias = Store | str | os.PathLike[str] | None

_CALL_COLUMNS = [
    *("trace_id", "span_id", "parent_span_id", "status", "scope_name", "start_time", "end_time"),
    *("step", "is_model_call", "partial_usage", *LOG_FACTS.names),
]
_SPAN_COLUMNS = ", ".join(
    dict.fromkeys(
        [
            *_CALL_COLUMNS,
            *FACT_SOURCES,
            *("dialect", "step_name", "is_chain", "label", "resource_label", "session_id"),
            *("flags", "status_message", "start_time_ns", "end_time_ns", "received_at"),
            *("events", "dropped_attributes", "dropped_events"),
        ]
    )
)
_LOGGED_CALL_COLUMNS = ["trace_id", "span_id", "time", *LOG_FACTS.names]
_LOG_COLUMNS = ", ".join(
    [*_LOGGED_CALL_COLUMNS, "time_ns", "position", "event_name", "body", "attributes"]
)
_USAGE = """
    SELECT
        trace_id, span_id, input_tokens, output_tokens, cost_usd, tokens_partial, cost_partial
    FROM internal.priced_calls ORDER BY start_time, span_id
"""
# A reading thread spends half its time waiting for the interpreter lock, so one cannot keep up.
_CHUNKS_AHEAD = 3
_SHORTEST_ID_PREFIX = 6


@dataclass
class Loaded:
    """A chunk, still in Arrow."""

    trace_ids: pa.Array
    spans: pa.RecordBatch
    logs: pa.Table | None
    #: The real model calls of each trace.
    calls: dict[str, list[Call]] = field(default_factory=dict)

    def traces(self) -> Iterator[Trace]:
        """In the order of the ids. Only positions are sorted, never the spans' content."""
        spans = self.spans
        rank = pc.index_in(spans["trace_id"], self.trace_ids).to_numpy()
        # JavaScript's start times are whole milliseconds. Of equal ones, the first sent was first.
        times = [
            spans[name].cast(pa.int64()).fill_null(0) for name in ("received_at", "start_time_ns")
        ]
        order = np.lexsort([*(column.to_numpy() for column in times), rank])
        bounds = np.searchsorted(rank[order], np.arange(len(self.trace_ids) + 1)).tolist()

        columns = Columns(spans, self.logs)
        by_name = {dialect.name: dialect for dialect in all_dialects()}
        dialects = [by_name.get(name, PLAIN) for name in columns["dialect"]]
        ids, steps, positions = columns["span_id"], columns["step"], order.tolist()
        parent_ids = spans["parent_span_id"].take(order).to_pylist()
        for trace_id, start, end in zip(
            self.trace_ids.to_pylist(), bounds, bounds[1:], strict=False
        ):
            if start < end:  # A trace may be deleted between the plan and the read.
                own = [
                    Span(columns, at, ids[at], steps[at], dialects[at])
                    for at in positions[start:end]
                ]
                yield Trace(trace_id, own, *tree.link(own, parent_ids[start:end]))


class Reader:
    """Each chunk is a query of its own, so a slow consumer holds no file of the store open."""

    def __init__(self, store: StoreLike) -> None:
        self.store = Store.open(store)
        self.connection = connect(self.store, enable_external_file_cache=False)
        files = self.store.spans.snapshot().files
        self._refills = bool(added_dialects()) or any(f.revision != FACTS_VERSION for f in files)

    def read_ahead(
        self, chunks: Iterable[Chunk], *, with_usage: bool, to_the_end: bool = False
    ) -> Generator[Loaded, None, None]:
        """DuckDB reads the next chunks while Python works on this one."""
        # A query on one thread gives one batch, which need not be copied together.
        self.connection.execute("SET threads = 1")
        with ThreadPoolExecutor(_CHUNKS_AHEAD, "tracegrade-read") as background:
            planned = with_staging(
                self.connection, self.store.spans, _SPAN_COLUMNS, chunks, to_the_end=to_the_end
            )
            reads = (background.submit(self._read, *each, with_usage) for each in planned)
            pending = deque(itertools.islice(reads, _CHUNKS_AHEAD))
            while pending:
                yield pending.popleft().result()
                pending.extend(itertools.islice(reads, 1))

    def trace(self, trace_id: str) -> Trace:
        with self.connection.cursor() as cursor:
            wanted = among(cursor, [trace_id])
            spans = cursor.sql(
                f"""
                WITH finished AS (SELECT {_SPAN_COLUMNS} FROM stored.spans WHERE {wanted})
                FROM finished UNION ALL
                SELECT {_SPAN_COLUMNS} FROM stored.open_spans
                WHERE {wanted} AND span_id NOT IN (SELECT span_id FROM finished)
                """
            ).to_arrow_table()
            if not len(spans):
                raise UsageError(f"There is no trace {trace_id} in {self.store.location}.")
            logs = cursor.sql(f"SELECT {_LOG_COLUMNS} FROM stored.logs WHERE {wanted}")
            loaded = Loaded(pa.array([trace_id]), _batch(spans, refill=True), logs.to_arrow_table())
        return next(loaded.traces())

    def whole_id(self, text: str) -> str:
        """An id as people paste it: in any case, with dashes or a prefix, or only its start."""
        start = re.sub("^(0x|tr-)|-", "", text.strip().lower())
        if not re.fullmatch(f"[0-9a-f]{{{_SHORTEST_ID_PREFIX},32}}", start):
            raise UsageError(
                f"{text!r} is not a trace id. Give its 32 hexadecimal digits, "
                f"or at least the first {_SHORTEST_ID_PREFIX}."
            )
        if len(start) == 32:
            return start
        with self.connection.cursor() as cursor:
            found = cursor.sql(
                f"SELECT DISTINCT trace_id FROM internal.spans "
                f"WHERE starts_with(trace_id, {literal(start)}) ORDER BY 1 LIMIT 4"
            ).fetchall()
        if len(found) > 1:
            raise UsageError(f"Several traces begin {start}: {', '.join(row[0] for row in found)}.")
        return found[0][0] if found else start

    def _read(self, chunk: Chunk, staged: Staged | None, with_usage: bool) -> Loaded:
        with self.connection.cursor() as cursor:
            wanted = among(cursor, chunk.trace_ids)
            if staged:
                spans = staged()
            else:
                times = chunk.span_times
                spans = _between(cursor, _SPAN_COLUMNS, "spans", "start_time", times, wanted)
            logs = None
            if chunk.log_times:
                logs = _between(cursor, _LOG_COLUMNS, "logs", "time", chunk.log_times, wanted)
        loaded = Loaded(chunk.trace_ids, _batch(spans, refill=self._refills), logs)
        if with_usage:
            light = pa.Table.from_batches([loaded.spans.select(_CALL_COLUMNS)])
            logged = None if logs is None else logs.select(_LOGGED_CALL_COLUMNS)
            with narrow(self.connection, spans=light, logs=logged) as cursor:
                for call in cursor.execute(_USAGE).fetchall():
                    loaded.calls.setdefault(call[0], []).append(call)
        return loaded


def load_trace(store: StoreLike, trace_id: str) -> Trace:
    """One whole trace, unfinished spans included. The first digits of its id are enough."""
    reader = _warm_reader(store) if isinstance(store, Store) else Reader(store)
    return reader.trace(reader.whole_id(trace_id))


# A server passes the same Store each time, and a used connection knows the files' footers.
_warm_reader = functools.lru_cache(maxsize=1)(Reader)


def _batch(spans: pa.Table, *, refill: bool) -> pa.RecordBatch:
    """`refill` works the facts out anew, since a dialect may be newer than the stored ones."""
    spans = spans.combine_chunks()
    batches = (with_columns(spans, span_facts(spans)) if refill else spans).to_batches()
    return batches[0] if batches else pa.RecordBatch.from_pylist([], spans.schema)


def _between(
    cursor: duckdb.DuckDBPyConnection,
    columns: str,
    table: str,
    time: str,
    times: tuple[int, int] | None,
    wanted: str,
) -> pa.Table:
    if times and times[0]:
        wanted += (
            f" AND {time} BETWEEN make_timestamptz({times[0]}) AND make_timestamptz({times[1]})"
        )
    return cursor.sql(f"SELECT {columns} FROM stored.{table} WHERE {wanted}").to_arrow_table()
