"""A batch of spans in Arrow, turned into Python values only as far as somebody reads them."""

import itertools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tracegrade.dialects.lookup import flatten, value_offsets
from tracegrade.jsontext import parse_or_text


@dataclass(slots=True)
class Event:
    """A span event, or a log record that was emitted inside the span."""

    name: str
    time_ns: int
    attributes: Mapping[str, str]
    body: str | None = None

    @property
    def payload(self) -> Any:
        """A log record's body, or what a span event holds in place of one."""
        body = self.body or self.attributes.get("gen_ai.event.content")
        if body is not None:
            value = parse_or_text(body)
            return value if type(value) in (dict, list) else body
        return {
            key: _structured(key, text) for key, text in self.attributes.items() if "." not in key
        }


def _structured(key: str, text: str) -> Any:
    value = parse_or_text(text)
    if key == "content":  # Text, unless it is a list of parts.
        parts = value if type(value) is list and value else [None]
        return (
            value if all(type(p) is dict and ("text" in p or "type" in p) for p in parts) else text
        )
    return value if type(value) in (dict, list) else text


class Columns(dict[str, list[Any]]):
    """`columns[name][at]` is a value of the span at `at`. A column is converted when first used."""

    def __init__(self, spans: pa.RecordBatch, logs: pa.Table | None = None) -> None:
        self.arrow = spans
        offsets, keys, values = flatten(spans["attributes"])
        #: The number of each span's first value, and where its keys lie after that one.
        self.first_values: list[int] = offsets.tolist()
        self.layouts = _layouts(keys, self.first_values)
        self.shapes: dict[tuple[int, str, tuple[str, ...]], Any] = {}
        self.value_starts: list[int] = value_offsets(values).tolist()
        self.values_text = (
            memoryview(values.buffers()[2] or b"") if len(values) else memoryview(b"")
        )
        self._logs = logs
        self._log_rows: dict[tuple[str, str], list[int]] = defaultdict(list)
        if logs is not None and len(logs):
            self._logs = logs = logs.sort_by([("time_ns", "ascending"), ("position", "ascending")])
            ids = zip(logs["trace_id"].to_pylist(), logs["span_id"].to_pylist(), strict=True)
            for at, span in enumerate(ids):
                self._log_rows[span].append(at)
        self._records: list[dict[str, Any]] | None = None
        self._event_counts = pc.list_value_length(spans["events"]).fill_null(0).to_numpy().tolist()

    def __missing__(self, name: str) -> list[Any]:
        column = self.arrow[name]
        is_repetitive = name in ("step", "step_name", "name", "dialect", "status")
        values = self[name] = _shared(column) if is_repetitive else column.to_pylist()
        return values

    def events(self, at: int) -> list[Event]:
        events = []
        if self._event_counts[at]:
            for event in self.arrow["events"].slice(at, 1).to_pylist()[0]:
                attributes = dict(event["attributes"] or ())
                events.append(Event(event["name"], event["time_ns"] or 0, attributes))
        if self._log_rows and self._logs is not None:
            if self._records is None:
                wanted = ["event_name", "time_ns", "attributes", "body"]
                self._records = self._logs.select(wanted).to_pylist()
            for row in self._log_rows.get((self["trace_id"][at], self["span_id"][at]), ()):
                name, time_ns, attributes, body = self._records[row].values()
                events.append(Event(name or "", time_ns or 0, dict(attributes or ()), body))
        return events


def _layouts(keys: pa.Array, starts: list[int]) -> list[dict[str, int]]:
    """Most spans have the same keys as many others, and share one dictionary with them."""
    encoded = keys.dictionary_encode()
    names = encoded.dictionary.to_pylist()
    codes = encoded.indices.to_numpy().astype(np.int32).tobytes()
    signatures = [codes[4 * start : 4 * end] for start, end in itertools.pairwise(starts)]
    layouts = {
        signature: {names[code]: at for at, code in enumerate(memoryview(signature).cast("i"))}
        for signature in set(signatures)
    }
    return list(map(layouts.__getitem__, signatures))


def _shared(text: pa.Array) -> list[Any]:
    """A list with one Python string for each distinct text."""
    encoded = text.dictionary_encode(null_encoding="encode")
    distinct = np.array(encoded.dictionary.to_pylist(), dtype=object)
    return distinct[encoded.indices.to_numpy()].tolist()
