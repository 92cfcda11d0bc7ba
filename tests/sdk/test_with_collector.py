"""The SDK against a real `tracegrade serve`."""

import http.client
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.collector import serving
from tests.support.otlp_receiver import wait_until
from tracegrade.store import connect

SERVICE = """
import asyncio
import os
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import StreamingResponse

import tracegrade as tg

tg.init(service="qa", exit_timeout=60)
app = FastAPI()
Path(f"worker-{os.getpid()}").touch()


@tg.flow
def spell(name: str):
    yield from tg.run("step", str, name)


@app.get("/streamed/{name}")
def streamed(name: str):
    with tg.label("live"):
        return StreamingResponse(spell(name))


@app.get("/held/{name}")
@tg.flow
async def held(name: str) -> str:
    Path(f"holding-{name}").touch()
    while not Path("release").exists():
        await asyncio.sleep(0.02)
    with tg.label("live"):
        return tg.run("step", str, name)
"""


def query(store, sql):
    with closing(connect(store)) as connection:
        return connection.sql(sql).fetchall()


@pytest.fixture
def start_service():
    Path("service.py").write_text(SERVICE)
    started = []

    def start(collector_url):
        with socket.create_server(("127.0.0.1", 0)) as listener, open("service.log", "w") as log:
            command = ["uvicorn", "service:app", "--workers=3", f"--fd={listener.fileno()}"]
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    *command,
                    "--no-access-log",
                    "--timeout-worker-healthcheck=60",
                ],
                env={**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": collector_url},
                pass_fds=[listener.fileno()],
                stderr=log,
                start_new_session=True,
            )
            started.append(process)
            wait_until(lambda: len(list(Path().glob("worker-*"))) == 3)
            return process, listener.getsockname()

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def test_a_service_delivers_every_span_across_a_collector_restart_and_its_own_sigterm(
    tmp_path, start_service
):
    store, answered = tmp_path / "store", []

    def ask(kind, name):
        with closing(http.client.HTTPConnection(*address, timeout=60)) as connection:
            connection.request("GET", f"/{kind}/{name}")
            assert connection.getresponse().read().decode().strip('"') == name
        answered.append(name)

    def ask_many(stage):
        list(clients.map(lambda number: ask("streamed", f"{stage}{number}"), range(100)))

    with ThreadPoolExecutor(12) as clients:
        with serving(store, grpc="off") as collector:
            service, address = start_service(collector.url)
            ask_many("before")
            wait_until(lambda: query(store, "select count(*) from spans")[0][0])
            ask_many("during")
            collector.process.kill()
        ask_many("down")
        wait_until(lambda: "will retry" in Path("service.log").read_text())
        held = [clients.submit(ask, "held", f"held{number}") for number in range(6)]
        wait_until(lambda: len(list(Path().glob("holding-*"))) == 6)
        service.terminate()
        wait_until(lambda: Path("service.log").read_text().count("Shutting down") == 3)
        Path("release").touch()
        for request in held:
            request.result()
    with serving(store, http=collector.http, grpc="off"):
        service.wait(90)

    stored = query(
        store,
        """select attributes['tracegrade.output'] ->> '$', count(*), count(distinct trace_id)
           from spans where label = 'live' and service = 'qa' and 'tracegrade.step' in attributes
           group by all""",
    )
    assert len(answered) == 306
    assert sorted(stored) == sorted((name, 2, 1) for name in answered)
    # FastAPI's own spans, which end last, are the parents of the flows.
    assert not query(store, "from spans where parent_span_id not in (select span_id from spans)")
    assert "Traceback" not in Path("service.log").read_text()


@pytest.mark.parametrize("protocol", ["grpc", "http/protobuf"])
def test_spans_and_log_records_arrive_from_a_process_and_its_fork(tmp_path, run_app, protocol):
    script = """
        from opentelemetry import logs
        tg.init()
        with tg.step("parent"):
            logs.get_logger("theirs").emit(event_name="gen_ai.choice", body="Hello")
        assert tg.flush()
        if os.fork() == 0:
            tg.run("child", int)
            os._exit(0)
        assert os.wait()[1] == 0
        tg.run("parent again", int)
    """
    is_grpc = protocol == "grpc"
    with serving(tmp_path / "store") as collector:
        run_app(
            script,
            OTEL_EXPORTER_OTLP_PROTOCOL=protocol,
            OTEL_EXPORTER_OTLP_COMPRESSION="gzip",
            OTEL_EXPORTER_OTLP_ENDPOINT=f"http://{collector.grpc}" if is_grpc else collector.url,
        )
    stored = query(
        tmp_path / "store", "select name from spans union all select event_name from logs"
    )
    assert sorted(stored) == [("child",), ("gen_ai.choice",), ("parent",), ("parent again",)]
