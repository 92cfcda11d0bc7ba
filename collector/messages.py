"""OTLP's messages, redeclared so that ptars can read them and one bad string spoils nothing.

The bytes on the wire are the same. Text is declared as bytes, and validated later. So are nested
values, as ptars takes no recursive type, and resources and scopes, which repeat so much that each
distinct one is decoded only once.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import ptars
import pyarrow as pa
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

_FILES = [module.DESCRIPTOR for module in (common_pb2, resource_pb2, trace_pb2, logs_pb2)]
LEFT_ENCODED = {"array_value", "kvlist_value", "resource", "scope"}


def _redeclare(message: DescriptorProto) -> None:
    for field in list(message.field):
        if field.name.endswith("strindex"):  # Only profiles use these.
            message.field.remove(field)
        elif field.type == Field.TYPE_STRING or field.name in LEFT_ENCODED:
            field.type = Field.TYPE_BYTES
            field.ClearField("type_name")
        elif field.type == Field.TYPE_ENUM:
            field.type = Field.TYPE_INT32
            field.ClearField("type_name")
    for nested in message.nested_type:
        _redeclare(nested)


def _build_pool() -> Any:
    pool = descriptor_pool.DescriptorPool()
    for official in _FILES:
        file = FileDescriptorProto.FromString(official.serialized_pb)
        for message in file.message_type:
            _redeclare(message)
        pool.Add(file)
    return pool


_POOL = _build_pool()


@cache
def flat(official: Any) -> Any:
    """The redeclared class for an official message class."""
    descriptor = _POOL.FindMessageTypeByName(official.DESCRIPTOR.full_name)
    return message_factory.GetMessageClass(descriptor)


@cache
def _reader(official: Any) -> Any:
    descriptor = flat(official).DESCRIPTOR
    return ptars.HandlerPool([descriptor.file]).get_for_message(descriptor)


def to_arrow(official: Any, encoded: Sequence[bytes]) -> pa.StructArray:
    """One struct for each encoded message. Raises ValueError if any is malformed."""
    return _reader(official).list_to_record_batch(list(encoded)).to_struct_array()


def camel_case(field_name: str) -> str:
    """A field's name in OTLP JSON."""
    first, *rest = field_name.split("_")
    return first + "".join(map(str.capitalize, rest))
