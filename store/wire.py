"""Spans and log records as they were sent: the columns that the collector hands to the store."""

import pyarrow as pa

#: Microseconds, because Delta readers before version 3 refuse nanosecond timestamps.
TIMESTAMP = pa.timestamp("us", tz="UTC")

#: Text as it was sent; any other value as JSON. Never NULL, and no key appears twice.
ATTRIBUTES = pa.map_(pa.string(), pa.string())

#: The OTLP types of a map's values, in the map's order, one letter each: s text, b bool, i int,
#: d double, y bytes (base64), e empty, j array or key-value list. JSON writes bytes, NaN and
#: infinities as strings. Where a `j` holds any, the letters (s, y, d) of all its string values
#: follow in brackets, depth first: `j(sys)`.
TYPES = pa.string()

_ATTRIBUTE_COLUMNS = [
    ("attributes", ATTRIBUTES),
    ("attribute_types", TYPES),
    ("dropped_attributes", pa.int64()),
]

EVENT = pa.struct(
    [("name", pa.string()), ("time", TIMESTAMP), ("time_ns", pa.int64()), *_ATTRIBUTE_COLUMNS],
)

LINK = pa.struct(
    [
        ("trace_id", pa.string()),
        ("span_id", pa.string()),
        ("trace_state", pa.string()),
        ("flags", pa.int64()),
        *_ATTRIBUTE_COLUMNS,
    ]
)

#: The resource and the instrumentation scope, which spans and log records have alike.
SOURCE = pa.schema(
    [
        ("resource", ATTRIBUTES),
        ("resource_types", TYPES),
        ("scope_name", pa.string()),
        ("scope_version", pa.string()),
        ("scope_attributes", ATTRIBUTES),
        ("scope_attribute_types", TYPES),
        # What is seldom sent or asked for (schema URLs, dropped counts, entity references), as
        # OTLP JSON: {"resource": {...}, "scope": {...}}.
        ("source_details", pa.string()),
    ]
)

# Text that was not sent is NULL, except for a span's or event's name. Times in nanoseconds hold
# the bits of OTLP's unsigned integers, so one after the year 2262 reads as negative.
SPANS = pa.schema(
    [
        ("trace_id", pa.string()),  # lower-case hex, as are the other ids
        ("span_id", pa.string()),
        ("parent_span_id", pa.string()),  # NULL at a root
        ("name", pa.string()),
        ("kind", pa.string()),  # unspecified, internal, server, client, producer or consumer
        ("start_time", TIMESTAMP),
        ("end_time", TIMESTAMP),  # NULL while unfinished, as is end_time_ns
        ("start_time_ns", pa.int64()),
        ("end_time_ns", pa.int64()),
        ("status", pa.string()),  # ok, error or unset
        ("status_message", pa.string()),
        ("flags", pa.int64()),
        ("trace_state", pa.string()),
        *_ATTRIBUTE_COLUMNS,
        ("events", pa.list_(EVENT)),
        ("dropped_events", pa.int64()),
        ("links", pa.list_(LINK)),
        ("dropped_links", pa.int64()),
        *SOURCE,
        ("imported", pa.bool_()),  # from a file or an in-process run: no more of it is on its way
    ]
)

LOGS = pa.schema(
    [
        ("record_id", pa.string()),  # a hash of the content and its occurrence in the request
        ("trace_id", pa.string()),
        ("span_id", pa.string()),
        ("time", TIMESTAMP),  # the observed time where no other was sent
        ("time_ns", pa.int64()),
        ("time_was_sent", pa.bool_()),
        ("observed_time_ns", pa.int64()),
        ("position", pa.int64()),  # the place in its request, which orders equal times
        ("event_name", pa.string()),  # the field, or else the attribute `event.name`
        ("event_name_was_sent", pa.bool_()),
        ("severity_number", pa.int64()),
        ("severity_text", pa.string()),
        ("flags", pa.int64()),
        ("body", pa.string()),  # text as it was sent; any other value as JSON
        ("body_type", TYPES),
        *_ATTRIBUTE_COLUMNS,
        *SOURCE,
    ]
)
