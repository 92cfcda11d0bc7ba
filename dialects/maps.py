"""A column of attribute maps, whose values become Python strings one by one, when read."""

import itertools

import numpy as np
import pyarrow as pa

from tracegrade.dialects.lookup import flatten, value_offsets


class Maps:
    """A value's number is `firsts[at] + layouts[at][key]`, and `starts` has its place in `text`."""

    __slots__ = ("firsts", "layouts", "starts", "text")

    def __init__(self, maps: pa.MapArray) -> None:
        offsets, keys, values = flatten(maps)
        self.firsts: list[int] = offsets.tolist()
        self.layouts = _layouts(keys, self.firsts)
        self.starts: list[int] = value_offsets(values).tolist()
        self.text = memoryview((values.buffers()[2] if len(values) else None) or b"")

    def whole(self, at: int) -> dict[str, str]:
        first, starts, text = self.firsts[at], self.starts, self.text
        return {
            key: str(text[starts[first + place] : starts[first + place + 1]], "utf-8")
            for key, place in self.layouts[at].items()
        }


def _layouts(keys: pa.Array, starts: list[int]) -> list[dict[str, int]]:
    """Most maps have the same keys as many others, and share one dictionary with them."""
    encoded = keys.dictionary_encode()
    names = encoded.dictionary.to_pylist()
    codes = encoded.indices.to_numpy().astype(np.int32).tobytes()
    signatures = [codes[4 * start : 4 * end] for start, end in itertools.pairwise(starts)]
    layouts = {
        signature: {names[code]: at for at, code in enumerate(memoryview(signature).cast("i"))}
        for signature in set(signatures)
    }
    return list(map(layouts.__getitem__, signatures))
