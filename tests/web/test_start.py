"""The processes behind `tracegrade start`."""

import socket
import sys

import psutil

from tests.support.commands import tracegrade
from tests.support.stores import eventually
from tests.support.ui import started
from tests.web import sample
from tracegrade import evaluation
from tracegrade.store import connect

APP = """
import os, time
import tracegrade as tg

@tg.flow
def echo(text: str) -> str:
    return {}
"""


def run_echo(ui):
    return ui.post("/evaluate", kind="flow", flow="echo", dataset="words").headers["Location"]


def finished(ui, path):
    eventually(lambda: "data-ended" in ui.get(f"{path}/progress").body, 120)
    return ui.get(path).text


def test_a_command_sends_its_spans_here_with_the_token(tmp_path):
    sample.copy_app(tmp_path)
    env = {"TRACEGRADE_TOKEN": "a b,c", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:9"}
    with started(tmp_path, "--", sys.executable, "app.py", env=env) as ui:
        eventually(lambda: "ended with 0" in ui.log)
        assert "Traces 8" in ui.get("/").text


def test_stopping_ends_the_command_and_every_process(tmp_path):
    with started(tmp_path, "--", "sh", "-c", "sleep 600; true") as ui:
        start = psutil.Process(ui.process.pid)
        eventually(lambda: "sleep" in [child.name() for child in start.children(recursive=True)])
        children = start.children(recursive=True)
    assert ui.process.returncode == 0
    eventually(lambda: not any(map(is_alive, children)))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_port_in_use_is_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = ["--host=127.0.0.1", "--http=127.0.0.1:0", "--grpc=off"]
        refusal = tracegrade("start", f"--port={taken.getsockname()[1]}", *flags, expect=2)
    assert "address already in use. Choose another address with --port" in refusal.stderr


def test_each_run_uses_the_current_code_and_none_can_take_the_server_down(tmp_path):
    app = tmp_path / "app.py"
    app.write_text(APP.format("text.upper()"))
    with started(tmp_path, "--app=app.py") as ui:
        evaluation.create_dataset("words", ["rye"], store=ui.store)
        assert "RYE" in finished(ui, run_echo(ui))

        app.write_text(APP.format("text[::-1] + '!'"))
        assert "eyr!" in finished(ui, run_echo(ui))

        app.write_text(APP.format("os._exit(7)"))
        assert "exit code 7" in finished(ui, run_echo(ui))

        app.write_text(APP.format("("))
        assert "SyntaxError" in ui.get("/evaluate/new").text

        app.write_text(APP.format("open('began', 'w') and time.sleep(600)"))
        stuck = run_echo(ui)
        eventually((tmp_path / "began").exists)
        ui.post(f"{stuck}/cancel")
        assert "Cancelled." in finished(ui, stuck)
        states = connect(ui.store).execute("SELECT count(*) FROM runs WHERE state = 'finished'")
        assert states.fetchall() == [(2,)]
