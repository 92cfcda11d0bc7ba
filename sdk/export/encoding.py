"""Spans as OTLP bytes.

The stock encoder works on whole batches, and drops without counting any attribute that holds half
a surrogate pair or a very large integer. A span that is encoded as it ends has an exact size.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, StatusCode

from tracegrade import attributes
from tracegrade.snapshots import CUT

#: Under the 64 MiB that a collector takes in one request.
MAX_SPAN_BYTES = 60 * 2**20

_LOCAL = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
_REMOTE = _LOCAL | SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
_KEPT_OF_OVERSIZE_TEXT = 2**20


class Envelope(Protocol):
    def around(self, payloads: list[bytes]) -> bytes:
        """A request that holds the payloads. Requests joined end to end are again a request."""


class SpanEnvelope:
    """The resource and scope that many spans share."""

    def __init__(self, resource: Resource, scope: InstrumentationScope | None) -> None:
        request = ExportTraceServiceRequest()
        group = request.resource_spans.add(schema_url=resource.schema_url)
        _put_attributes(group.resource.attributes, resource.attributes)
        spans = group.scope_spans.add(schema_url=scope.schema_url if scope else None)
        if scope:
            spans.scope.name, spans.scope.version = scope.name, scope.version or ""
            _put_attributes(spans.scope.attributes, scope.attributes)
        self._empty = request.SerializeToString()

    def around(self, payloads: list[bytes]) -> bytes:
        request = ExportTraceServiceRequest.FromString(self._empty)
        request.resource_spans[0].scope_spans[0].MergeFromString(b"".join(payloads))
        return request.SerializeToString()


class WholeRequests:
    """For payloads that are requests already."""

    def around(self, payloads: list[bytes]) -> bytes:
        return b"".join(payloads)


def named(resource: Resource, service: str | None) -> Resource:
    """The resource, with this service name unless it has one."""
    is_nameless = str(resource.attributes.get(SERVICE_NAME, "")).startswith("unknown_service")
    return (
        resource.merge(Resource({SERVICE_NAME: service})) if service and is_nameless else resource
    )


def encode_span(span: ReadableSpan) -> bytes:
    """A ScopeSpans message that holds this span alone."""
    holder = ScopeSpans()
    identity, parent, status = span.context, span.parent, span.status
    encoded = holder.spans.add(
        trace_id=identity.trace_id.to_bytes(16),
        span_id=identity.span_id.to_bytes(8),
        name=_valid(span.name),
        kind=span.kind.value + 1,
        start_time_unix_nano=span.start_time,
        end_time_unix_nano=span.end_time,
        flags=_flags(parent),
    )
    if parent:
        encoded.parent_span_id = parent.span_id.to_bytes(8)
    if identity.trace_state:
        encoded.trace_state = identity.trace_state.to_header()
    _put_attributes(encoded.attributes, span.attributes)
    encoded.dropped_attributes_count = span.dropped_attributes
    if status.status_code is not StatusCode.UNSET:
        encoded.status.code = status.status_code.value
        encoded.status.message = _valid(status.description or "")
    for event in span.events:
        added = encoded.events.add(name=_valid(event.name), time_unix_nano=event.timestamp)
        added.dropped_attributes_count = event.dropped_attributes
        _put_attributes(added.attributes, event.attributes)
    for link in span.links:
        linked = encoded.links.add(
            trace_id=link.context.trace_id.to_bytes(16),
            span_id=link.context.span_id.to_bytes(8),
            dropped_attributes_count=link.dropped_attributes,
            flags=_flags(link.context),
        )
        _put_attributes(linked.attributes, link.attributes)
    encoded.dropped_events_count = span.dropped_events
    encoded.dropped_links_count = span.dropped_links
    payload = holder.SerializeToString()
    if len(payload) <= MAX_SPAN_BYTES:
        return payload
    _shorten(encoded, len(payload) - MAX_SPAN_BYTES)
    return holder.SerializeToString()


def _flags(other: SpanContext | None) -> int:
    return _REMOTE if other and other.is_remote else _LOCAL


def _valid(text: object) -> str:
    text = str(text)
    return (
        text
        if text.isascii()
        else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    )


def _put_attributes(pairs: Any, values: Mapping[str, Any] | None) -> None:
    if not values:
        return
    add = pairs.add
    for key in values:
        value = values[key]
        slot = add(key=key if key.isascii() else _valid(key)).value
        if type(value) is str and value.isascii():
            slot.string_value = value
        else:
            _put_value(slot, value)


def _put_value(slot: AnyValue, value: Any) -> None:
    if isinstance(value, str):
        try:
            slot.string_value = value
        except ValueError:
            slot.string_value = _valid(value)
    elif isinstance(value, bool):
        slot.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        slot.int_value = value
    elif isinstance(value, float):
        slot.double_value = value
    elif isinstance(value, bytes):
        slot.bytes_value = value
    elif isinstance(value, Mapping):
        slot.kvlist_value.SetInParent()
        _put_attributes(slot.kvlist_value.values, value)
    elif isinstance(value, Sequence):
        slot.array_value.SetInParent()
        for item in value:
            _put_value(slot.array_value.values.add(), item)
    elif value is None:
        slot.SetInParent()
    else:
        slot.string_value = _valid(value)


def _shorten(span: Span, excess: int) -> None:
    """Cut the largest values of a span that no collector would take, rather than lose it."""
    pairs = [*span.attributes, *(pair for event in span.events for pair in event.attributes)]
    cut = []
    for size, pair in sorted(((p.ByteSize(), p) for p in pairs), key=lambda sized: -sized[0]):
        if excess <= 0:
            break
        pair.value.string_value = (
            pair.value.string_value[: min(_KEPT_OF_OVERSIZE_TEXT, size // 8)] + CUT
        )
        excess -= size - pair.ByteSize()
        cut.append(pair.key)
    warning = next((p for p in span.attributes if p.key == attributes.WARNING), None)
    slot = (warning or span.attributes.add(key=attributes.WARNING)).value
    slot.string_value = (
        f"{slot.string_value} Too large to send whole: {', '.join(cut[:8])}.".lstrip()
    )
