"""Find chosen keys in a column of attribute maps, with no Python loop over spans."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tracegrade.dialects.dialect import Key
from tracegrade.jsontext import parse_or_text

Mask: TypeAlias = NDArray[np.bool_]
Places: TypeAlias = NDArray[np.int64]

ABSENT = -1

_COUNT = r'^[" ]?(?P<digits>\d{1,15})(?:\.0*)?[" ]?$'
# Larger ones are garbage, and would overflow sums.
_LARGEST_COUNT = 10**12


class Wanted:
    """The keys to look for."""

    def __init__(self, keys: Iterable[Key]) -> None:
        self.keys = sorted({key if isinstance(key, str) else key[0] for key in keys})
        self.array = pa.array(self.keys, pa.string())


class Lookup:
    """Answers are places in `values`, so that no text is copied until a whole column is known."""

    def __init__(self, maps: pa.MapArray, wanted: Wanted) -> None:
        self._size = len(maps)
        offsets, keys, self._values = flatten(maps)
        self.offsets = offsets
        codes = pc.index_in(keys, wanted.array).fill_null(ABSENT).to_numpy()
        hits = np.flatnonzero(codes != ABSENT)
        codes = codes[hits]
        present = np.flatnonzero(np.bincount(codes, minlength=1))
        slots = np.zeros(len(wanted.keys), np.int64)
        slots[present] = np.arange(len(present))
        places = np.full((len(present), self._size), ABSENT, np.int64)
        places[slots[codes], np.repeat(np.arange(self._size), np.diff(offsets))[hits]] = hits
        self._places = {wanted.keys[code]: places[slots[code]] for code in present.tolist()}
        self._parsed: dict[int, Any] = {}
        self._from_json: list[str] = []

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def has(self, key: str) -> Mask:
        return self._places[key] != ABSENT if key in self else np.zeros(self._size, bool)

    def byte_counts(self) -> Places:
        """How much text the values of each map hold."""
        return np.diff(value_offsets(self._values)[self.offsets]).astype(np.int64)

    def first(self, choices: Iterable[tuple[Sequence[Key], Mask | None]]) -> Places | None:
        """For the rows of each mask, the place of the first of its keys. None if there is none."""
        found = None
        for keys, rows in choices:
            for key in keys:
                places = self._places.get(key if isinstance(key, str) else key[0])
                if places is None:
                    continue
                if found is None:
                    found = np.full(self._size, ABSENT, np.int64)
                open_rows = found == ABSENT if rows is None else rows & (found == ABSENT)
                if isinstance(key, str):
                    np.copyto(found, places, where=open_rows)
                else:
                    open_rows &= places != ABSENT
                    found[open_rows] = self._inside(places[open_rows], key[1:])
        return found

    def text(self, places: Places | None) -> pa.Array:
        if places is None:
            return pa.nulls(self._size, pa.string())
        stored = len(self._values)
        if not self._from_json:
            return _taken(self._values, places, places == ABSENT)
        parsed = pa.array(self._from_json, pa.string())
        return pc.coalesce(
            _taken(self._values, places, (places == ABSENT) | (places >= stored)),
            _taken(parsed, places - stored, places < stored),
        )

    def counts(self, places: Places | None) -> Places:
        """Whole numbers, however they were typed. ABSENT where there is none."""
        counts = np.full(self._size, ABSENT, np.int64)
        if places is not None:
            rows = np.flatnonzero(places != ABSENT)
            text = self.text(places[rows])
            try:
                counts[rows] = text.cast(pa.int64()).to_numpy()
            except pa.ArrowInvalid:
                digits = pc.struct_field(pc.extract_regex(text, _COUNT), 0)
                counts[rows] = digits.cast(pa.int64()).fill_null(ABSENT).to_numpy()
            counts[(counts < 0) | (counts > _LARGEST_COUNT)] = ABSENT
        return counts

    def _inside(self, places: Places, path: Sequence[str]) -> list[int]:
        """Places for what `path` leads to. Only spans that keep a fact in JSON come this way."""
        wanted = places.tolist()
        if new := [place for place in wanted if place not in self._parsed]:
            texts = self._values.take(new).to_pylist()
            self._parsed.update(zip(new, (parse_or_text(t or "") for t in texts), strict=True))
        found, stored = [], len(self._values)
        for place in wanted:
            value = self._parsed[place]
            for name in path:
                value = value.get(name) if type(value) is dict else None
            if type(value) in (str, int, float):
                found.append(stored + len(self._from_json))
                self._from_json.append(str(value))
            else:
                found.append(ABSENT)
        return found


def _taken(text: pa.Array, places: Places, is_absent: Mask) -> pa.Array:
    taken = text.take(pa.array(places, mask=is_absent))
    return taken if taken.type == pa.string() else taken.cast(pa.string())


def flatten(maps: pa.MapArray) -> tuple[Places, pa.Array, pa.Array]:
    """Where each map begins, and the keys and values of all of them. It may be a slice."""
    offsets = maps.offsets.to_numpy() if len(maps) else np.zeros(1, np.int64)
    first, count = int(offsets[0]), int(offsets[-1] - offsets[0])
    return offsets - first, maps.keys.slice(first, count), maps.items.slice(first, count)


def value_offsets(text: pa.Array) -> Places:
    """Where each string begins in the array's data buffer, and where the last one ends."""
    if not len(text):
        return np.zeros(1, np.int64)
    width: Any = np.int64 if pa.types.is_large_string(text.type) else np.int32
    return np.frombuffer(text.buffers()[1], width, text.offset + len(text) + 1)[text.offset :]
