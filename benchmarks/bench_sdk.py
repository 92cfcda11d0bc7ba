"""What the SDK costs an app: for a step, and at start-up."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

import tracegrade as tg
from benchmarks.figures import Figure
from benchmarks.load import Prose
from tracegrade import attributes
from tracegrade.capture import capture
from tracegrade.snapshots import Snapshot

_STEPS_A_ROUND, _ROUNDS = 1000, 25

_FIRST_FLOW = """
tg.init(service="qa")
tg.flow(lambda query: tg.run("step", str.upper, query))("hello")
"""


class _EncodeOnly(SpanExporter):
    def export(self, spans: Any) -> SpanExportResult:
        encode_spans(spans).SerializeToString()
        return SpanExportResult.SUCCESS


def measure(scratch: Path) -> Iterator[Figure]:
    prose = Prose(0)
    passages = [prose.take(500) for _ in range(4)]
    documents = [tg.Document(text, {"page": n}, id=str(n)) for n, text in enumerate(passages)]
    stock = TracerProvider()
    stock.add_span_processor(BatchSpanProcessor(_EncodeOnly()))
    with capture(lambda signal, body: None) as captured:
        yield _step("a question", prose.take(60), captured.flush, stock)
        yield _step("four passages", passages, captured.flush, stock)
        yield _step("four Documents", documents, captured.flush, stock)
    yield Figure("`import tracegrade`", _start_up(""), "s", at_most=0.25, scales_as="time")
    yield Figure("Import, `init` and a first flow", _start_up(_FIRST_FLOW), "s")


def _step(what: str, value: Any, flush: Callable[[], object], stock: TracerProvider) -> Figure:
    """The bare spans are handed their attributes ready made. All are encoded, and none is sent."""
    text = Snapshot().text(value)
    opening = {attributes.STEP: "run", attributes.INPUT: text}

    def keep(given: Any) -> Any:
        return given

    def bare(tracer: trace.Tracer) -> Callable[[], object]:
        def span() -> None:
            with tracer.start_as_current_span("keep", attributes=opening) as current:
                keep(value)
                current.set_attribute(attributes.OUTPUT, text)

        return span

    contenders = [
        (lambda: tg.run("keep", keep, value), flush),
        (bare(trace.get_tracer("bare")), flush),
        (bare(stock.get_tracer("bare")), stock.force_flush),
    ]
    rounds = [[_microseconds(*contender) for contender in contenders] for _ in range(_ROUNDS)]
    ours, on_our_exporter, on_stock = map(statistics.median, zip(*rounds, strict=True))
    return Figure(
        f"A step in the SDK, {what} in and out",
        ours / on_stock,
        "times a bare span",
        at_most=1.25,
        note=f"{ours:.1f} µs of CPU, encoding included; a bare span takes {on_stock:.1f} µs "
        f"with the stock exporter and {on_our_exporter:.1f} µs with ours",
    )


def _microseconds(work: Callable[[], object], flush: Callable[[], object]) -> float:
    with tg.step("flow"):
        started = time.process_time()
        for _ in range(_STEPS_A_ROUND):
            work()
        flush()
        return (time.process_time() - started) / _STEPS_A_ROUND * 1e6


def _start_up(then: str) -> float:
    """Seconds from starting the interpreter until the code has run."""
    # SIGKILL, so that the way out is not timed and nothing is sent.
    code = f"import tracegrade as tg\n{then}\nimport os; os.kill(os.getpid(), 9)"
    environment = {**os.environ, "OTEL_BSP_SCHEDULE_DELAY": "600000"}
    seconds = []
    for _ in range(7):
        started = time.perf_counter()
        done = subprocess.run([sys.executable, "-c", code], env=environment)
        seconds.append(time.perf_counter() - started)
        assert done.returncode == -9
    return statistics.median(seconds)
