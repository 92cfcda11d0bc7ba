"""Ingest and extraction on loads of other shapes, and how both grow at ten times the size.

Extraction reads the files as the collector left them, without compaction. Both are warmed up
first, as the cost of loading code would hide growth.
"""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks import load, shaped_loads
from benchmarks.bench_ingest import PROTOBUF, store_that_must_hold
from benchmarks.figures import Figure
from benchmarks.processes import family_peak_mb, peak_mb
from benchmarks.senders import over_http, send_all
from benchmarks.stores import standard_store
from tests.support.collector import serving
from tracegrade.extractors import extract_rows
from tracegrade.rows import Row

SENDERS = 4
MOST_GROWTH = 12
VERBS = ("ingest", "extraction")


class Work(NamedTuple):
    seconds: float
    peak_mb: float


@dataclass
class Shape:
    name: str
    bodies: Callable[[int], Iterator[bytes]]
    traces: int
    spans_a_trace: int = 4
    #: What every row must have.
    documents: int = 4
    tools: int = 0

    def is_whole(self, row: Row) -> bool:
        counts = len(row.context or ()), len(row.tools or ())
        is_full = row.input and row.output and row.usage and not row.warnings
        return bool(is_full) and counts == (self.documents, self.tools)


def lone_calls(traces: int) -> Shape:
    return Shape("One-span traces", shaped_loads.lone_calls, traces, 1, documents=0)


def agent_runs(name: str, traces: int, spans: int) -> Shape:
    bodies = partial(shaped_loads.agent_runs, spans_a_trace=spans)
    return Shape(name, bodies, traces, spans, tools=spans // 2 - 1)


def measure(scratch: Path) -> Iterator[Figure]:
    for verb, work in zip(VERBS, _run(scratch, lone_calls(1), is_cold=True), strict=True):
        note = f"{work.peak_mb:.0f} MB; a process's first use"
        yield Figure(f"One span in all, {verb}", work.seconds, "s", note=note)
    for small in (
        lone_calls(5000),
        agent_runs("Agent traces of 200 spans", 75, 200),
        Shape("100 KB prompts", shaped_loads.long_prompts, 250),
        Shape("Spans up to 5 s late", shaped_loads.late_spans, 5000),
        Shape("Spans in random order", shaped_loads.out_of_order, 5000),
        Shape("Roots that come last", shaped_loads.late_roots, 5000),
    ):
        yield from _growth(scratch, small, replace(small, traces=small.traces * 10))
    name = "One very long agent trace"
    yield from _growth(scratch, agent_runs(name, 1, 2000), agent_runs(name, 1, 20_000))


def _growth(scratch: Path, small: Shape, large: Shape) -> Iterator[Figure]:
    spans = large.traces * large.spans_a_trace
    for verb, less, more in zip(VERBS, _run(scratch, small), _run(scratch, large), strict=True):
        name = f"{large.name}, {verb}"
        note = f"{spans:,} spans, {large.spans_a_trace:,} a trace; peak {more.peak_mb:.0f} MB"
        yield Figure(name, spans / more.seconds, "spans/s", note=note)
        note = f"a tenth took {less.seconds:.2f} s and {less.peak_mb:.0f} MB"
        growth = more.seconds / less.seconds
        name += ": time at ten times the size"
        yield Figure(name, growth, "times", at_most=MOST_GROWTH, note=note)


def _run(scratch: Path, shape: Shape, *, is_cold: bool = False) -> tuple[Work, Work]:
    bodies = list(shape.bodies(shape.traces))
    warm_up = [] if is_cold else [*load.requests(1, seed=1, dialect=lambda _: [("ping", 0, 1, {})])]
    with store_that_must_hold(scratch, shape.traces * shape.spans_a_trace + len(warm_up)) as store:
        with serving(store) as served:
            connect = over_http(served.http, PROTOBUF)
            send_all(connect, warm_up, 1)
            seconds, _ = send_all(connect, bodies, SENDERS)
            ingest = Work(seconds, family_peak_mb(served.process.pid))
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            if not is_cold:
                standard = Shape("The standard load", load.requests, 1)
                process.submit(_extract, standard_store(scratch, 4), standard).result()
            return ingest, process.submit(_extract, store, shape).result()


def _extract(store: Path, shape: Shape) -> Work:
    rows, started = 0, time.perf_counter()
    for batch in extract_rows(store):
        rows += len(batch)
        if not all(map(shape.is_whole, batch)):
            raise RuntimeError(f"{shape.name}: a row is not whole")
    if rows != shape.traces:
        raise RuntimeError(f"{shape.name}: {rows:,} rows from {shape.traces:,} traces")
    return Work(time.perf_counter() - started, peak_mb())
