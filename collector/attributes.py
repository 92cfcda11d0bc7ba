"""Whole columns of attributes, from OTLP's typed values to maps of text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracegrade.collector import columns, values
from tracegrade.collector.columns import Mask
from tracegrade.collector.redaction import Redaction
from tracegrade.store import wire

_TOO_DEEP = "!"
#: For a value that is text, and for one that is empty.
_FIRST_TEXTS, _FIRST_TYPES = pa.array(["", "null"]), pa.array(["s", "e"])


@dataclass
class Converted:
    """A column of maps or of single values, the types in it, and which rows cannot be kept."""

    column: pa.Array
    types: pa.Array
    too_deep: Mask


def attribute_maps(lists: pa.Array, redaction: Redaction) -> Converted:
    """Convert a column of KeyValue lists."""
    pairs = lists.flatten()
    offsets = lists.offsets.to_numpy()
    if not len(pairs):
        keys = texts = types = pa.array([], pa.string())
        too_deep = np.zeros(len(lists), bool)
    else:
        keys = columns.text(pairs.field("key"))
        named = keys.dictionary_encode()
        converted = any_values(pairs.field("value"))
        texts, types, left_out = redaction.attributes(named, converted.column, converted.types)
        too_deep = columns.rows_with(lists, converted.too_deep)
        dropped = _overridden(lists, named) | left_out
        if dropped.any():
            offsets = np.concatenate([[0], np.cumsum(~dropped)]).astype(np.int32)[offsets]
            keys, texts, types = (column.filter(~dropped) for column in (keys, texts, types))
    return Converted(
        pa.MapArray.from_arrays(offsets, keys, texts, wire.ATTRIBUTES),
        _joined(types, offsets),
        too_deep,
    )


def _joined(strings: pa.Array, offsets: columns.Indices) -> pa.Array:
    """Neighbours in a string array already lie end to end, so joining them copies nothing."""
    bounds, data = columns.buffers(strings)
    return pa.StringArray.from_buffers(
        len(offsets) - 1, pa.py_buffer(bounds[offsets]), pa.py_buffer(data)
    )


def _overridden(lists: pa.Array, keys: pa.DictionaryArray) -> Mask:
    """The pairs whose key comes again in the same list. OTLP forbids that; the last one counts."""
    identities = columns.parents(lists) * len(keys.dictionary) + keys.indices.to_numpy()
    overridden = np.zeros(len(identities), bool)
    if not np.diff(np.sort(identities)).all():
        order = np.argsort(identities, kind="stable")
        overridden[order[:-1][np.diff(identities[order]) == 0]] = True
    return overridden


def any_values(any_value: pa.StructArray) -> Converted:
    """Convert a column of AnyValues."""
    fields = dict(zip(any_value.type.names, any_value.flatten(), strict=True))
    strings = columns.text(fields.pop("string_value"))
    is_other = strings.is_null()
    # What is not text is picked from these, which get the distinct values of each kind.
    texts, types = [_FIRST_TEXTS], [_FIRST_TYPES]
    picks = columns.mask(is_other).astype(np.int32)
    for name, field in fields.items():
        if field.null_count < len(field):
            distinct = field.dictionary_encode()
            present = columns.mask(pc.and_(field.is_valid(), is_other))
            picks[present] = distinct.indices.filter(present).to_numpy() + sum(map(len, texts))
            some_texts, some_types = _CONVERTERS[name](distinct.dictionary)
            texts.append(some_texts)
            types.append(some_types)
    all_types = pa.concat_arrays(types)
    too_deep = columns.mask(pc.starts_with(all_types, _TOO_DEEP)).take(picks)
    if strings.null_count:
        strings = pc.if_else(is_other, pa.concat_arrays(texts).take(picks), strings)
    return Converted(strings, all_types.take(picks), too_deep)


_Converter = Callable[[pa.Array], tuple[pa.Array, pa.Array]]


def _by_cast(letter: str) -> _Converter:
    type_ = pa.scalar(letter)
    return lambda distinct: (distinct.cast(pa.string()), pa.repeat(type_, len(distinct)))


def _one_by_one(read: Callable[[Any], Any]) -> _Converter:
    def stored(encoded: Any) -> tuple[str, str]:
        try:
            return values.stored(read(encoded))
        except values.TooDeepError:
            return "null", _TOO_DEEP

    def convert(distinct: pa.Array) -> tuple[pa.Array, pa.Array]:
        texts, types = zip(*map(stored, distinct.to_pylist()), strict=True)
        return pa.array(texts, pa.string()), pa.array(types, pa.string())

    return convert


def _doubles(distinct: pa.Array) -> tuple[pa.Array, pa.Array]:
    texts, types = _by_cast("d")(distinct)
    for pattern, spelling in ((r"^(-?\d+)$", r"\1.0"), ("inf", "Infinity"), ("-?nan", "NaN")):
        texts = pc.replace_substring_regex(texts, pattern, spelling)
    return texts, types


_CONVERTERS: dict[str, _Converter] = {
    "bool_value": _by_cast("b"),
    "int_value": _by_cast("i"),
    "double_value": _doubles,
    "array_value": _one_by_one(values.read_array),
    "kvlist_value": _one_by_one(values.read_kvlist),
    "bytes_value": _one_by_one(values.read_bytes),
}
