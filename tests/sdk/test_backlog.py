import socket
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.trace import TracerProvider

from tests.support.otlp_receiver import Inbox, wait_until
from tracegrade.export import backlog as backlog_module
from tracegrade.export.backlog import Backlog, Batching, TryLaterError
from tracegrade.export.destination import find_destination
from tracegrade.export.encoding import SpanEnvelope, encode_span

TRACER = TracerProvider().get_tracer("test")
ENVELOPE = SpanEnvelope(TRACER.resource, None)


@pytest.fixture
def backlog_of():
    """Ten spans, named 0 to 9, waiting for this sender."""
    made = []

    def make(send):
        made.append(Backlog("spans", send, Batching(max_bytes=2**20, delay_s=60)))
        for number in range(10):
            with TRACER.start_span(str(number)) as span:
                span.set_attribute("padding", "x" * (5000 if number == 3 else 100))
            made[-1].add(ENVELOPE, encode_span(span))
        return made[-1]

    yield make
    for backlog in made:
        backlog.close()


def sender(url, protocol=None):
    return find_destination("traces", url, protocol).sender()


def test_a_busy_collector_is_retried_after_the_delay_it_asks_for(receiver, backlog_of):
    answers = [(429, {"Retry-After": 0.3}, b""), (503, {}, b""), (502, {}, b"<html>"), None]
    receiver.refuse = lambda request: answers.pop(0)
    backlog = backlog_of(sender(receiver.url))
    assert backlog.flush(30) and (backlog.sent, len(receiver.inbox.spans)) == (10, 10)
    assert receiver.requests[1][3] - receiver.requests[0][3] >= 0.3


@pytest.mark.parametrize("status", [302, 400, 401, 500])
def test_a_refusal_is_counted_and_logged(receiver, backlog_of, caplog, status):
    receiver.refuse = lambda request: (status, {"Location": "/login"}, b"")
    backlog = backlog_of(sender(receiver.url.replace("//", "//user:hunter2@")))
    assert backlog.flush(30) and (backlog.sent, backlog.dropped, len(receiver.requests)) == (
        0,
        10,
        1,
    )
    assert "Dropping spans (10 so far)" in caplog.text and f"answered {status}" in caplog.text
    assert "hunter2" not in caplog.text


def test_a_partial_success_is_counted(receiver, backlog_of, caplog):
    partial = ExportTraceServiceResponse(
        partial_success={"rejected_spans": 2, "error_message": "no id"}
    )
    receiver.refuse = lambda request: (200, {}, partial.SerializeToString())
    backlog = backlog_of(sender(receiver.url))
    assert backlog.flush(30) and (backlog.sent, backlog.dropped) == (8, 2)
    assert "no id" in caplog.text


def test_a_request_that_is_too_large_is_split(receiver, backlog_of):
    receiver.refuse = lambda request: (413, {}, b"") if len(request.body) > 2000 else None
    backlog = backlog_of(sender(receiver.url))
    assert backlog.flush(30) and backlog.dropped == 1
    assert "".join(span.name for span in receiver.inbox.spans) == "012456789"


def test_a_collector_that_never_answers_holds_up_nobody(backlog_of):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        backlog = backlog_of(sender(f"127.0.0.1:{mute.getsockname()[1]}"))
        assert not backlog.flush(0.1) and (backlog.pending, backlog.dropped) == (10, 0)


def test_an_outage_of_any_length_loses_nothing(backlog_of, monkeypatch):
    pauses, inbox = [], Inbox()
    monkeypatch.setattr(
        Backlog, "_sleep", lambda self, seconds: pauses.append(seconds) or time.sleep(0.001)
    )
    clock = SimpleNamespace(monotonic=lambda: sum(pauses))
    monkeypatch.setattr(backlog_module, "time", clock)
    failures = []

    def send(body):
        if not failures or clock.monotonic() < failures[0] + 120:
            failures.append(clock.monotonic())
            raise TryLaterError("down")
        inbox("traces", body)

    backlog = backlog_of(send)
    wait_until(lambda: backlog.sent == 10)
    assert len(inbox.spans) == 10 and len(failures) > 60


def test_grpc_retries_and_splits_as_http_does(backlog_of):
    inbox, times = Inbox(), []

    def export(body, context):
        times.append(time.monotonic())
        if len(times) == 1:
            delay = RetryInfo(retry_delay={"nanos": 3 * 10**8}).SerializeToString()
            context.set_trailing_metadata([("google.rpc.retryinfo-bin", delay)])
            context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "busy")
        inbox("traces", body)
        return b""

    handlers = {"Export": grpc.unary_unary_rpc_method_handler(export)}
    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    server = grpc.server(
        ThreadPoolExecutor(1),
        [grpc.method_handlers_generic_handler(service, handlers)],
        options=[("grpc.max_receive_message_length", 2000)],
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        backlog = backlog_of(sender(f"http://127.0.0.1:{port}", "grpc"))
        assert backlog.flush(30) and (backlog.dropped, len(inbox.spans)) == (1, 9)
        assert times[1] - times[0] >= 0.3
    finally:
        server.stop(0)
