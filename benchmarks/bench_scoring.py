"""Rows a second through `eval:run`, from the start of the process to its exit."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.load import Prose
from tests.support.commands import TRACEGRADE
from tests.support.model_servers import Call, OpenAIServer, Reply
from tests.support.scoring import claims, verdict

SMALL, LARGE, JUDGED = 30_000, 300_000, 3000
BUDGET = 20_000
JUDGE_SECONDS, IN_FLIGHT = 0.2, 32


@dataclass
class Pass:
    seconds: float
    cpu_seconds: float
    peak_mb: float


def measure(scratch: Path) -> Iterator[Figure]:
    small, large = (_score(scratch, rows, "-e", "regex") for rows in (SMALL, LARGE))
    yield _rate(f"Deterministic scoring, stored: regex, {LARGE:,} rows", large, at_least=BUDGET)
    yield _rate("The same with context_overlap and token_f1", _score(scratch, LARGE))
    yield Figure(
        "Scoring's peak memory at ten times the rows",
        large.peak_mb / small.peak_mb,
        "times",
        at_most=1.5,
        note=f"{small.peak_mb:.0f} MB and {large.peak_mb:.0f} MB",
    )
    yield from _judged(scratch)


def _rate(name: str, done: Pass, at_least: float | None = None) -> Figure:
    note = f"{done.cpu_seconds / LARGE * 1e6:.0f} µs of CPU a row"
    return Figure(name, LARGE / done.seconds, "rows/s", at_least, scales_as="rate", note=note)


def _judged(scratch: Path) -> Iterator[Figure]:
    def judge(call: Call) -> Reply:
        text = claims("supported", "unsupported") if '"claims"' in call.prompt else verdict("full")
        return Reply(text, delay=JUDGE_SECONDS)

    with OpenAIServer(judge) as server:
        flags = ["-e", "faithfulness,answer_relevancy", "--judge", server.model]
        flags += ["--concurrency", str(IN_FLIGHT)]
        first = _score(scratch, JUDGED, *flags, env=server.env)
        calls = len(server.calls)
        characters = sum(len(call.prompt) for call in server.calls)
        again = _score(scratch, JUDGED, *flags, env=server.env, keep_store=True)
        note = f"{server.most_in_flight} in flight; at most {IN_FLIGHT / JUDGE_SECONDS / 2:.0f}"
        yield Figure("Judged rows, 200 ms judge", JUDGED / first.seconds, "rows/s", 72, note=note)
        yield Figure("Judge calls", calls / JUDGED, "a row", at_most=2)
        yield Figure("Prompt characters", characters / JUDGED, "a row", at_most=7000)
        note = f"{JUDGED / again.seconds:,.0f} rows/s"
        yield Figure("Judge calls in a rerun", len(server.calls) - calls, "", at_most=0, note=note)


def _score(
    scratch: Path, rows: int, *flags: str, env: dict | None = None, keep_store: bool = False
) -> Pass:
    store = scratch / "scoring-store"
    if not keep_store:
        shutil.rmtree(store, ignore_errors=True)
    command = [*TRACEGRADE, "eval:run", _rows_file(scratch, rows), "--store", store, *flags]
    started = time.perf_counter()
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | (env or {}), cwd=scratch, **output) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    assert status == 0 and f" {rows:,} " in printed and "error:" not in printed, printed
    return Pass(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _rows_file(scratch: Path, rows: int) -> Path:
    """Rows as the standard load gives them, with 2,000 characters of context, and a reference."""
    path = scratch.absolute() / f"rows-{rows}.jsonl"
    if not path.exists():
        prose, draft = Prose(rows), path.with_suffix(".draft")
        with draft.open("w") as file:
            for number in range(rows):
                context = [prose.take(500) for _ in range(4)]
                row = {
                    "testCaseId": f"{number:032x}",
                    "input": prose.take(60),
                    "output": context[0][:80] + prose.take(80),
                    "context": context,
                    "reference": context[number % 2][20:50],
                }
                file.write(json.dumps(row) + "\n")
        draft.rename(path)
    return path
