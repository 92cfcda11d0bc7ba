"""Turn the Arrow arrays that ptars gives into stored columns, with no Python loop per row."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tracegrade.store import wire

Mask = NDArray[np.bool_]
Indices = NDArray[Any]


def buffers(strings: pa.Array) -> tuple[Indices, NDArray[np.uint8]]:
    """Where each string begins (and the last ends), and the bytes that these offsets point into."""
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(strings) + 1, strings.offset * 4)
    return bounds, np.frombuffer(data or b"", np.uint8)[: bounds[-1]]


def mask(booleans: pa.Array) -> Mask:
    return booleans.to_numpy(zero_copy_only=False)


def lengths(strings: pa.Array) -> Indices:
    offsets = buffers(strings)[0]
    return offsets[1:] - offsets[:-1]


def parents(lists: pa.Array) -> Indices:
    """For each item, the row of the list that holds it."""
    return pc.list_parent_indices(lists).to_numpy()


def rows_with(lists: pa.Array, items: Mask) -> Mask:
    """The lists that hold any of the marked items."""
    found = np.zeros(len(lists), bool)
    if items.any():
        found[parents(lists)[items]] = True
    return found


def text(binary: pa.Array) -> pa.Array:
    """Bytes as text, with U+FFFD where they are not UTF-8."""
    try:
        return binary.cast(pa.string())
    except pa.ArrowInvalid:
        mended = [raw and raw.decode(errors="replace") for raw in binary.to_pylist()]
        return pa.array(mended, pa.string())


def null_where(missing: Mask, column: pa.Array) -> pa.Array:
    if not missing.any():
        return column
    if missing.all():
        return pa.nulls(len(column), column.type)
    return pc.if_else(missing, pa.scalar(None, column.type), column)


def optional_text(binary: pa.Array) -> pa.Array:
    return null_where(lengths(binary) == 0, text(binary))


def hex_ids(binary: pa.Array) -> pa.Array:
    """Lower-case hex; NULL for an id that is empty or all zeros, both of which mean "none"."""
    offsets, data = buffers(binary)
    digits = pa.py_buffer(data.tobytes().hex().encode())
    ids = pa.StringArray.from_buffers(len(binary), pa.py_buffer(offsets * 2), digits)
    return null_where(lengths(pc.ascii_ltrim(ids, "0")) == 0, ids)


def integers(numbers: pa.Array) -> pa.Array:
    return pa.array(numbers.to_numpy().astype(np.int64))


def timestamps(nanoseconds: pa.Array) -> pa.Array:
    return pa.array((nanoseconds.to_numpy() // 1000).view(np.int64), wire.TIMESTAMP)


def named(codes: pa.Array, names: tuple[str, ...]) -> pa.Array:
    """The names of an enum's values. One that OTLP does not define counts as the first."""
    numbers = codes.to_numpy()
    return _as_array(names).take(np.where(numbers.view(np.uint32) < len(names), numbers, 0))


_as_array = cache(pa.array)


def replaced(strings: pa.Array, changes: dict[int, str]) -> pa.Array:
    """`strings`, with others at some positions."""
    if not changes:
        return strings
    changed = np.zeros(len(strings), bool)
    changed[list(changes)] = True
    replacements = pa.array([changes[position] for position in sorted(changes)], pa.string())
    return pc.replace_with_mask(strings, changed, replacements)
