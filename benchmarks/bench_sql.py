"""How long common questions take over a million spans, and the `sql` command to answer at all."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path

from benchmarks import load
from benchmarks.figures import Figure
from benchmarks.stores import standard_store
from tracegrade.collector import ingest
from tracegrade.dialects import FACTS_VERSION
from tracegrade.store import Store, compact, connect
from tracegrade.store.sql import run_confined

SPANS = 1_000_000
USAGE = "sum(input_tokens), sum(output_tokens), quantile_cont(duration_ms, 0.95)"
BY_MODEL = f"SELECT model, {USAGE} FROM model_calls GROUP BY ALL"

#: The question, its query, and its budget in seconds.
QUERIES = [
    ("Tokens and p95 by model", BY_MODEL, 0.3),
    ("Tokens and p95 by label", f"SELECT label, {USAGE} FROM model_calls GROUP BY ALL", None),
    ("Cost by model", "SELECT model, sum(cost_usd) FROM model_calls GROUP BY ALL", None),
    (
        "Traces and p95 by flow",
        "SELECT flow, count(*), quantile_cont(duration_ms, 0.95) FROM traces GROUP BY ALL",
        None,
    ),
    (
        "Cost by label and status of traces",
        "SELECT label, status, sum(cost_usd) FROM traces GROUP BY ALL",
        None,
    ),
    ("One trace by id through `spans`", "FROM spans WHERE trace_id = $trace", None),
    ("One trace by id through `traces`", "FROM traces WHERE trace_id = $trace", None),
    ("Text search", "SELECT count(*) FROM search('Sake kuto')", 2),
    ("Text search, not in ASCII", "SELECT count(*) FROM search('冬の準備')", 2),
]


def measure(scratch: Path) -> Iterator[Figure]:
    path = standard_store(scratch, SPANS)
    connection = connect(path)
    [(trace,)] = connection.execute("SELECT max(trace_id) FROM spans").fetchall()
    for name, query, budget in QUERIES:
        known = query.replace("$trace", f"'{trace}'")
        yield _timed(f"{name}, 1M spans", lambda q=known: connection.execute(q).fetchall(), budget)
    wrapped = connect(_wrapped_store(scratch))
    yield _timed(
        "Tokens and p95 by model, 200k spans with two for every call",
        lambda: wrapped.execute(BY_MODEL).fetchall(),
    )
    command = [sys.executable, "-m", "tracegrade.cli", "sql", "--store", str(path)]
    yield _timed(
        "`sql` from start to answer",
        lambda: subprocess.run(
            [*command, "SELECT count(*) FROM spans"], capture_output=True, check=True
        ),
    )
    yield _timed("A console query, tokens by model", lambda: run_confined(path, BY_MODEL))


def _timed(name: str, work: Callable[[], object], budget: float | None = None) -> Figure:
    times, cpu_before = [], sum(os.times()[:4])
    for _ in range(5):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    cpu = (sum(os.times()[:4]) - cpu_before) / len(times)
    note = f"first run {times[0]:.2f} s; {cpu:.2f} s of CPU"
    return Figure(name, statistics.median(times), "s", at_most=budget, scales_as="time", note=note)


def _wrapped_store(scratch: Path) -> Path:
    """Each root repeats the tokens of its model call, so that no trace is cleared cheaply."""

    def with_totals(exchange: load.Exchange) -> list[load.SpanSketch]:
        sketches = load.in_our_dialect(exchange)
        sketches[-1] = (*sketches[-1][:3], sketches[-2][3])
        return sketches

    path = scratch / f"wrapped-{FACTS_VERSION}"
    if not path.exists():
        draft = Store.open(path.with_suffix(".draft"), create=True)
        ingest(draft, load.requests(SPANS // 5, dialect=with_totals))
        compact(draft, grace=timedelta(0))
        Path(draft.location).rename(path)
    return path
