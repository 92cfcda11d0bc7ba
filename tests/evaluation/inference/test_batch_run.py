import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import tracegrade as tg
from tests.support import otlp
from tests.support.collector import TRACES, post, serving
from tests.support.commands import TRACEGRADE, tracegrade
from tests.support.stores import everything_in
from tracegrade.errors import UsageError
from tracegrade.evaluation import RunOptions, batch_run, run_flow
from tracegrade.extractors import Selection, extract_rows
from tracegrade.store import connect

GENKIT = TRACES / "genkit-js"

NOISY_APP = """
import asyncio, atexit, os, sys, time
import tracegrade as tg

print("loading")
atexit.register(print, "leaving")
tg.init(service="noisy")

@tg.flow
def valueFlow(kind: str):
    print("thinking")
    os.write(1, b"from C")
    return {"zero": 0, "no": False, "empty": "", "digits": "42", "none": None}[kind]

@tg.flow
def streamFlow(question: str):
    yield from ["Dogs evolved ", "from wolves."]

@tg.flow
def hang(seconds: int):
    print("began", file=sys.stderr, flush=True)
    time.sleep(seconds)

@tg.flow
async def hangInThread(seconds: int):
    await asyncio.to_thread(time.sleep, seconds)
"""


@pytest.fixture
def app():
    Path("app.py").write_text(NOISY_APP)
    Path("evals.yaml").write_text("app: app.py")


def extracted(label):
    rows = extract_rows(None, Selection(label=label)).rows()
    return {row.input: row for row in rows}


def act(word):
    if word == "boom":
        raise ValueError("bad word")
    if word == "exit":
        sys.exit(3)
    if word == "cancel":
        raise asyncio.CancelledError
    return word.upper()


@tg.flow
def plain(word: str):
    return act(word)


@tg.flow
async def awaited(word: str):
    return act(word)


@tg.flow
def streamed(word: str):
    yield from act(word)


@tg.flow
async def awaited_stream(word: str):
    for letter in act(word):
        yield letter


@pytest.mark.parametrize("flow", ["plain", "awaited", "streamed", "awaited_stream"])
def test_failing_rows_do_not_end_a_batch_and_ids_and_references_come_back(flow):
    inputs = ["boom", "exit", "cancel", 7, "ok"]
    rows = [{"testCaseId": f"id-{value}", "input": value, "reference": 0} for value in inputs]
    attempts = batch_run(flow, rows, RunOptions(label="L"))

    assert [attempt.output for attempt in attempts] == [None, None, None, None, "OK"]
    assert [a.error for a in attempts[:3]] == [
        "ValueError: bad word",
        "SystemExit: 3",
        "CancelledError",
    ]
    assert "should be a valid string" in attempts[3].error
    stored = extracted("L")
    for attempt in attempts:
        row = stored[attempt.example.input]
        assert (row.test_case_id, row.reference) == (f"id-{row.input}", 0)
        assert (row.output, row.trace_id) == (attempt.output, attempt.trace_id)
        assert (row.error is None) == (attempt.error is None)


@pytest.mark.parametrize("kind", ["sync", "async", "to_thread"])
def test_exactly_so_many_rows_are_in_flight(kind):
    meeting, inside, most = threading.Barrier(40, timeout=60), [], []

    def meet(number):
        inside.append(number)
        meeting.wait()
        most.append(len(inside))
        meeting.wait()
        inside.remove(number)
        return number

    async def through_thread(number):
        return await asyncio.to_thread(meet, number)

    async def waiting(number):
        inside.append(number)
        await asyncio.sleep(0.3)
        most.append(len(inside))
        inside.remove(number)
        return number

    tg.flow({"sync": meet, "async": waiting, "to_thread": through_thread}[kind], name="meet")
    attempts = batch_run("meet", range(80), RunOptions(concurrency=40))
    assert ([attempt.output for attempt in attempts], max(most)) == (list(range(80)), 40)


def test_a_stuck_sync_row_frees_its_place_and_stays_an_error():
    release, stopped = threading.Event(), threading.Event()

    @tg.flow
    def stuck(how: str):
        if how == "blocked":
            release.wait()
        try:
            while how == "spinning":
                time.sleep(0)
        finally:
            stopped.set()
        return "done"

    options = RunOptions(concurrency=1, timeout=0.5, label="L")
    attempts = batch_run("stuck", ["blocked", "spinning", "fine"], options)
    assert stopped.wait(30)
    release.set()
    timed_out = "TimeoutError: The row timed out after 0.5 s."
    assert [attempt.error for attempt in attempts] == [timed_out, timed_out, None]
    assert [row.error for row in extracted("L").values()] == [timed_out, timed_out, None]


def test_rows_go_on_after_one_that_hangs_or_blocks_the_event_loop():
    release = threading.Event()

    @tg.flow
    async def stuck_async(how: str):
        if how == "awaiting":
            await asyncio.sleep(1000)
        if how == "blocking":
            release.wait()
        return "done"

    options = RunOptions(concurrency=2, timeout=0.5)
    awaiting, _ = batch_run("stuck_async", ["awaiting", "fine"], options)
    blocking, *others = batch_run("stuck_async", ["blocking", "queued", "later"], options)
    release.set()
    assert "timed out" in awaiting.error
    assert "held up the event loop" in blocking.error
    assert [attempt.output for attempt in others] == ["done", "done"]


def test_code_that_is_bound_to_its_thread_runs_alone_and_without_a_time_out():
    database = sqlite3.connect(":memory:")
    tg.flow(lambda n: database.execute("select ? + 1", [n]).fetchall()[0][0], name="bound")
    assert run_flow("bound", 1).output == 2
    assert batch_run("bound", [2], RunOptions(concurrency=1, timeout=None))[0].output == 3


def test_each_row_gets_its_own_context_and_auth_is_never_stored():
    @tg.flow
    def whoami(_):
        return tg.context().pop("auth")["uid"] == "u-secret-42"

    context = {"auth": {"uid": "u-secret-42"}, "tenant": "t1"}
    attempts = batch_run("whoami", [1, 2], RunOptions(context=context))
    assert [attempt.output for attempt in attempts] == [True, True]
    stored = everything_in(".tracegrade").decode(errors="replace")
    recorded = connect().sql("select attributes['tracegrade.context'] from spans").fetchall()[0][0]
    assert json.loads(recorded)["tenant"] == "t1"
    assert "u-secret-42" not in stored


def test_a_mistake_is_named_before_anything_runs_or_is_stored():
    with pytest.raises(UsageError, match="Did you mean 'plain'"):
        batch_run("plian", ["a"])
    with pytest.raises(UsageError, match="is a folder"):
        batch_run("plain", ["a"], output=".")
    with pytest.raises(UsageError, match="does not fit plain"):
        run_flow("plain", {"a": 1})
    assert not Path(".tracegrade").exists()


def test_output_is_genkits_whatever_the_app_prints_and_beside_a_collector(app):
    with serving(".tracegrade", grpc="off") as collector:
        assert post(collector.url, otlp.request([otlp.span(1, 1)])).status == 200
        file = GENKIT / "inputs/value.json"
        done = tracegrade("flow:batchRun", "valueFlow", file, "--label", "L", "-w")
        assert post(collector.url, otlp.request([otlp.span(2, 1)])).status == 200
    golden = GENKIT / "golden/batchRun.valueFlow.secondRun.json"
    assert json.loads(done.stdout) == json.loads(golden.read_text())
    assert all(noise in done.stderr for noise in ("loading", "thinking", "from C", "leaving"))
    assert connect().sql("select count(*), count(label) from traces").fetchall() == [(7, 5)]


def test_flow_run_streams_writes_falsy_results_and_exits_with_1_on_failure(app):
    streaming = tracegrade("flow:run", "streamFlow", '"Why?"', "--stream", "--output", "out.json")
    assert streaming.stdout == '"Dogs evolved "\n"from wolves."\n"Dogs evolved from wolves."\n'
    assert Path("out.json").read_text().strip() == (
        (GENKIT / "golden/flowRun.streamFlow.json").read_text()
    )
    tracegrade("flow:run", "valueFlow", "zero", "--output", "out.json")
    assert Path("out.json").read_text() == "0\n"
    failed = tracegrade("flow:run", "valueFlow", "other", expect=1)
    assert (failed.stdout, "KeyError: 'other'" in failed.stderr) == ("", True)
    assert "not valid JSON" in tracegrade("flow:run", "valueFlow", "{oops", expect=2).stderr
    assert "--app" in tracegrade("flow:run", "valueFlow", "--", "node", "x", expect=2).stderr


@pytest.mark.parametrize("flow", ["hang", "hangInThread"])
def test_the_command_ends_though_a_row_never_does(app, flow):
    done = tracegrade("flow:batchRun", flow, "-", "--timeout", "1s", stdin="[0, 100000]")
    assert ["error" in row for row in json.loads(done.stdout)] == [False, True]


def test_an_interrupted_batch_keeps_its_traces(app):
    Path("in.json").write_text("[0, 100000, 0]")
    command = [*TRACEGRADE, "flow:batchRun", "hang", "in.json", "--label=L", "--concurrency=1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        began = (line for line in process.stderr if line == "began\n")
        next(began), next(began)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 130
    rows = extracted("L")
    assert rows[0].error is None and "was stopped" in rows[100000].error
