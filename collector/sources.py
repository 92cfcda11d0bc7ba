"""The resource and the scope of each record. Each distinct one is decoded only once."""

from dataclasses import dataclass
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

#: A request sends a resource once, but every span is stored with a copy.
MAX_REPEATED_BYTES = 128 * 2**20


@dataclass
class _Distinct:
    """The different resources, or scopes, of some requests, and which one each record has."""

    encoded: list[bytes]
    schema_urls: list[bytes]
    of_record: Indices

    @classmethod
    def among(cls, groups: pa.StructArray, field: str, group_of_record: Indices) -> "_Distinct":
        used, of_record = np.unique(group_of_record, return_inverse=True)
        sent = [groups.field(name).take(used).to_pylist() for name in (field, "schema_url")]
        numbers: dict[tuple[bytes, bytes], int] = {}
        of_group = [numbers.setdefault(pair, len(numbers)) for pair in zip(*sent, strict=True)]
        encoded, schema_urls = zip(*numbers, strict=True)
        return cls(list(encoded), list(schema_urls), np.array(of_group)[of_record])

    def repeated_bytes(self) -> int:
        sizes = np.array([*map(len, self.encoded)]) + np.array([*map(len, self.schema_urls)])
        return int(sizes[self.of_record].sum())


def source_columns(
    resource_groups: pa.StructArray,
    scope_groups: pa.StructArray,
    resource_group_of_record: Indices,
    scope_group_of_record: Indices,
    redaction: Redaction,
) -> tuple[dict[str, pa.Array], Mask]:
    """The columns of `wire.SOURCE`, and the records whose source has a value nested too deep."""
    resources = _Distinct.among(resource_groups, "resource", resource_group_of_record)
    scopes = _Distinct.among(scope_groups, "scope", scope_group_of_record)
    if resources.repeated_bytes() + scopes.repeated_bytes() > MAX_REPEATED_BYTES:
        raise TooLargeError(
            "The request's resources and scopes, counted once for each of their records, are "
            f"over {MAX_REPEATED_BYTES // 2**20} MiB. Send smaller batches."
        )
    check_field_count(Resource, resources.encoded)
    check_field_count(InstrumentationScope, scopes.encoded)
    resource = to_arrow(Resource, resources.encoded)
    scope = to_arrow(InstrumentationScope, scopes.encoded)
    resource_maps = attribute_maps(resource.field("attributes"), redaction)
    scope_maps = attribute_maps(scope.field("attributes"), redaction)

    pairs = resources.of_record * len(scope) + scopes.of_record
    distinct_pairs, pair_of_record = np.unique(pairs, return_inverse=True)
    of_resource = _details(resource, resources.schema_urls)
    of_scope = _details(scope, scopes.schema_urls)
    details = [
        _both(of_resource[pair // len(scope)], of_scope[pair % len(scope)])
        for pair in distinct_pairs.tolist()
    ]
    found = {
        "resource": resource_maps.column.take(resources.of_record),
        "resource_types": resource_maps.types.take(resources.of_record),
        "scope_name": columns.optional_text(scope.field("name")).take(scopes.of_record),
        "scope_version": columns.optional_text(scope.field("version")).take(scopes.of_record),
        "scope_attributes": scope_maps.column.take(scopes.of_record),
        "scope_attribute_types": scope_maps.types.take(scopes.of_record),
        "source_details": pa.array(details, pa.string()).take(pair_of_record),
    }
    too_deep = resource_maps.too_deep[resources.of_record] | scope_maps.too_deep[scopes.of_record]
    return found, too_deep


def _both(resource: dict[str, Any], scope: dict[str, Any]) -> str | None:
    return jsontext.dumps({"resource": resource, "scope": scope}) if resource or scope else None


def _details(decoded: pa.StructArray, schema_urls: list[bytes]) -> list[dict[str, Any]]:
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
