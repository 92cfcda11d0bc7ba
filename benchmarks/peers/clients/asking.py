"""What the ask_* scripts share. Each runs in its own tool's environment: `SCRIPT URL DATA TRACES`.

A row is [input, output, the documents joined by blank lines].
A line of usage is [model, input tokens, output tokens, p95 in ms].
"""

import json
import sqlite3
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

URL, DATA, TRACES = sys.argv[1], sys.argv[2], int(sys.argv[3])
_MOST_TRIES, _ENOUGH_SECONDS = 5, 8


def report(**questions: dict[str, Callable[[], Any]]) -> None:
    """Takes, for each question, the ways to answer it under their descriptions."""
    answers = {
        question: [{"how": how, **_fastest(way)} for how, way in ways.items()]
        for question, ways in questions.items()
    }
    print(json.dumps(answers))


def _fastest(way: Callable[[], Any]) -> dict[str, Any]:
    times: list[float] = []
    while len(times) < _MOST_TRIES and sum(times) < _ENOUGH_SECONDS:
        started = time.perf_counter()
        answer = way()
        times.append(time.perf_counter() - started)
    return {"seconds": min(times), "answer": answer}


def by_model(calls: Iterable[Iterable[Any]]) -> list[list[Any]]:
    """Takes the model, input tokens, output tokens and milliseconds of each call."""
    groups = defaultdict(list)
    for model, *numbers in calls:
        groups[model].append(numbers)
    columns = {model: np.array(group, dtype=float).T for model, group in groups.items()}
    return [
        [model, read.sum(), written.sum(), np.quantile(ms, 0.95)]
        for model, (read, written, ms) in columns.items()
    ]


def in_sqlite(calls_query: str) -> dict[str, Callable[[], Any]]:
    database = sqlite3.connect(f"file:{DATA}?mode=ro", uri=True)
    return {"Its own SQLite tables, read directly": lambda: by_model(database.execute(calls_query))}
