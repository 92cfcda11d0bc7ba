"""One attribute value: as OTLP encodes it, as Python holds it, and as it is stored.

The stored form is a text and a type, which `wire.TYPES` describes.
"""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any

from opentelemetry.proto.common.v1 import common_pb2

from tracegrade import jsontext
from tracegrade.collector.messages import COUNTED_FROM_BYTES, check_field_count, flat

#: Arrays and key-value lists inside each other. Protobuf's own parsers stop at about 32.
MAX_NESTING = 40

_ArrayValue = flat(common_pb2.ArrayValue)
_KeyValueList = flat(common_pb2.KeyValueList)
_SCALAR_TYPES = {str: "s", bool: "b", int: "i", float: "d", type(None): "e"}
_ONE_TYPE = re.compile(r"j\(\w*\)|\w")


class TooDeepError(Exception):
    """A value is nested more than MAX_NESTING deep."""


class Spelled(str):
    """A value that JSON can only write as a string."""

    letter: str


class Base64(Spelled):
    letter = "y"


class NotFinite(Spelled):
    letter = "d"


def _number(double: float) -> float | NotFinite:
    if math.isfinite(double):
        return double
    return NotFinite("NaN" if math.isnan(double) else "Infinity" if double > 0 else "-Infinity")


def read_bytes(raw: bytes) -> Base64:
    return Base64(base64.b64encode(raw).decode())


def read_array(encoded: bytes, depth: int = 1) -> list[Any]:
    _check_limits(common_pb2.ArrayValue, encoded, depth)
    return [_read(value, depth) for value in _ArrayValue.FromString(encoded).values]


def read_kvlist(encoded: bytes, depth: int = 1) -> dict[str, Any]:
    _check_limits(common_pb2.KeyValueList, encoded, depth)
    return {
        pair.key.decode(errors="replace"): _read(pair.value, depth)
        for pair in _KeyValueList.FromString(encoded).values
    }


def _check_limits(message: Any, encoded: bytes, depth: int) -> None:
    if depth > MAX_NESTING:
        raise TooDeepError
    if len(encoded) > COUNTED_FROM_BYTES:
        check_field_count(message, [encoded])


def _read(value: Any, depth: int) -> Any:
    match value.WhichOneof("value"):
        case "string_value":
            return value.string_value.decode(errors="replace")
        case "kvlist_value":
            return read_kvlist(value.kvlist_value, depth + 1)
        case "array_value":
            return read_array(value.array_value, depth + 1)
        case "double_value":
            return _number(value.double_value)
        case "int_value":
            return value.int_value
        case "bool_value":
            return value.bool_value
        case "bytes_value":
            return read_bytes(value.bytes_value)
    return None


def stored(value: Any) -> tuple[str, str]:
    """The text and the type of a value."""
    if isinstance(value, list | dict):
        letters: list[str] = []
        _note_strings(value, letters)
        is_plain = letters.count("s") == len(letters)
        return jsontext.dumps(value), "j" if is_plain else f"j({''.join(letters)})"
    if isinstance(value, Base64):
        return f'"{value}"', value.letter
    if isinstance(value, NotFinite):
        return str(value), value.letter
    return jsontext.as_text(value), _SCALAR_TYPES[type(value)]


def _note_strings(container: Any, letters: list[str]) -> None:
    for item in container.values() if type(container) is dict else container:
        kind = type(item)
        if kind is str:
            letters.append("s")
        elif kind is dict or kind is list:
            _note_strings(item, letters)
        elif kind is Base64 or kind is NotFinite:
            letters.append(item.letter)


def split_types(types: str) -> list[str]:
    """The type of each value in a map."""
    return _ONE_TYPE.findall(types)


def restored(text: str, type_: str) -> Any:
    """The value that `stored` made this text and type of."""
    if type_ == "s":
        return text
    if type_ == "d":
        return _number(float(text))
    value = jsontext.loads(text)
    if type_ == "y":
        return Base64(value)
    return _respelled(value, iter(type_[2:-1])) if len(type_) > 1 else value


def _respelled(value: Any, letters: Iterator[str]) -> Any:
    if isinstance(value, str):
        return {"s": str, "y": Base64, "d": NotFinite}[next(letters)](value)
    if isinstance(value, dict):
        return {key: _respelled(item, letters) for key, item in value.items()}
    if isinstance(value, list):
        return [_respelled(item, letters) for item in value]
    return value


def as_otlp_json(value: Any) -> dict[str, Any]:
    """An AnyValue as OTLP JSON spells it."""
    match value:
        case Base64():
            return {"bytesValue": value}
        case NotFinite() | float():
            return {"doubleValue": value}
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case list():
            return {"arrayValue": {"values": [as_otlp_json(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": as_otlp_pairs(value)}}
    return {}


def as_otlp_pairs(values: dict[str, Any]) -> list[dict[str, Any]]:
    return [{"key": key, "value": as_otlp_json(value)} for key, value in values.items()]
