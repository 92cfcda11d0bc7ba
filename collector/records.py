"""The columns of spans and of log records, from the structs that ptars gives."""

import hashlib
from collections import Counter
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracegrade.collector import columns
from tracegrade.collector.attributes import any_values, attribute_maps
from tracegrade.collector.columns import Indices, Mask
from tracegrade.collector.redaction import Redaction
from tracegrade.store import wire

SPAN_KINDS = ("unspecified", "internal", "server", "client", "producer", "consumer")
STATUS_CODES = ("unset", "ok", "error")

#: Columns by name, and the rows that hold a value nested too deep.
Built = tuple[dict[str, pa.Array], Mask]


def _attribute_columns(owners: pa.StructArray, redaction: Redaction) -> Built:
    maps = attribute_maps(owners.field("attributes"), redaction)
    found = {
        "attributes": maps.column,
        "attribute_types": maps.types,
        "dropped_attributes": columns.integers(owners.field("dropped_attributes_count")),
    }
    return found, maps.too_deep


def _event_columns(events: pa.StructArray, redaction: Redaction) -> Built:
    found, too_deep = _attribute_columns(events, redaction)
    found["name"] = redaction.texts(columns.text(events.field("name")))
    found["time"] = columns.timestamps(events.field("time_unix_nano"))
    found["time_ns"] = columns.integers(events.field("time_unix_nano"))
    return found, too_deep


def _link_columns(links: pa.StructArray, redaction: Redaction) -> Built:
    found, too_deep = _attribute_columns(links, redaction)
    found["trace_id"] = columns.hex_ids(links.field("trace_id"))
    found["span_id"] = columns.hex_ids(links.field("span_id"))
    found["trace_state"] = columns.optional_text(links.field("trace_state"))
    found["flags"] = columns.integers(links.field("flags"))
    return found, too_deep


def _nested(
    lists: pa.Array,
    item_type: pa.StructType,
    build: Callable[[pa.StructArray, Redaction], Built],
    redaction: Redaction,
) -> tuple[pa.Array, Mask]:
    sent = lists.flatten()
    if len(sent):
        found, too_deep = build(sent, redaction)
        items = pa.StructArray.from_arrays([found[n] for n in item_type.names], type=item_type)
    else:
        items, too_deep = pa.nulls(0, item_type), np.zeros(0, bool)
    return pa.ListArray.from_arrays(lists.offsets, items), columns.rows_with(lists, too_deep)


def span_columns(spans: pa.StructArray, redaction: Redaction) -> Built:
    found, too_deep = _attribute_columns(spans, redaction)
    events, deep_events = _nested(spans.field("events"), wire.EVENT, _event_columns, redaction)
    links, deep_links = _nested(spans.field("links"), wire.LINK, _link_columns, redaction)
    start, end = spans.field("start_time_unix_nano"), spans.field("end_time_unix_nano")
    unfinished = end.to_numpy() == 0
    status = spans.field("status")
    found |= {
        "trace_id": columns.hex_ids(spans.field("trace_id")),
        "span_id": columns.hex_ids(spans.field("span_id")),
        "parent_span_id": columns.hex_ids(spans.field("parent_span_id")),
        "name": redaction.texts(columns.text(spans.field("name"))),
        "kind": columns.named(spans.field("kind"), SPAN_KINDS),
        "start_time": columns.timestamps(start),
        "end_time": columns.null_where(unfinished, columns.timestamps(end)),
        "start_time_ns": columns.integers(start),
        "end_time_ns": columns.null_where(unfinished, columns.integers(end)),
        "status": columns.named(status.field("code"), STATUS_CODES),
        "status_message": redaction.texts(columns.optional_text(status.field("message"))),
        "flags": columns.integers(spans.field("flags")),
        "trace_state": columns.optional_text(spans.field("trace_state")),
        "events": events,
        "dropped_events": columns.integers(spans.field("dropped_events_count")),
        "links": links,
        "dropped_links": columns.integers(spans.field("dropped_links_count")),
    }
    return found, too_deep | deep_events | deep_links


def log_columns(records: pa.StructArray, redaction: Redaction) -> Built:
    found, too_deep = _attribute_columns(records, redaction)
    body = any_values(records.field("body"))
    body_text, body_type = redaction.bodies(body.column, body.types)
    sent_time = records.field("time_unix_nano").to_numpy()
    observed = records.field("observed_time_unix_nano")
    time = pa.array(np.where(sent_time == 0, observed.to_numpy(), sent_time))
    sent_name = columns.optional_text(records.field("event_name"))
    named_by_attribute = pc.map_lookup(found["attributes"], pa.scalar("event.name"), "first")
    found |= {
        "trace_id": columns.hex_ids(records.field("trace_id")),
        "span_id": columns.hex_ids(records.field("span_id")),
        "time": columns.null_where(time.to_numpy() == 0, columns.timestamps(time)),
        "time_ns": columns.integers(time),
        "time_was_sent": pa.array(sent_time != 0),
        "observed_time_ns": columns.integers(observed),
        "event_name": pc.coalesce(sent_name, named_by_attribute),
        "event_name_was_sent": sent_name.is_valid(),
        "severity_number": columns.integers(records.field("severity_number")),
        "severity_text": columns.optional_text(records.field("severity_text")),
        "flags": columns.integers(records.field("flags")),
        "body": columns.null_where(columns.mask(pc.starts_with(body_type, "e")), body_text),
        "body_type": body_type,
    }
    return found, too_deep | body.too_deep


#: What makes two log records the same. Stores hold ids made of this, so it must never change.
_LOG_CONTENT = (
    *("trace_id", "span_id", "time_ns", "observed_time_ns", "event_name", "severity_number"),
    *("severity_text", "flags", "body", "body_type", "attributes", "attribute_types"),
    *("resource", "scope_name", "scope_version", "scope_attributes"),
)


def log_identities(found: dict[str, pa.Array], request_of_record: Indices) -> dict[str, pa.Array]:
    """`record_id` and `position`. The id hashes what is stored, so an export keeps it."""
    parts = [part for name in _LOG_CONTENT for part in _as_texts(found[name])]
    contents = pc.binary_join_element_wise(*parts, "\x1e", null_handling="replace")
    seen: Counter[tuple[int, bytes]] = Counter()
    ids = []
    for request, content in zip(
        request_of_record.tolist(), contents.cast(pa.binary()).to_pylist(), strict=True
    ):
        digest = hashlib.sha256(content)
        occurrence = (request, digest.digest())
        seen[occurrence] += 1
        digest.update(b"\x1e%d" % seen[occurrence])
        ids.append(digest.hexdigest()[:32])
    first_of_request = np.searchsorted(request_of_record, request_of_record)
    return {
        "record_id": pa.array(ids, pa.string()),
        "position": pa.array(np.arange(len(ids)) - first_of_request),
    }


def _as_texts(column: pa.Array) -> list[pa.Array]:
    if not pa.types.is_map(column.type):
        return [column.cast(pa.string())]
    halves = [
        pa.ListArray.from_arrays(column.offsets, side) for side in (column.keys, column.items)
    ]
    return [pc.binary_join(half, "\x1f") for half in halves]
