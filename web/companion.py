"""The user's own command, run with its OpenTelemetry exporters pointed at the collector."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import quote

import psutil

from tracegrade.collector import Collector
from tracegrade.errors import UsageError
from tracegrade.web.launch import otlp_target

#: Time to send its last spans.
_STOP_SECONDS = 15
# These would win over the general ones.
_OVERRIDING = ("OTEL_EXPORTER_OTLP_TRACES_", "OTEL_EXPORTER_OTLP_LOGS_")


@contextmanager
def running_beside(
    command: Sequence[str], collector: Collector, ui_url: str
) -> Iterator["subprocess.Popen[bytes]"]:
    """On leaving, the command and what it started are asked to end, and waited for."""
    endpoint, protocol = otlp_target(collector)
    token = collector.token
    environment = {k: v for k, v in os.environ.items() if not k.startswith(_OVERRIDING)} | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_EXPORTER_OTLP_HEADERS": f"authorization={quote(f'Bearer {token}')}" if token else "",
        "TRACEGRADE_STORE": collector.store.location,
        "TRACEGRADE_UI_URL": ui_url,
    }
    try:
        process = subprocess.Popen(command, env=environment)
    except OSError as error:
        raise UsageError(f"Cannot run {command[0]}: {error.strerror}.") from None
    try:
        yield process
    finally:
        if process.poll() is None:
            _end(psutil.Process(process.pid))


def _end(process: psutil.Process) -> None:
    family = [process, *process.children(recursive=True)]
    for signal in (psutil.Process.terminate, psutil.Process.kill):
        for member in family:
            with suppress(psutil.NoSuchProcess):
                signal(member)
        _, family = psutil.wait_procs(family, _STOP_SECONDS)
