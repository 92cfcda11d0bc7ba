"""Run a query from someone who may read the views and nothing else.

DuckDB's own limits are soft and its allowed paths can be written to, so the query runs in a
process of its own, whose only file system is a read-only view of the store's data files.
"""

import os
import subprocess
import sys
import threading
from dataclasses import asdict, dataclass
from typing import Any

from tracegrade import jsontext
from tracegrade.errors import UsageError
from tracegrade.store.store import Store

#: Each query may take all its memory, so more than these wait for their turn.
_TURNS = threading.BoundedSemaphore(2)


@dataclass(frozen=True)
class Limits:
    seconds: float = 30
    memory_mb: int = 1024
    rows: int = 1000
    #: Of the whole result, as JSON.
    result_mb: int = 16
    query_characters: int = 100_000


@dataclass(frozen=True)
class Answer:
    columns: list[str]
    #: DuckDB's name for the type of each column.
    types: list[str]
    #: JSON values: times are ISO 8601 text.
    rows: list[list[Any]]
    #: True if there were more rows than the limits allow.
    is_cut: bool
    #: To show with the result: that it is cut, or that its totals are partial.
    notes: list[str]


def run_confined(
    store: Store | str | os.PathLike[str] | None, query: str, limits: Limits | None = None
) -> Answer:
    """Run one SELECT over the views. Raises a UsageError if it is wrong or passes a limit."""
    limits = limits or Limits()
    if len(query) > limits.query_characters:
        raise UsageError(f"The query is longer than {limits.query_characters:,} characters.")
    request = {"store": Store.open(store).location, "query": query, "limits": asdict(limits)}
    if not _TURNS.acquire(timeout=limits.seconds):
        raise UsageError("Other queries are still running. Try again when they have ended.")
    try:
        # -P keeps the working folder, where the user's own modules are, off the path.
        done = subprocess.run(
            [sys.executable, "-P", "-m", f"{__package__}.console_process"],
            input=jsontext.dumps(request).encode(),
            capture_output=True,
            timeout=limits.seconds,
        )
    except subprocess.TimeoutExpired:
        raise UsageError(f"The query was stopped after {limits.seconds:g} s.") from None
    finally:
        _TURNS.release()
    if done.returncode:
        last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UsageError(last_words or f"The query's process ended with {done.returncode}.")
    reply = jsontext.loads(done.stdout)
    if "error" in reply:
        raise UsageError(reply["error"])
    return Answer(**reply)
