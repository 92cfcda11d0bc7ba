"""Size on disk, commits and queries over a long life, compaction, and one trace among many."""

import random
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import load
from benchmarks.figures import Figure
from benchmarks.stores import standard_store, wire_tables
from tracegrade.store import Store, Upkeep, compact, connect, delete_traces, verify

LIFE_COMMITS = 5000
MANY_SPANS = 10_000_000


def measure(scratch: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        yield from _compaction(Path(folder, "compacted"))
        yield from _long_life(Path(folder, "long"), with_upkeep=True)
        yield from _long_life(Path(folder, "unattended"), with_upkeep=False)
        yield from _deletion(
            shutil.copytree(standard_store(scratch, 1_000_000), Path(folder, "1M"))
        )
    yield from _one_trace(standard_store(scratch, MANY_SPANS))


def _compaction(path: Path) -> Iterator[Figure]:
    (spans,) = wire_tables(100_000)
    store = Store.open(path, create=True)
    store.has_upkeep = True  # so that the writer leaves its files as they are
    for start in range(0, len(spans), load.SPANS_A_REQUEST):
        store.add_spans(spans.slice(start, load.SPANS_A_REQUEST))
    timing = _timed(lambda: compact(path, grace=timedelta(0)))
    yield Figure("Compaction", len(spans) / timing.seconds, "spans/s", note=timing.note)
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    yield Figure("Disk after compaction", size / len(spans), "bytes a span", at_most=350)


def _long_life(path: Path, *, with_upkeep: bool) -> Iterator[Figure]:
    """One four-span trace a commit, without a pause. Means, so that tidying counts too."""
    (spans,) = wire_tables(LIFE_COMMITS * load.SPANS_A_TRACE)
    store = Store.open(path, create=True)
    connection, upkeep = connect(path), Upkeep(store)
    if with_upkeep:
        upkeep.start()
    commits, queries = [], []
    for number in range(LIFE_COMMITS):
        trace = spans.take(
            list(range(number * load.SPANS_A_TRACE, (number + 1) * load.SPANS_A_TRACE))
        )
        commits.append(_timed(lambda trace=trace: store.add_spans(trace)))
        if number % 51 == 50:
            query = "SELECT model, sum(input_tokens) FROM model_calls GROUP BY ALL"
            queries.append(_timed(lambda query=query: connection.execute(query).fetchall()))
    upkeep.stop()
    how = "with upkeep" if with_upkeep else "with no collector"
    for name, times in (("Commit", commits), ("Query", queries)):
        fifth = len(times) // 5
        early, late = (np.mean(part, axis=0) * 1000 for part in (times[:fifth], times[-fifth:]))
        note = f"{early[0]:.1f} ms in the first fifth; CPU {early[1]:.1f}, then {late[1]:.1f} ms"
        yield Figure(f"{name} after {LIFE_COMMITS:,} commits, {how}", late[0], "ms", note=note)


def _deletion(path: Path) -> Iterator[Figure]:
    timing = _timed(lambda: verify(path))
    yield Figure("`store:verify`, 1M spans", timing.seconds, "s", note=timing.note)
    timing = _timed(lambda: delete_traces(path, session="s-3-7"))
    yield Figure("`store:delete` of a session, 1M spans", timing.seconds, "s", note=timing.note)


def _one_trace(path: Path) -> Iterator[Figure]:
    table, chance = Store.open(path).spans, random.Random(0)
    ids = [
        chance.choice(table.dataset([file]).to_table(["trace_id"])["trace_id"]).as_py()
        for file in chance.sample(table.snapshot().files, 9)
    ]
    connection = connect(path)

    def look_up(trace_id: str) -> None:
        spans = connection.execute(f"FROM spans WHERE trace_id = '{trace_id}'").fetchall()
        if len(spans) != load.SPANS_A_TRACE:
            raise RuntimeError(f"Trace {trace_id} has {len(spans)} spans")

    timings = [_timed(lambda trace_id=trace_id: look_up(trace_id)) for trace_id in ids]
    median = sorted(timings)[len(timings) // 2]
    seconds = median.seconds
    note = f"{median.note}; {timings[0].seconds:.2f} s for a connection's first query"
    yield Figure(
        "One trace by id, 10M spans", seconds, "s", at_most=0.1, scales_as="time", note=note
    )


class _Timing(NamedTuple):
    seconds: float
    cpu_seconds: float

    @property
    def note(self) -> str:
        return f"{self.cpu_seconds:.2f} s of CPU"


def _timed(work: Callable[[], object]) -> _Timing:
    started, cpu = time.perf_counter(), time.process_time()
    work()
    return _Timing(time.perf_counter() - started, time.process_time() - cpu)
