"""Send the same bytes to a peer and to tracegrade, then ask both the same questions.

Each peer gets the standard load in its own dialect, and uses its default SQLite store. Every
answer is checked against what was sent. Where a peer has several ways, its fastest counts.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import dialect_loads, load
from benchmarks.bench_ingest import PROTOBUF, cpu_seconds
from benchmarks.figures import Figure, rounded
from benchmarks.peers.environments import MLFLOW, OURS, PHOENIX, Environment
from benchmarks.peers.servers import ADDRESS, MLflow, Phoenix, Server, Tracegrade
from benchmarks.peers.table import Comparison, paired
from benchmarks.processes import family, family_peak_mb
from benchmarks.senders import over_http, send_all

_STORES = {
    PHOENIX.name: (Phoenix, dialect_loads.openinference),
    MLFLOW.name: (MLflow, dialect_loads.mlflow),
}
_STALLED_SECONDS = 120


class Load:
    """Request bodies, and the right answers to questions about them."""

    def __init__(self, traces: int, dialect: Callable[[load.Exchange], list[load.SpanSketch]]):
        def remembered(exchange: load.Exchange) -> list[load.SpanSketch]:
            self.exchanges.append(exchange)
            return dialect(exchange)

        self.exchanges: list[load.Exchange] = []
        self.spans = traces * load.SPANS_A_TRACE
        self.bodies = list(load.requests(self.spans, dialect=remembered, scope=dialect.__name__))

    def has_rows(self, rows: list[list[str]]) -> bool:
        sent = ([e.question, e.answer, "\n\n".join(e.documents)] for e in self.exchanges)
        return sorted(rows) == sorted(sent)

    def has_usage(self, usage: list[list[Any]]) -> bool:
        for model, input_tokens, output_tokens, p95 in usage:
            calls = [each for each in self.exchanges if each.model == model]
            if (
                input_tokens != sum(call.input_tokens for call in calls)
                or output_tokens != sum(call.output_tokens for call in calls)
                or abs(p95 - np.quantile([call.model_ms for call in calls], 0.95)) > 2
            ):
                return False
        return sorted(line[0] for line in usage) == sorted({each.model for each in self.exchanges})


def compare(peers: Sequence[Environment], scratch: Path, traces: int) -> Iterator[Comparison]:
    for environment in peers:
        peer = environment.peer
        if peer and peer.name in _STORES:
            kind, dialect = _STORES[peer.name]
            sent = Load(traces, dialect)
            print(f"Sending {sent.spans:,} spans to tracegrade and {peer}", file=sys.stderr)
            ours = list(_measure(Tracegrade(OURS, scratch / f"beside-{peer.name}"), sent))
            theirs = list(_measure(kind(environment, scratch / peer.name), sent))
            yield from paired(str(peer), ours, theirs)


def _measure(server: Server, sent: Load) -> Iterator[Figure]:
    # A first start makes the tables and fills the system's file cache. It is not timed.
    with server.running():
        if server.stored_spans():
            raise RuntimeError(f"{server.data} is not empty")
    started = time.perf_counter()
    with server.running() as pid:
        yield Figure("Start-up", time.perf_counter() - started, "s", note=server.note)
        yield from _ingest(server, pid, sent)
        yield Figure("Peak memory in ingest", family_peak_mb(pid), "MB", note=server.note)
        yield from _questions(server, sent)
    yield Figure("Disk a span, as written", server.disk_bytes() / sent.spans, "bytes")
    server.tidy()
    name = "Disk a span, after `store:compact` or VACUUM"
    yield Figure(name, server.disk_bytes() / sent.spans, "bytes")


def _ingest(server: Server, pid: int, sent: Load) -> Iterator[Figure]:
    def cpu() -> float:
        return sum(cpu_seconds(Path(f"/proc/{member}")) for member in family(pid))

    cpu_before, started = cpu(), time.perf_counter()
    acknowledged, _ = send_all(over_http(ADDRESS, PROTOBUF, *server.headers), sent.bodies, 1)
    stored = at_last_reply = server.stored_spans()
    grew_at = time.perf_counter()
    while stored != sent.spans:
        time.sleep(0.1)
        if stored != (stored := server.stored_spans()):
            grew_at = time.perf_counter()
        elif time.perf_counter() - grew_at > _STALLED_SECONDS:
            raise RuntimeError(f"{server.data} holds {stored:,} spans, not {sent.spans:,}")
    rate = sent.spans / (grew_at - started)
    yield Figure(f"Ingest until queryable, {sent.spans:,} spans, one sender", rate, "spans/s")
    note = "" if at_last_reply == stored else f"{at_last_reply:,} spans were stored by then"
    yield Figure("Ingest until acknowledged", sent.spans / acknowledged, "spans/s", note=note)
    yield Figure("Ingest, CPU a span", max(cpu() - cpu_before, 0.01) / sent.spans * 10**6, "µs")


def _questions(server: Server, sent: Load) -> Iterator[Figure]:
    traces = len(sent.exchanges)
    arguments = f"http://{ADDRESS}", server.data, traces
    answers = server.environment.run_client(server.client, *arguments, cwd=server.folder.parent)
    for question, name, is_right in (
        ("rows", f"{traces:,} traces to rows with context", sent.has_rows),
        ("usage", "Tokens and p95 by model, through the Python API", sent.has_usage),
        ("usage_in_sql", "Tokens and p95 by model, by SQL on the files", sent.has_usage),
    ):
        ways = sorted(answers[question], key=lambda way: way["seconds"])
        for way in ways:
            if not is_right(way["answer"]):
                raise RuntimeError(f"{name}: {way['how']} gave {str(way['answer'])[:1000]}")
        slower = (f"{way['how']} took {rounded(way['seconds'])} s" for way in ways[1:])
        note = "; ".join(filter(None, [ways[0]["how"], *slower]))
        yield Figure(name, ways[0]["seconds"], "s", note=note)
