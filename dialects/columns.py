"""A batch of spans in Arrow, turned into Python values only as far as somebody reads them."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tracegrade.dialects.events import Events
from tracegrade.dialects.flattened import Shape
from tracegrade.dialects.maps import Maps

_REPETITIVE = ("step", "step_name", "name", "dialect", "status", "scope_name", "label")


class Columns(dict[str, list[Any]]):
    """`columns[name][at]` is a value of the span at `at`. A column is converted when first used."""

    def __init__(self, spans: pa.RecordBatch, logs: pa.Table | None = None) -> None:
        self._spans = spans
        self.attributes = Maps(spans["attributes"])
        self.events = Events(spans, logs)
        #: What `Span.nested` has worked out for each layout of keys.
        self.shapes: dict[tuple[int, str, tuple[str, ...]], Shape] = {}

    def __missing__(self, name: str) -> list[Any]:
        column = self._spans[name]
        values = self[name] = _shared(column) if name in _REPETITIVE else column.to_pylist()
        return values

    @cached_property
    def resources(self) -> Maps:
        return Maps(self._spans["resource"])


def _shared(text: pa.Array) -> list[Any]:
    """A list with one Python string for each distinct text."""
    encoded = text.dictionary_encode(null_encoding="encode")
    distinct = np.array(encoded.dictionary.to_pylist(), dtype=object)
    return distinct[encoded.indices.to_numpy()].tolist()
