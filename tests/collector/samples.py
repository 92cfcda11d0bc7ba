"""Requests that use every field, and an independent way to spell and compare them."""

import base64
import json
import math

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tests.support import otlp

EVERY_TYPE = {
    "text": "Grüße, 世界",
    "looks like a number": "25",
    "empty text": "",
    "flag": False,
    "count": -(2**63),
    "large": 2**53 + 1,
    "ratio": 1.0,
    "not a number": math.nan,
    "bytes": b"\x00\xfb\xff",
    "nothing": None,
    "list": [1, 1.0, "1", True, None, [], {}],
    "nested": {"a": ["NaN", math.nan, b"hi", "aGk=", {"b": -math.inf}]},
}
_ATTRIBUTES = {"attributes": otlp.key_values(EVERY_TYPE), "dropped_attributes_count": 2**32 - 1}
_FEW = {"attributes": otlp.key_values({"n": 1, "b": [b"x"]}), "dropped_attributes_count": 3}
_RESOURCE = {**_FEW, "entity_refs": [{"type": "service", "id_keys": ["n"], "schema_url": "e"}]}
_SCOPE = {"name": "library", "version": "1.2", **_FEW}


def full_traces():
    span = otlp.span(
        *(7, 2, "every field", EVERY_TYPE),
        parent=1,
        error="it broke",
        kind=3,
        flags=0x301,
        trace_state="vendor=1",
        dropped_attributes_count=1,
        events=[{"name": "event", "time_unix_nano": otlp.EPOCH_NS + 1, **_FEW}],
        dropped_events_count=2,
        links=[
            {"trace_id": b"t" * 16, "span_id": b"s" * 8, "trace_state": "a=b", "flags": 1, **_FEW}
        ],
        dropped_links_count=3,
    )
    span.start_time_unix_nano += 123
    scopes = [{"scope": _SCOPE, "schema_url": "scope/1", "spans": [span, otlp.span(7, 1)]}]
    return TracesData(
        resource_spans=[{"resource": _RESOURCE, "schema_url": "r", "scope_spans": scopes}]
    )


def full_logs():
    full = {
        "time_unix_nano": otlp.EPOCH_NS + 1,
        "observed_time_unix_nano": otlp.EPOCH_NS + 2,
        "severity_number": 9,
        "severity_text": "INFO",
        "event_name": "gen_ai.choice",
        "body": otlp.any_value({"content": "hi", "raw": b"x"}),
        "flags": 1,
        "trace_id": (7).to_bytes(16),
        "span_id": (2).to_bytes(8),
        **_ATTRIBUTES,
    }
    bare = {
        "observed_time_unix_nano": otlp.EPOCH_NS + 3,
        "attributes": otlp.key_values({"event.name": "gen_ai.user.message"}),
    }
    scopes = [{"scope": _SCOPE, "schema_url": "scope/1", "log_records": [full, bare]}]
    return LogsData(
        resource_logs=[{"resource": _RESOURCE, "schema_url": "r", "scope_logs": scopes}]
    )


def logs(*bodies, **fields):
    """The body of a POST to /v1/logs, with one record for each of `bodies`."""
    fields = {"time_unix_nano": otlp.EPOCH_NS, **fields}
    records = [{"body": otlp.any_value(body), **fields} for body in bodies]
    return LogsData(resource_logs=[{"scope_logs": [{"log_records": records}]}]).SerializeToString()


def metrics():
    """Three data points."""
    both = [
        {"name": "calls", "sum": {"data_points": [{"as_int": 1}, {"as_double": 2.5}]}},
        {"name": "wait", "histogram": {"data_points": [{"bucket_counts": [1, 2], "sum": 0.5}]}},
    ]
    return MetricsData(resource_metrics=[{"scope_metrics": [{"metrics": both}]}])


def as_json(message):
    """OTLP JSON by way of protobuf's own encoder, which differs only in its ids."""

    def with_hex_ids(value):
        if isinstance(value, list):
            return [*map(with_hex_ids, value)]
        if not isinstance(value, dict):
            return value
        ids = ("traceId", "spanId", "parentSpanId")
        return {
            key: base64.b64decode(item).hex() if key in ids else with_hex_ids(item)
            for key, item in value.items()
        }

    return json.dumps(with_hex_ids(MessageToDict(message, use_integers_for_enums=True))).encode()


def records(*messages):
    """Each record with its resource and scope, in a form that compares: NaN equal, 1 unlike 1.0."""

    def without_empty_messages(value):
        if isinstance(value, list):
            return [*map(without_empty_messages, value)]
        if not isinstance(value, dict):
            return value
        kept = {key: without_empty_messages(item) for key, item in value.items()}
        return {k: item for k, item in kept.items() if item != {} or k.endswith("Value")}

    found = []
    for message in messages:
        request = without_empty_messages(MessageToDict(message))
        for resource in request.get("resourceSpans", request.get("resourceLogs", [])):
            for scope in resource.pop("scopeSpans", resource.pop("scopeLogs", [])):
                for record in scope.pop("spans", scope.pop("logRecords", [])):
                    found.append(json.dumps([resource, scope, record], sort_keys=True))
    return sorted(found)
