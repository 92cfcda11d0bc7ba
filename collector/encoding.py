"""Stored rows back to OTLP JSON: the reverse of decoding."""

import itertools
from collections.abc import Iterable
from typing import Any

import pyarrow as pa

from tracegrade import jsontext
from tracegrade.collector import values
from tracegrade.collector.messages import camel_case
from tracegrade.collector.records import SPAN_KINDS, STATUS_CODES
from tracegrade.collector.signals import TRACES, Signal
from tracegrade.store import wire

SPAN_COLUMNS, LOG_COLUMNS = (
    [field.name for field in schema if field.type != wire.TIMESTAMP]
    for schema in (wire.SPANS, wire.LOGS)
)

_Json = dict[str, Any]
_Row = dict[str, Any]


def as_request(rows: pa.Table, signal: Signal) -> _Json:
    """One request, with the rows in their order and neighbours of one source together."""
    encode = _span if signal is TRACES else _log_record
    records = rows.drop_columns(wire.SOURCE.names).to_pylist()
    sources = rows.select(wire.SOURCE.names).to_pylist()
    resources: list[_Json] = []
    last_resource = None
    scopes_key, records_key = camel_case(signal.scopes), camel_case(signal.records)
    for source, run in itertools.groupby(zip(sources, records, strict=True), lambda pair: pair[0]):
        resource, scope = _source(source)
        if (this_resource := jsontext.dumps(resource)) != last_resource:  # As 1 == 1.0 == True.
            resources.append({**resource, scopes_key: []})
            last_resource = this_resource
        resources[-1][scopes_key].append({**scope, records_key: [encode(row) for _, row in run]})
    return {camel_case(signal.resources): resources}


def _sent(**fields: Any) -> _Json:
    return {name: value for name, value in fields.items() if value}


def _pairs(attributes: Iterable[tuple[str, str]], types: str) -> list[_Json]:
    return [
        {"key": key, "value": {"stringValue": text} if type_ == "s" else _value(text, type_)}
        for (key, text), type_ in zip(attributes, values.split_types(types), strict=True)
    ]


def _value(text: str, type_: str) -> _Json:
    return values.as_otlp_json(values.restored(text, type_))


def _time(nanoseconds: int | None) -> str | None:
    return str(nanoseconds % 2**64) if nanoseconds else None


def _source(row: _Row) -> tuple[_Json, _Json]:
    details = jsontext.loads(row["source_details"] or '{"resource": {}, "scope": {}}')
    resource, scope = details["resource"], details["scope"]
    resource |= _sent(attributes=_pairs(row["resource"], row["resource_types"]))
    scope |= _sent(
        name=row["scope_name"],
        version=row["scope_version"],
        attributes=_pairs(row["scope_attributes"], row["scope_attribute_types"]),
    )
    return (
        {**_sent(schemaUrl=resource.pop("schemaUrl", None)), "resource": resource},
        {**_sent(schemaUrl=scope.pop("schemaUrl", None)), "scope": scope},
    )


def _with_attributes(row: _Row, **fields: Any) -> _Json:
    return _sent(
        **fields,
        attributes=_pairs(row["attributes"], row["attribute_types"]),
        droppedAttributesCount=row["dropped_attributes"],
    )


def _span(row: _Row) -> _Json:
    return _with_attributes(
        row,
        traceId=row["trace_id"],
        spanId=row["span_id"],
        parentSpanId=row["parent_span_id"],
        traceState=row["trace_state"],
        flags=row["flags"],
        name=row["name"],
        kind=SPAN_KINDS.index(row["kind"]),
        startTimeUnixNano=_time(row["start_time_ns"]),
        endTimeUnixNano=_time(row["end_time_ns"]),
        status=_sent(code=STATUS_CODES.index(row["status"]), message=row["status_message"]),
        events=[
            _with_attributes(event, timeUnixNano=_time(event["time_ns"]), name=event["name"])
            for event in row["events"]
        ],
        droppedEventsCount=row["dropped_events"],
        links=[*map(_link, row["links"])],
        droppedLinksCount=row["dropped_links"],
    )


def _link(row: _Row) -> _Json:
    return _with_attributes(
        row,
        traceId=row["trace_id"],
        spanId=row["span_id"],
        traceState=row["trace_state"],
        flags=row["flags"],
    )


def _log_record(row: _Row) -> _Json:
    return _with_attributes(
        row,
        timeUnixNano=row["time_was_sent"] and _time(row["time_ns"]),
        observedTimeUnixNano=_time(row["observed_time_ns"]),
        severityNumber=row["severity_number"],
        severityText=row["severity_text"],
        eventName=row["event_name_was_sent"] and row["event_name"],
        traceId=row["trace_id"],
        spanId=row["span_id"],
        flags=row["flags"],
        body=row["body"] is not None and _value(row["body"], row["body_type"]),
    )
