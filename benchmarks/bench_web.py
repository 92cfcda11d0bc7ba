"""The pages of a real `start` process over 1M spans, and ingest while someone browses."""

import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import load
from benchmarks.bench_ingest import PROTOBUF
from benchmarks.figures import Figure
from benchmarks.senders import over_http, send_all
from benchmarks.stores import standard_store
from tests.support import otlp
from tests.support.browser import chromium, find_chromium
from tests.support.collector import post
from tests.support.ui import Started, started
from tracegrade import evaluation
from tracegrade.extractors import Selection
from tracegrade.store import connect

SPANS = 1_000_000
RUN_ROWS = 10_000


def measure(scratch: Path) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        store = Path(folder, ".tracegrade")
        shutil.copytree(standard_store(scratch, SPANS), store)
        pages = _pages(store)
        with started(folder) as ui:
            yield Figure("First page after `start`, 1M spans", _seconds(ui, "/", 1), "s")
            for name, path in pages.items():
                seconds = _seconds(ui, path)
                yield Figure(f"Page: {name}", seconds, "s", at_most=0.5, scales_as="time")
            slowest = "SELECT trace_id FROM traces ORDER BY duration_ms DESC LIMIT 50"
            ids = ",".join(each for (each,) in connect(store).execute(slowest).fetchall())
            previews = _seconds(ui, f"/traces/previews?ids={ids}", 3)
            yield Figure("The text of the 50 slowest traces, filled in afterwards", previews, "s")
            search = _seconds(ui, "/traces?text=kerbo+mu")
            yield Figure("Page: text search", search, "s", at_most=2, scales_as="time")
            query = _seconds(
                ui, "/sql?q=SELECT+model,+sum(input_tokens)+FROM+model_calls+GROUP+BY+1"
            )
            yield Figure("Page: a console query, in its own process", query, "s")
            yield from _ingest_while_browsing(ui, list(pages.values()))
            yield from _in_a_browser(ui)


def _pages(store: Path) -> dict[str, str]:
    config, newest = evaluation.Config(), Selection(max_rows=RUN_ROWS)
    for name in ("before", "after"):
        evaluation.eval_run(
            newest, evaluation.ScoringOptions(name=name), store=store, config=config
        )
    questions = [f"Question {number}?" for number in range(1000)]
    evaluation.create_dataset("questions", questions, store=store)
    middle = "SELECT trace_id, session_id FROM traces ORDER BY start_time LIMIT 1 OFFSET 100000"
    ((trace_id, session),) = connect(store).execute(middle).fetchall()
    return {
        "overview": "/",
        "traces": "/traces",
        "traces, filtered and slowest first": "/traces?label=canary&status=ok&order=slowest",
        "traces, by score": "/traces?metric=context_overlap&verdict=pass&page=3",
        "one trace": f"/traces/{trace_id}",
        "sessions": "/sessions",
        "one session": f"/sessions/conversation?id={session}",
        "a dataset of 1,000": "/datasets/questions",
        "new run": "/evaluate/new",
        "a run of 10,000 rows": "/evaluate/after",
        "one result": "/evaluate/before/rows/5000",
        "comparison of two such runs": "/evaluate/compare?base=before&new=after",
        "console": "/sql",
    }


def _seconds(ui: Started, path: str, times: int = 5) -> float:
    waits = []
    for _ in range(times):
        began = time.perf_counter()
        ui.get(path)
        waits.append(time.perf_counter() - began)
    return statistics.median(waits)


def _ingest_while_browsing(ui: Started, paths: list[str]) -> Iterator[Figure]:
    def send(seed: int, while_sending: threading.Event) -> tuple[float, float]:
        bodies = list(load.requests(200_000, seed=seed))
        while_sending.set()
        seconds, waits = send_all(
            over_http(ui.otlp_url.removeprefix("http://"), PROTOBUF), bodies, 4
        )
        while_sending.clear()
        return 200_000 / seconds, max(waits)

    def browse(while_sending: threading.Event) -> None:
        while_sending.wait()
        while while_sending.is_set():
            for path in paths[:5]:
                ui.get(path)

    alone, _ = send(1, threading.Event())
    sending = threading.Event()
    browser = threading.Thread(target=browse, args=[sending])
    browser.start()
    beside, longest = send(2, sending)
    browser.join()
    note = f"{alone:,.0f} alone; the longest request took {longest:.2f} s"
    yield Figure(
        "Ingest, 4 senders, while pages load without a pause", beside, "spans/s", note=note
    )


def _in_a_browser(ui: Started) -> Iterator[Figure]:
    if not (program := find_chromium()):
        return
    wide = [
        otlp.span(1, n, f"step {n}", parent=n // 4 or int(n > 1), at_ms=n) for n in range(1, 5001)
    ]
    huge = {"tracegrade.step": "flow", "tracegrade.output": load.Prose(0).take(30_000_000)}
    post(ui.otlp_url, otlp.request([*wide, otlp.span(2, 1, "huge", huge)]))
    longest_task = """() => new Promise(done => {
        new PerformanceObserver(tasks => done(Math.max(...tasks.getEntries().map(t => t.duration))))
            .observe({type: "longtask", buffered: true});
        setTimeout(done, 1000, 0);
    })"""
    with chromium(program) as browser:
        page = browser.new_page()
        page.goto(f"{ui.url}/datasets")
        for number, name in enumerate(("a 5,000-span trace", "a 30 MB value"), 1):
            began = time.perf_counter()
            page.goto(f"{ui.url}/traces/{otlp.trace_hex(number)}")
            page.evaluate("() => new Promise(requestAnimationFrame)")
            seconds = time.perf_counter() - began
            note = f"its longest task took {page.evaluate(longest_task):.0f} ms"
            yield Figure(f"Chromium opens {name}", seconds, "s", note=note)
