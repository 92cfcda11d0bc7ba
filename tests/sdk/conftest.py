import os
import subprocess
import sys
import textwrap

import pytest

from tests.support.otlp_receiver import Inbox, Receiver
from tracegrade import flows
from tracegrade.capture import capture
from tracegrade.models import registry


@pytest.fixture(autouse=True)
def _own_registries(monkeypatch):
    monkeypatch.setattr(flows, "_registered", {})
    monkeypatch.setattr(registry, "_registered", {})


@pytest.fixture
def recorded():
    """A function that gives all that this process has recorded so far."""
    inbox = Inbox()
    with capture(inbox) as captured:
        yield lambda: captured.flush() or inbox


@pytest.fixture
def silent_receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def receiver(silent_receiver):
    return silent_receiver.listen()


@pytest.fixture
def start_app(silent_receiver, tmp_path):
    """Start a script that has `tg` imported and OTEL_* pointed at the receiver."""
    started = []

    def start(source, **env):
        script = tmp_path / f"app{len(started)}.py"
        script.write_text(
            "import os, sys, time\nimport tracegrade as tg\n" + textwrap.dedent(source)
        )
        env = {**os.environ, "OTEL_EXPORTER_OTLP_ENDPOINT": silent_receiver.url, **env}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        started.append(
            subprocess.Popen([sys.executable, "-u", script], env=env, text=True, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def run_app(start_app):
    def run(source, **env):
        process = start_app(source, **env)
        stdout, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return subprocess.CompletedProcess(process.args, 0, stdout, stderr)

    return run
