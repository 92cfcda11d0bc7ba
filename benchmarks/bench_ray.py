"""Ray beside the local engine, on this machine: `tests/scale/run python -m benchmarks ray`."""

import filecmp
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import load
from benchmarks.figures import Figure
from benchmarks.stores import standard_store
from tests.support.commands import tracegrade
from tests.support.model_servers import OpenAIServer, Reply
from tests.support.object_store import is_isolated
from tests.support.ray_cluster import RayCluster
from tests.support.scoring import verdict
from tracegrade.evaluation import list_runs

SPANS, NODES = 400_000, 2
HEAVY_ROWS, JUDGED_ROWS = 3000, 2000
JUDGE_SECONDS, IN_FLIGHT = 0.2, 32
APP = """
import time
from tracegrade.metrics import metric

@metric
def heavy(output):
    until = time.thread_time() + 0.01
    while time.thread_time() < until:
        pass
    return True
"""


def measure(scratch: Path) -> Iterator[Figure]:
    if not is_isolated():
        print("For Ray: tests/scale/run python -m benchmarks ray", file=sys.stderr)
        return
    folder = scratch.absolute() / "ray"
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(standard_store(scratch, SPANS), folder / ".tracegrade")
    (folder / "app.py").write_text(APP)
    judge = OpenAIServer([Reply(verdict("full"), delay=JUDGE_SECONDS)])
    with RayCluster(NODES) as cluster, judge:

        def timed(*command: object) -> dict[str, float]:
            """Seconds by engine, from the start of the command to its exit."""
            seconds = {}
            for engine in ("local", "ray"):
                words = [str(word).format(engine=engine) for word in command]
                began = time.perf_counter()
                tracegrade(*words, "--engine", engine, env=cluster.env | judge.env, cwd=folder)
                seconds[engine] = time.perf_counter() - began
            return seconds

        def scored(name: str, *flags: object) -> Figure:
            seconds = timed("eval:run", "--flow", load.FLOW, *flags)
            (rows,) = {run.rows_done for run in list_runs(folder / ".tracegrade")[:2]}
            return _rate(name, rows, seconds)

        seconds = timed("eval:run", "--max-rows", 1)
        note = f"local engine {seconds['local']:.1f} s"
        yield Figure(f"Ray, {NODES} workers: one row", seconds["ray"], "s", note=note)

        seconds = timed("eval:extractData", "--output", "{engine}.jsonl")
        if not filecmp.cmp(folder / "local.jsonl", folder / "ray.jsonl", shallow=False):
            raise RuntimeError("The engines extracted different rows")
        with (folder / "ray.jsonl").open("rb") as file:
            yield _rate("extraction", sum(1 for _ in file), seconds)

        yield scored("extraction with context_overlap and token_f1")
        yield scored("a 10 ms metric", "--app", "app.py", "-e", "heavy", "--max-rows", HEAVY_ROWS)
        # A model for each engine, so that neither finds the other's replies in the cache.
        flags = ["-e", "answer_relevancy", "--judge", "openai/{engine}", "--concurrency", IN_FLIGHT]
        yield scored(f"a 200 ms judge, {IN_FLIGHT} in flight", *flags, "--max-rows", JUDGED_ROWS)


def _rate(name: str, rows: int, seconds: dict[str, float]) -> Figure:
    note = f"local engine {rows / seconds['local']:,.0f}; {rows:,} rows, start-up included"
    return Figure(f"Ray, {NODES} workers: {name}", rows / seconds["ray"], "rows/s", note=note)
