"""What each deterministic metric costs on one row of the standard load, with nothing stored."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.load import Prose
from tracegrade.metrics import resolve_metrics
from tracegrade.rows import Row

_ROWS = 2000
_METRICS = [
    "context_overlap",
    "token_f1",
    "exact_match",
    "deep_equal",
    "contains",
    "rouge",
    "bleu",
    {"regex": {"pattern": r"\b\w+ \d+"}},
    {"jsonata": {"expression": "$length($) > 10"}},
    {"json_schema": {"schema": {"type": "string", "maxLength": 200}}},
]


def measure(scratch: Path) -> Iterator[Figure]:
    prose = Prose(seed=5)
    rows = []
    for number in range(_ROWS):
        context = [prose.take(500) for _ in range(4)]
        output = context[0][:80] + prose.take(80)
        rows.append(Row(str(number), prose.take(60), output, context, reference=context[0][:60]))
    for metric in resolve_metrics(None, _METRICS):
        metric.score(rows[0])  # Imports its library.
        started = time.perf_counter()
        kinds = {metric.score(row).kind for row in rows}
        seconds = time.perf_counter() - started
        assert kinds == {"scored"}, kinds
        yield Figure(f"`{metric.name}` alone", seconds / _ROWS * 1e6, "µs a row")
