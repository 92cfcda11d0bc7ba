"""Find the few texts in a column that may hold a secret, far faster than a regex over them all.

A secret in a text follows its name and a `:` or `=`, stands in a URL, or follows `Bearer`.
"""

import re
import string
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tracegrade.collector import columns
from tracegrade.collector.columns import Indices, Mask
from tracegrade.credentials import SECRET_STEMS

#: Bytes scanned at a time, which bounds the memory that a text of nothing but colons takes.
_CHUNK = 2**21
#: Bytes looked at before a separator. Only the last words of a name count.
_WINDOW = 48

_ANY_STEM = "(?i)" + "|".join([*SECRET_STEMS, "sig"])
_UNNAMED = r"Bearer [\w.~+/-]{16}|:\\*/\\*/[^\s/:@]*:[^\s/@]+@|\\u003[dD]"
_NAME_AND_SEPARATOR = re.compile(rb"""([\w.\- ]*?)\\*["']? ?([:=])""")


def _byte_set(members: str) -> Mask:
    table = np.zeros(256, bool)
    table[list(members.encode())] = True
    return table


_IN_NAME = _byte_set(string.ascii_letters + string.digits + "_.-")
_BEFORE_SEPARATOR = _byte_set("\"'\\ ")


def find_suspects(
    texts: pa.Array, names_secret: Callable[[str, str], bool], *, any_name: bool
) -> Indices:
    """The rows to look at. `names_secret(name, separator)` is asked once for each distinct name,
    and unless `any_name` only for those with a stem of a credential's name in them."""
    offsets, data = columns.buffers(texts)
    named, marked = [], []
    for start in range(int(offsets[0]), len(data), _CHUNK):
        chunk = data[start : start + _CHUNK]
        marks = np.flatnonzero((chunk == ord(":")) | (chunk == ord("=")) | (chunk == ord("B")))
        if not len(marks):
            continue
        is_b = chunk[marks] == ord("B")
        marks += start
        following = data.take(marks + 1, mode="clip")
        in_url = (following == ord("/")) | (following == ord("\\"))
        marked.append(marks[np.where(is_b, following == ord("e"), in_url)])
        named.append(_after_secret_names(data, offsets, marks[~is_b], names_secret, any_name))
    rows = _rows_at(offsets, marked)
    if len(rows):
        rows = rows[columns.mask(pc.match_substring_regex(texts.take(rows), _UNNAMED))]
    return np.union1d(rows, _rows_at(offsets, named))


def _rows_at(offsets: Indices, positions: list[Indices]) -> Indices:
    return np.unique(np.searchsorted(offsets, np.concatenate([[], *positions]), "right") - 1)


def _after_secret_names(
    data: NDArray[np.uint8],
    offsets: Indices,
    separators: Indices,
    names_secret: Callable[[str, str], bool],
    any_name: bool,
) -> Indices:
    if not len(separators):
        return separators
    name_ends = separators.copy()
    moving = np.arange(len(separators))
    for _ in range(17):  # Back over the closing quote, and its backslashes in nested JSON.
        moving = moving[_BEFORE_SEPARATOR[data.take(name_ends[moving] - 1, mode="clip")]]
        if not len(moving):
            break
        name_ends[moving] -= 1
    if name_ends[0] < _WINDOW:
        # Too near the start for a window, and so to be looked at in any case.
        early = np.searchsorted(name_ends, _WINDOW)
        rest = _after_secret_names(data, offsets, separators[early:], names_secret, any_name)
        return np.concatenate([separators[:early], rest])

    in_name = _IN_NAME.take(sliding_window_view(data, _WINDOW)[name_ends - _WINDOW, ::-1])
    in_name[:, -1] = False
    text_starts = offsets[np.searchsorted(offsets, separators, "right") - 1]
    bounds = np.empty(2 * len(separators), np.int32)
    bounds[0::2] = np.maximum(name_ends - in_name.argmin(axis=1), text_starts)
    bounds[1::2] = separators + 1
    pieces = pa.Array.from_buffers(
        pa.binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(data)]
    )
    names = pieces.take(np.arange(0, len(bounds), 2)).dictionary_encode()

    asked = np.arange(len(names.dictionary))
    if not any_name:
        asked = asked[columns.mask(pc.match_substring_regex(names.dictionary, _ANY_STEM))]
    is_secret = np.zeros(len(names.dictionary), bool)
    for number, piece in zip(asked, names.dictionary.take(asked).to_pylist(), strict=True):
        if parts := _NAME_AND_SEPARATOR.fullmatch(piece):
            is_secret[number] = names_secret(parts[1].decode(), parts[2].decode())
    return separators[is_secret[names.indices.to_numpy()]]
