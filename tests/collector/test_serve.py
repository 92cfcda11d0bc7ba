"""The `serve` process: starting, stopping and being killed."""

import signal
import socket
import time
from pathlib import Path

import pytest

from tests.collector import soak
from tests.collector.running import call, collector_in, counted, one_span, wait_until
from tests.support import otlp
from tests.support.collector import post, serving
from tests.support.commands import tracegrade
from tracegrade.collector import Collector, ingest, load_config
from tracegrade.errors import UsageError
from tracegrade.store import Store


def stored_traces():
    return sorted(Store.open("store").spans.scan(["trace_id"])["trace_id"].to_pylist())


def test_the_config_in_the_working_folder_is_read():
    Path("otel-config.yaml").write_text(
        "receivers: {otlp: {protocols: {http: {endpoint: 'localhost:0', traces_url_path: /in}}}}\n"
        "processors: {batch: }\n"
    )
    with serving("store", http=None, grpc=None) as served:
        assert served.grpc is None and "no effect here: processors." in served.log
        assert post(served.url, one_span(), path="/in").status == 200
        assert post(served.url, one_span()).status == 404


@pytest.mark.parametrize(("taken", "free"), [("http", "grpc"), ("grpc", "http")])
def test_a_port_in_use_is_one_line(tmp_path, taken, free):
    with collector_in(tmp_path) as first:
        address = first.grpc_address if taken == "grpc" else first.http_url.removeprefix("http://")
        done = tracegrade("serve", f"--{taken}", address, f"--{free}", "127.0.0.1:0", expect=2)
    (line,) = done.stderr.splitlines()
    assert address in line and "already in use" in line and f"--{taken}" in line


def test_if_the_second_listener_fails_the_first_is_closed():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        collector = Collector(
            load_config(http="127.0.0.1:0", grpc=f"127.0.0.1:{taken.getsockname()[1]}")
        )
        with pytest.raises(UsageError, match="gRPC"):
            collector.start()
    socket.create_server(("127.0.0.1", int(collector.http_url.rpartition(":")[2]))).close()


def test_after_kill_9_all_is_there_and_a_resend_adds_nothing():
    bodies = [one_span(trace) for trace in range(1, 21)]
    with serving("store") as served:
        assert [post(served.url, body).status for body in bodies[:10]] == [200] * 10
        assert [call(served.grpc, body) for body in bodies[10:]] == [b""] * 10
        served.process.kill()
    everything = [*map(otlp.trace_hex, range(1, 21))]
    assert stored_traces() == everything
    with serving("store", http=served.http, grpc=served.grpc) as served:
        assert [post(served.url, body).status for body in bodies] == [200] * 20
    assert stored_traces() == everything


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_stopping_finishes_a_request_that_has_begun(stop):
    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(served.http.partition(":")[2]))) == 0

    def interrupted(body):
        yield body[:10]
        wait_until(lambda: counted(served.url)["bytes_in_flight"])
        served.process.send_signal(stop)
        wait_until(lambda: not is_listening())
        yield body[10:]

    with serving("store") as served:
        assert post(served.url, interrupted(one_span(1))).status == 200
        assert served.process.wait(60) == 0 and len(served.log.splitlines()) == 1
    assert stored_traces() == [otlp.trace_hex(1)]


def test_the_configured_retention_is_applied(tmp_path):
    now_ms = time.time() * 1000 - otlp.EPOCH_NS / 10**6
    spans = [otlp.span(1, 1, at_ms=now_ms - 3 * 86_400_000), otlp.span(2, 1, at_ms=now_ms)]
    ingest(Store.open("store", create=True), [otlp.request(spans)])
    with collector_in(tmp_path, retention="2d"):
        wait_until(lambda: stored_traces() == [otlp.trace_hex(2)])


def test_a_short_soak(tmp_path):
    outcome = soak.run(tmp_path, kills=3, seed=1)
    assert outcome.problems == []
    assert outcome.spans and outcome.queries and outcome.retries and outcome.merges
