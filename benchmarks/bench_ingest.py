"""Durable ingest through a real `serve` process, and `import` and `export`.

Every run starts with an empty store, has redaction and upkeep on, and checks the stored count.
"""

import gzip
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks import load
from benchmarks.figures import Figure
from benchmarks.processes import family_peak_mb
from benchmarks.senders import over_grpc, over_http, send_all
from tests.support.collector import serving
from tests.support.commands import tracegrade
from tracegrade import jsontext
from tracegrade.collector import decode
from tracegrade.collector.encoding import as_request
from tracegrade.collector.files import read_requests
from tracegrade.collector.signals import TRACES
from tracegrade.store import Store

REQUESTS = 1200
SPANS = REQUESTS * load.SPANS_A_REQUEST
PROTOBUF = "Content-Type: application/x-protobuf"


def measure(scratch: Path) -> Iterator[Figure]:
    file = load_file(scratch)
    bodies = [request.body for request in read_requests(file)]
    for name, headers in (("HTTP protobuf", [PROTOBUF]), ("gRPC", None)):
        run = Run(scratch, bodies, headers, senders=16)
        yield run.rate(f"Durable ingest, {name}, 16 senders", 100_000)
        yield Figure(f"Peak memory, {name}", run.peak_mb, "MB", at_most=500)
    yield Run(scratch, bodies[:200], [PROTOBUF], senders=1).rate("One sender", 25_000)

    as_json = [jsontext.dumps(as_request(decode([b]), TRACES)).encode() for b in bodies[:160]]
    run = Run(scratch, as_json, ["Content-Type: application/json"], senders=16)
    yield run.rate("OTLP JSON, 16 senders", 20_000)
    gzipped = [gzip.compress(body, 1) for body in bodies[:300]]
    run = Run(scratch, gzipped, [PROTOBUF, "Content-Encoding: gzip"], senders=16)
    yield run.rate("Gzipped protobuf, 16 senders", None)

    small = list(load.requests(16_000, spans_a_request=1))
    run = Run(scratch, small, [PROTOBUF], senders=64, spans_a_request=1)
    name = "One-span requests, 64 senders"
    yield Figure(name, len(small) / run.seconds, "requests/s", at_least=1500, scales_as="rate")
    p99 = statistics.quantiles(run.waits, n=100)[-1] * 1000
    yield Figure(f"{name}, p99", p99, "ms", at_most=150, scales_as="time")
    yield Figure("Collector ready", run.ready_seconds, "s", at_most=2, scales_as="time")
    yield from files_in_and_out(scratch, file)


def load_file(scratch: Path) -> Path:
    """The standard load, as the OpenTelemetry Collector's file exporter would write it."""
    file = scratch / f"load-{SPANS}.binpb"
    if not file.exists():
        with (draft := file.with_suffix(".part")).open("wb") as frames:
            frames.writelines(len(body).to_bytes(4) + body for body in load.requests(SPANS))
        draft.rename(file)
    return file


@contextmanager
def store_that_must_hold(scratch: Path, spans: int) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    try:
        yield folder / "store"
        stored = sum(file.rows for file in Store.open(folder / "store").spans.snapshot().files)
        if stored != spans:
            raise RuntimeError(f"{stored:,} spans were stored, not {spans:,}")
    finally:
        shutil.rmtree(folder)


class Run:
    """Send `bodies` to a new collector: over HTTP with `headers`, or over gRPC if they are None."""

    def __init__(
        self,
        scratch: Path,
        bodies: Sequence[bytes],
        headers: list[str] | None,
        *,
        senders: int,
        spans_a_request: int = load.SPANS_A_REQUEST,
    ) -> None:
        self.spans = len(bodies) * spans_a_request
        started = time.perf_counter()
        with store_that_must_hold(scratch, self.spans) as store, serving(store) as served:
            self.ready_seconds = time.perf_counter() - started
            connect = over_http(served.http, *headers) if headers else over_grpc(served.grpc)
            process = Path(f"/proc/{served.process.pid}")
            cpu_before = cpu_seconds(process)
            self.seconds, self.waits = send_all(connect, bodies, senders)
            self.cpu_seconds = cpu_seconds(process) - cpu_before
            self.peak_mb = family_peak_mb(served.process.pid)

    def rate(self, name: str, budget: int | None) -> Figure:
        note = f"{self.spans:,} spans; {self.cpu_seconds / self.spans * 10**6:.1f} µs of CPU each"
        rate = self.spans / self.seconds
        return Figure(name, rate, "spans/s", at_least=budget, scales_as="rate", note=note)


def cpu_seconds(process: Path) -> float:
    user, system = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / 100


def files_in_and_out(scratch: Path, file: Path) -> Iterator[Figure]:
    def rate(name: str, spans: int, *arguments: object) -> Figure:
        started = time.perf_counter()
        tracegrade(*arguments, cwd=scratch)
        seconds = time.perf_counter() - started
        return Figure(name, spans / seconds, "spans/s", note=f"{spans:,} spans, start-up included")

    with store_that_must_hold(scratch, SPANS) as store:
        yield rate("`import` of .binpb", SPANS, "import", file, "--store", store)
    spans = 100 * load.SPANS_A_REQUEST
    with (
        store_that_must_hold(scratch, spans) as first,
        store_that_must_hold(scratch, spans) as copy,
    ):
        (part := first.with_name("part.binpb")).write_bytes(b"".join(load.requests(spans)))
        tracegrade("import", part, "--store", first, cwd=scratch)
        lines = first.with_name("spans.jsonl")
        yield rate("`export` to .jsonl", spans, "export", "--store", first, "--output", lines)
        yield rate("`import` of .jsonl", spans, "import", lines, "--store", copy)
