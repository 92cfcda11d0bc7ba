"""The stock OpenTelemetry exporters, and gRPC's status codes."""

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter as GrpcLogs
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcSpans
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter as HttpLogs
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpSpans
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from tests.collector import samples
from tests.collector.running import call, collector_in, failed_call, new_trace, one_span, spans_of
from tests.support import otlp


@pytest.fixture(scope="module")
def collector(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exporters")
    with collector_in(folder, grpc={"max_recv_msg_size_mib": 8}) as running:
        yield running


def span_exporter(collector, transport, compression=None):
    if transport == "http":
        return HttpSpans(f"{collector.http_url}/v1/traces", compression=compression)
    return GrpcSpans(collector.grpc_address, insecure=True, compression=compression)


def export_a_trace(exporter):
    provider = TracerProvider(resource=Resource({"service.name": "stock"}), shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("library")
    with tracer.start_as_current_span("root") as root:
        tracer.start_span("child", attributes={"scores": [0.5, 1.0]}).end()
    provider.shutdown()
    return root.context.trace_id


@pytest.mark.parametrize(
    ("transport", "compression"),
    [
        *(("http", kind) for kind in (None, Compression.Gzip, Compression.Deflate)),
        *(("grpc", kind) for kind in (None, grpc.Compression.Gzip, grpc.Compression.Deflate)),
    ],
)
def test_stock_exporters_deliver_spans(collector, transport, compression):
    trace = export_a_trace(span_exporter(collector, transport, compression))
    spans = {row["name"]: row for row in spans_of(collector, trace)}
    assert spans["child"]["parent_span_id"] == spans["root"]["span_id"]
    assert spans["child"]["attributes"] == [("scores", "[0.5,1.0]")]
    assert (spans["root"]["service"], spans["root"]["parent_span_id"]) == ("stock", None)


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_stock_exporters_deliver_logs(collector, transport):
    exporter = (
        HttpLogs(f"{collector.http_url}/v1/logs")
        if transport == "http"
        else GrpcLogs(collector.grpc_address, insecure=True)
    )
    provider = LoggerProvider(shutdown_on_exit=False)
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    provider.get_logger("library").emit(body={"over": transport}, event_name="greeting")
    provider.shutdown()
    stored = collector.store.logs.scan(["event_name", "body"]).to_pylist()
    assert {"event_name": "greeting", "body": f'{{"over":"{transport}"}}'} in stored


@pytest.mark.parametrize("transport", ["http", "grpc"])
def test_stock_exporters_retry_a_failed_commit(collector, transport, monkeypatch):
    failures, add_spans = [OSError("The disk has gone")], collector.store.add_spans

    def failing_once(spans):
        if failures:
            raise failures.pop()
        return add_spans(spans)

    monkeypatch.setattr(collector.store, "add_spans", failing_once)
    trace = export_a_trace(span_exporter(collector, transport))
    assert not failures and len(spans_of(collector, trace)) == 2


def test_grpc_reports_a_partial_success(collector):
    trace = new_trace()
    reply = call(collector.grpc_address, otlp.request([otlp.span(trace, 1), otlp.span(0, 2)]))
    assert ExportTraceServiceResponse.FromString(reply).partial_success.rejected_spans == 1
    assert len(spans_of(collector, trace)) == 1


def test_grpc_metrics_are_not_kept(collector):
    reply = call(collector.grpc_address, samples.metrics().SerializeToString(), signal="metrics")
    assert ExportMetricsServiceResponse.FromString(reply).partial_success.rejected_data_points == 3


def test_grpc_refuses_garbage_with_a_status(collector):
    error = failed_call(collector.grpc_address, b"\xff\xff")
    details = Status.FromString(dict(error.trailing_metadata())["grpc-status-details-bin"])
    assert (error.code(), details.code) == (grpc.StatusCode.INVALID_ARGUMENT, 3)
    assert not details.details


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip])
def test_grpc_takes_messages_up_to_its_limit(collector, compression):
    trace, address = new_trace(), collector.grpc_address
    error = failed_call(address, one_span(trace, text="x" * 9_000_000), compression=compression)
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and not spans_of(collector, trace)
    call(address, one_span(trace, text="x" * 5_000_000), compression=compression)
    assert len(spans_of(collector, trace)) == 1
