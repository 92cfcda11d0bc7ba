"""The resource and the scope of each record. Each distinct one is decoded only once."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from tracegrade import jsontext
from tracegrade.collector import columns
from tracegrade.collector.attributes import attribute_maps
from tracegrade.collector.columns import Indices, Mask
from tracegrade.collector.messages import camel_case, check_field_count, to_arrow
from tracegrade.collector.redaction import Redaction
from tracegrade.collector.refusals import TooLargeError
from tracegrade.store import wire

#: A request sends a resource once, but every span is stored with a copy.
MAX_REPEATED_BYTES = 128 * 2**20
_MAX_CACHED_BYTES = 64 * 2**10

#: A resource, its schema URL, a scope and its schema URL, as they were encoded.
_Source = tuple[bytes, bytes, bytes, bytes]


@dataclass
class Groups:
    """The levels of some requests above their records."""

    resources: pa.StructArray
    scopes: pa.StructArray
    resource_of_scope: Indices
    scope_of_record: Indices


def source_columns(groups: Groups, redaction: Redaction) -> tuple[dict[str, pa.Array], Mask]:
    """The columns of `wire.SOURCE`, and the records whose source has a value nested too deep."""
    resources, scopes = _sent(groups.resources, "resource"), _sent(groups.scopes, "scope")
    records = np.bincount(groups.scope_of_record, minlength=len(scopes))
    used = np.flatnonzero(records)
    sent = [
        resources[resource] + scopes[scope]
        for scope, resource in zip(
            used.tolist(), groups.resource_of_scope[used].tolist(), strict=True
        )
    ]
    sizes = [sum(map(len, source)) for source in sent]
    if records[used] @ sizes > MAX_REPEATED_BYTES:
        raise TooLargeError(
            "The request's resources and scopes, counted once for each of their records, are "
            f"over {MAX_REPEATED_BYTES // 2**20} MiB. Send smaller batches."
        )
    distinct = tuple(sorted(set(sent)))
    is_small = sum(len(part) for source in distinct for part in source) < _MAX_CACHED_BYTES
    decoded, too_deep = (_decode_cached if is_small else _decode)(distinct, redaction)
    numbers = {source: number for number, source in enumerate(distinct)}
    of_record = np.repeat([numbers[source] for source in sent], records[used])
    taken = decoded.take(of_record)
    return dict(zip(wire.SOURCE.names, taken.columns, strict=True)), too_deep[of_record]


def _sent(groups: pa.StructArray, field: str) -> list[Any]:
    encoded, urls = (groups.field(name).to_pylist() for name in (field, "schema_url"))
    return list(zip(encoded, urls, strict=True))


def _decode(sources: tuple[_Source, ...], redaction: Redaction) -> tuple[pa.RecordBatch, Mask]:
    resources, resource_urls, scopes, scope_urls = zip(*sources, strict=True)
    check_field_count(Resource, resources)
    check_field_count(InstrumentationScope, scopes)
    resource, scope = to_arrow(Resource, resources), to_arrow(InstrumentationScope, scopes)
    resource_maps = attribute_maps(resource.field("attributes"), redaction)
    scope_maps = attribute_maps(scope.field("attributes"), redaction)
    details = zip(_details(resource, resource_urls), _details(scope, scope_urls), strict=True)
    found = {
        "resource": resource_maps.column,
        "resource_types": resource_maps.types,
        "scope_name": columns.optional_text(scope.field("name")),
        "scope_version": columns.optional_text(scope.field("version")),
        "scope_attributes": scope_maps.column,
        "scope_attribute_types": scope_maps.types,
        "source_details": [
            jsontext.dumps({"resource": both[0], "scope": both[1]}) if any(both) else None
            for both in details
        ],
    }
    return pa.record_batch(found, wire.SOURCE), resource_maps.too_deep | scope_maps.too_deep


# The same few services send again and again.
_decode_cached = lru_cache(maxsize=64)(_decode)


def _details(decoded: pa.StructArray, schema_urls: tuple[bytes, ...]) -> list[dict[str, Any]]:
    sent = {
        "schema_url": schema_urls,
        **{
            name: decoded.field(name).to_pylist()
            for name in ("dropped_attributes_count", "entity_refs")
            if name in decoded.type.names
        },
    }
    return [_as_json(dict(zip(sent, row, strict=True))) for row in zip(*sent.values(), strict=True)]


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {camel_case(name): _as_json(item) for name, item in value.items() if item}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value
