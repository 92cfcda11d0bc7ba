"""A store on SeaweedFS, which shares the machine: `tests/scale/run python -m benchmarks s3`."""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from benchmarks import load
from benchmarks.bench_ingest import PROTOBUF, cpu_seconds, load_file
from benchmarks.figures import Figure
from benchmarks.senders import over_http, send_all
from benchmarks.stores import standard_store, wire_tables
from tests.support.collector import serving
from tests.support.commands import tracegrade
from tests.support.object_store import BUCKET, ObjectStore, is_isolated, proxy
from tracegrade.collector.files import read_requests
from tracegrade.store import Store

REQUESTS = 600
SENDERS = 18
QUERIED_SPANS = 1_000_000


def measure(scratch: Path) -> Iterator[Figure]:
    if not is_isolated():
        print("For S3: tests/scale/run python -m benchmarks s3", file=sys.stderr)
        return
    bodies = [request.body for request in read_requests(load_file(scratch))][:REQUESTS]
    with tempfile.TemporaryDirectory(dir=scratch) as folder, ObjectStore(folder) as server:
        os.environ.update(server.env)
        for collectors in (1, 3):
            yield _ingest(bodies, collectors)
        yield from _one_commit(server)
        yield from _bytes_read(server, standard_store(scratch, QUERIED_SPANS))


def _ingest(bodies: Sequence[bytes], collectors: int) -> Figure:
    url, spans = f"s3://{BUCKET}/ingest-{collectors}", len(bodies) * load.SPANS_A_REQUEST
    with ExitStack() as stack, ThreadPoolExecutor(collectors) as pool:
        served = [stack.enter_context(serving(url)) for _ in range(collectors)]
        processes = [Path(f"/proc/{one.process.pid}") for one in served]
        queue = iter(bodies)
        cpu, started = sum(map(cpu_seconds, processes)), time.perf_counter()
        sending = [
            pool.submit(send_all, over_http(one.http, PROTOBUF), queue, SENDERS // collectors)
            for one in served
        ]
        waits = [wait for one in sending for wait in one.result()[1]]
        cpu, seconds = sum(map(cpu_seconds, processes)) - cpu, time.perf_counter() - started
    snapshot = Store.open(url).spans.snapshot()
    if snapshot.rows != spans:
        raise RuntimeError(f"{snapshot.rows:,} spans were stored, not {spans:,}")
    note = (
        f"{snapshot.version / seconds:.0f} commits/s; {cpu / spans * 10**6:.0f} µs of CPU a span; "
        f"p99 wait {statistics.quantiles(waits, n=100)[-1]:.2f} s"
    )
    name = f"Ingest on S3, {collectors} collector{'s' * (collectors > 1)}"
    return Figure(name, spans / seconds, "spans/s", at_least=20_000, scales_as="rate", note=note)


def _one_commit(server: ObjectStore) -> Iterator[Figure]:
    (spans,) = wire_tables(64)
    url, seconds = f"s3://{BUCKET}/commits", []
    store = Store.open(url, create=True)
    store.has_upkeep = True
    for place in range(50):
        started = time.perf_counter()
        store.add_spans(spans.slice(place, 1))
        seconds.append(time.perf_counter() - started)
    yield Figure("A commit on S3", statistics.median(seconds) * 1000, "ms")
    with proxy(server) as counting:
        os.environ.update(counting.env)
        store = Store.open(url)
        store.has_upkeep = True
        store.add_spans(spans.slice(50, 1))
        counting.traffic.clear()
        store.add_spans(spans.slice(51, 1))
        methods = [method for method, _, _ in counting.traffic]
        os.environ.update(server.env)
    yield Figure("Requests for a commit", len(methods), "requests", note=" ".join(methods))


def _bytes_read(server: ObjectStore, local: Path) -> Iterator[Figure]:
    for path in filter(Path.is_file, local.rglob("*")):
        key = f"queried/{path.relative_to(local)}"
        server.client.put_object(Bucket=BUCKET, Key=key, Body=path.read_bytes())
    table = Store.open(local).spans
    stored_mb = sum(file.size for file in table.snapshot().files) / 10**6
    trace_id = table.scan(["trace_id"])["trace_id"][QUERIED_SPANS // 2].as_py()
    for name, query in [
        ("one trace by id", f"select * from spans where trace_id = '{trace_id}'"),
        ("tokens by model", "select model, sum(input_tokens) from model_calls group by model"),
    ]:
        with proxy(server) as counting:
            tracegrade("sql", query, "--store", f"s3://{BUCKET}/queried", env=counting.env)
        read_mb = sum(size for _, _, size in counting.traffic) / 10**6
        note = f"{len(counting.traffic)} requests; 1M spans in {stored_mb:.0f} MB"
        yield Figure(f"Read from S3 for {name}", read_mb, "MB", note=note)
