from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from tests.support.otlp_receiver import Inbox
from tracegrade.export import encoding
from tracegrade.export.encoding import SpanEnvelope, encode_span

KEYS = st.text(min_size=1)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
REMOTE = trace.SpanContext(7, 8, True, trace.TraceFlags(1), trace.TraceState([("a", "b")]))
LIMITS = SpanLimits(max_span_attributes=3, max_event_attributes=2, max_events=1)
TRACER = TracerProvider(span_limits=LIMITS).get_tracer("lib", "1.0", "urn:schema", {"a": 1})


def request_of(span):
    return SpanEnvelope(span.resource, span.instrumentation_scope).around([encode_span(span)])


def received(span):
    span.end()
    inbox = Inbox()
    inbox("traces", request_of(span))
    return inbox.spans[0]


@given(
    st.text(),
    st.dictionaries(KEYS, VALUES, max_size=5),
    st.sampled_from(trace.SpanKind),
    st.sampled_from([REMOTE, trace.INVALID_SPAN_CONTEXT]),
    st.sampled_from(trace.StatusCode),
)
def test_spans_are_encoded_as_the_stock_encoder_does(name, attributes, kind, parent, code):
    context = trace.set_span_in_context(trace.NonRecordingSpan(parent))
    span = TRACER.start_span(name, context, kind, attributes, [trace.Link(REMOTE, attributes)])
    span.add_event("dropped")
    span.add_event(name, attributes)
    span.set_status(code, name if code is trace.StatusCode.ERROR else None)
    span.end()
    ours = ExportTraceServiceRequest.FromString(request_of(span))
    ours.resource_spans[0].scope_spans[0].spans[0].status.SetInParent()
    assert ours == encode_spans([span])


def test_values_that_the_stock_encoder_loses_are_kept():
    span = received(TRACER.start_span("a\ud83d", attributes={"k\ud83d": ["é\ud83d"], "n": 2**70}))
    assert span.name == "a\ufffd"
    assert span.attributes == {"k\ufffd": ["é\ufffd"], "n": str(2**70)}


def test_a_span_too_large_for_any_request_is_shortened(monkeypatch):
    monkeypatch.setattr(encoding, "MAX_SPAN_BYTES", 10_000)
    span = received(TRACER.start_span("s", attributes={"big": "x" * 20_000, "small": "y" * 500}))
    assert span.raw.ByteSize() < 10_000 and "big" in span.warning
    assert span.attributes["big"].startswith("xxx") and span.attributes["small"] == "y" * 500
