"""Build OTLP requests by hand."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

EPOCH_NS = 1_790_000_000 * 10**9


def any_value(value):
    match value:
        case None:
            return AnyValue()
        case bool():
            return AnyValue(bool_value=value)
        case int():
            return AnyValue(int_value=value)
        case float():
            return AnyValue(double_value=value)
        case bytes():
            return AnyValue(bytes_value=value)
        case list():
            return AnyValue(array_value={"values": [any_value(item) for item in value]})
        case dict():
            return AnyValue(kvlist_value={"values": key_values(value)})
    return AnyValue(string_value=value)


def key_values(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def trace_hex(trace):
    return f"{trace:032x}"


def span(
    trace, number, name="span", attributes=None, *, parent=0, at_ms=0, ms=10, error=None, **more
):
    """A span whose ids are small integers. `ms=None` leaves it unfinished."""
    start = EPOCH_NS + int(at_ms * 10**6)
    return Span(
        trace_id=trace.to_bytes(16),
        span_id=number.to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        name=name,
        start_time_unix_nano=start,
        end_time_unix_nano=0 if ms is None else start + int(ms * 10**6),
        attributes=key_values(attributes or {}),
        status=None if error is None else Status(code=Status.STATUS_CODE_ERROR, message=error),
        **more,
    )


def request(spans, *, resource=None, scope="tracegrade"):
    """The body of one protobuf POST to /v1/traces."""
    message = ExportTraceServiceRequest()
    group = message.resource_spans.add()
    group.resource.attributes.extend(key_values(resource or {"service.name": "test"}))
    group.scope_spans.add(scope={"name": scope}, spans=spans)
    return message.SerializeToString()
