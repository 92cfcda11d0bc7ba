"""`eval:flow` from the start of the process to its exit, and reading users' files."""

import csv
import json
import resource
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.load import Prose
from tests.support.commands import TRACEGRADE
from tracegrade.evaluation import read_rows
from tracegrade.store import connect

WAIT_SECONDS, IN_FLIGHT, ROUNDS = 0.2, 32, 100
FILE_ROWS = 10_000

APP = f"""
import asyncio, time
import tracegrade as tg

@tg.retriever
def search(question: str):
    return [f"{{n}} {{question}} " * 8 for n in range(4)]

@tg.flow
def instant(question: str) -> str:
    return tg.run("first", lambda found: found[0], tg.retrieve(search, question))[:160]

@tg.flow
def waits(question: str) -> str:
    time.sleep({WAIT_SECONDS})
    return instant(question)

@tg.flow
async def awaits(question: str) -> str:
    await asyncio.sleep({WAIT_SECONDS})
    return instant(question)
"""


def measure(scratch: Path) -> Iterator[Figure]:
    folder = scratch / "inference"
    folder.mkdir(exist_ok=True)
    (folder / "app.py").write_text(APP)
    for rows, budget in ((1000, 5), (10_000, None)):
        seconds, note = _eval_flow(folder, "instant", rows)
        name = f"eval:flow, {rows:,} instant rows run, extracted and scored"
        yield Figure(name, seconds, "s", at_most=budget, scales_as="time", note=note)
    for flow, kind in (("waits", "sync"), ("awaits", "async")):
        seconds, note = _eval_flow(folder, flow, ROUNDS * IN_FLIGHT, f"--concurrency={IN_FLIGHT}")
        share = 100 * ROUNDS * WAIT_SECONDS / seconds
        name = (
            f"eval:flow, {ROUNDS * IN_FLIGHT:,} rows of a 200 ms {kind} flow, {IN_FLIGHT} at once"
        )
        yield Figure(name, share, "% of the most possible", at_least=90, note=note)
        share = 100 * ROUNDS * WAIT_SECONDS / _seconds_running(folder)
        yield Figure("The same, from the first row's start to the last one's end", share, "%")
    yield from _reading(folder)


def _eval_flow(folder: Path, flow: str, rows: int, *flags: str) -> tuple[float, str]:
    prose = Prose(rows)
    questions = [prose.take(60) for _ in range(rows)]
    examples = [{"input": question, "reference": question[:30]} for question in questions]
    (folder / "examples.json").write_text(json.dumps(examples))
    shutil.rmtree(folder / "store", ignore_errors=True)
    command = [*TRACEGRADE, "eval:flow", flow, "--input=examples.json", "--app=app.py", *flags]
    cpu, started = _children_cpu(), time.perf_counter()
    done = subprocess.run([*command, "--store=store"], cwd=folder, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    assert f" {rows:,} rows" in done.stdout and "app failed" not in done.stdout, done
    return seconds, f"{_children_cpu() - cpu:.1f} s of CPU"


def _seconds_running(folder: Path) -> float:
    query = "select epoch(max(end_time) - min(start_time)) from spans"
    return connect(folder / "store").sql(query).fetchall()[0][0]


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _reading(folder: Path) -> Iterator[Figure]:
    import openpyxl

    prose = Prose(0)
    records = [
        {
            "input": prose.take(60),
            "output": prose.take(160),
            "context": [prose.take(500) for _ in range(4)],
        }
        for _ in range(FILE_ROWS)
    ]
    table = [list(records[0])] + [
        [r["input"], r["output"], json.dumps(r["context"])] for r in records
    ]
    (folder / "rows.json").write_text(json.dumps(records, indent=2))
    (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
    with (folder / "rows.csv").open("w", newline="") as file:
        csv.writer(file).writerows(table)
    workbook = openpyxl.Workbook()
    for cells in table:
        workbook.active.append(cells)
    workbook.save(folder / "rows.xlsx")
    for suffix in ("json", "jsonl", "csv", "xlsx"):
        started = time.process_time()
        assert sum(map(len, read_rows(folder / f"rows.{suffix}"))) == FILE_ROWS
        rate = FILE_ROWS / (time.process_time() - started)
        yield Figure(f"Reading rows from {suffix}", rate, "rows/CPU s")
