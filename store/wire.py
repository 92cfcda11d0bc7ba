"""Spans and log records as they were sent: the columns that the collector hands to the store."""

import pyarrow as pa

#: Microseconds, because Delta readers before version 3 refuse nanosecond timestamps.
TIMESTAMP = pa.timestamp("us", tz="UTC")

#: Text as it was sent; any other value as JSON.
ATTRIBUTES = pa.map_(pa.string(), pa.string())

EVENT = pa.struct(
    [("name", pa.string()), ("time", TIMESTAMP), ("attributes", ATTRIBUTES)],
)

SPANS = pa.schema(
    [
        ("trace_id", pa.string()),  # lower-case hex, as are the other ids
        ("span_id", pa.string()),
        ("parent_span_id", pa.string()),  # NULL at a root
        ("name", pa.string()),
        ("kind", pa.string()),  # unspecified, internal, server, client, producer or consumer
        ("start_time", TIMESTAMP),
        ("end_time", TIMESTAMP),  # NULL while unfinished
        ("start_time_ns", pa.int64()),
        ("end_time_ns", pa.int64()),
        ("status", pa.string()),  # ok, error or unset
        ("status_message", pa.string()),
        ("flags", pa.int64()),
        ("attributes", ATTRIBUTES),
        ("dropped_attributes", pa.int64()),
        ("events", pa.list_(EVENT)),
        ("resource", ATTRIBUTES),
        ("scope_name", pa.string()),
        ("scope_version", pa.string()),
    ]
)

LOGS = pa.schema(
    [
        ("record_id", pa.string()),  # a hash of the content and its occurrence in the request
        ("trace_id", pa.string()),
        ("span_id", pa.string()),
        ("time", TIMESTAMP),  # the observed time where no other was sent
        ("time_ns", pa.int64()),
        ("position", pa.int64()),  # the place in its request, which orders equal times
        ("event_name", pa.string()),  # the field, or else the attribute `event.name`
        ("body", pa.string()),
        ("attributes", ATTRIBUTES),
        ("resource", ATTRIBUTES),
        ("scope_name", pa.string()),
    ]
)
