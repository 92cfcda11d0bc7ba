"""Rows a second out of the store, and the memory that it takes."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from benchmarks import load
from benchmarks.dialect_loads import DIALECTS, moved_to_logs
from benchmarks.figures import Figure
from benchmarks.processes import peak_mb
from benchmarks.stores import standard_store
from tracegrade.collector import ingest
from tracegrade.dialects import FACTS_VERSION
from tracegrade.extractors import Selection, extract_rows
from tracegrade.store import Store, compact

SMALL, LARGE = 100_000, 1_000_000
DIALECT_SPANS = 200_000
BUDGET = 15_000
IN_LOGS = "GenAI-logs"


@dataclass
class Pass:
    rows: int
    seconds: float
    cpu_seconds: float
    peak_mb: float

    @property
    def rate(self) -> float:
        return self.rows / self.seconds


def measure(scratch: Path) -> Iterator[Figure]:
    small, large = (_in_fresh_process(standard_store(scratch, spans)) for spans in (SMALL, LARGE))
    for done in (small, large):
        yield _rate(f"Extraction with context, {done.rows:,} rows", done)
    yield Figure(
        "Extraction's peak memory at ten times the rows",
        large.peak_mb / small.peak_mb,
        "times",
        at_most=1.25,
        note=f"{small.peak_mb:.0f} MB and {large.peak_mb:.0f} MB",
    )
    passes = {
        name: _in_fresh_process(_dialect_store(scratch, name)) for name in (*DIALECTS, IN_LOGS)
    }
    slowest = min(passes, key=lambda name: passes[name].rate)
    figure = _rate(f"Extraction, slowest dialect ({slowest})", passes.pop(slowest))
    figure.note += "; " + ", ".join(f"{name} {done.rate:,.0f}" for name, done in passes.items())
    yield figure


def _rate(name: str, done: Pass) -> Figure:
    note = f"{done.cpu_seconds / done.rows * 1e6:.0f} µs of CPU a row"
    return Figure(name, done.rate, "rows/s", at_least=BUDGET, scales_as="rate", note=note)


def _dialect_store(scratch: Path, name: str) -> Path:
    path = scratch / f"dialect-{name}-{DIALECT_SPANS}-{FACTS_VERSION}"
    if not path.exists():
        draft = Store.open(path.with_suffix(".draft"), create=True)
        if name == IN_LOGS:
            spans, logs = zip(*map(moved_to_logs, load.requests(DIALECT_SPANS)), strict=True)
            ingest(draft, spans)
            ingest(draft, logs, signal="logs")
        else:
            ingest(draft, load.requests(DIALECT_SPANS, dialect=DIALECTS[name], scope=name))
        compact(draft, grace=timedelta(0))
        Path(draft.location).rename(path)
    return path


def _in_fresh_process(store: Path) -> Pass:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_extract, store).result()


def _extract(store: Path) -> Pass:
    """Opening and planning are timed. Importing, which a first row causes, is not."""
    list(extract_rows(store, Selection(max_rows=1)))
    rows, started, cpu_before = 0, time.perf_counter(), time.process_time()
    for batch in extract_rows(store, Selection(flow=load.FLOW)):
        rows += len(batch)
        row = batch[-1]
        assert row.input and row.output and len(row.context or ()) == 4, row
        assert row.messages and row.usage and row.usage["costUsd"] and not row.warnings, row
    seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_before
    return Pass(rows, seconds, cpu_seconds, peak_mb())
