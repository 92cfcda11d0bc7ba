"""Fill stores with hand-made spans, and look at what they really hold."""

import time
from pathlib import Path

import pyarrow.parquet as pq
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.support import otlp
from tracegrade.collector import decode


def wire(*spans, **request):
    return decode([otlp.request(spans, **request)])


def traces(numbers, **span):
    """One span for each number, a second apart."""
    return wire(*(otlp.span(number, 1, at_ms=number * 1000, **span) for number in numbers))


def records(*bodies, trace=None, attributes=None):
    request = ExportLogsServiceRequest()
    scope = request.resource_logs.add().scope_logs.add()
    for body in bodies:
        scope.log_records.add(
            trace_id=trace.to_bytes(16) if trace else b"",
            time_unix_nano=otlp.EPOCH_NS,
            body=otlp.any_value(body),
            attributes=otlp.key_values(attributes or {}),
        )
    return decode([request.SerializeToString()], signal="logs")


def trace_numbers(table):
    """The trace of every row, repeats included."""
    return sorted(int(text, 16) for text in table.scan(["trace_id"])["trace_id"].to_pylist())


def data_files(store_path, table="spans"):
    return sorted(Path(store_path, table).glob("*.parquet"))


def everything_in(store_path):
    """Every byte of every file, and every value that a Parquet file decompresses to."""
    found = []
    for path in Path(store_path).rglob("*"):
        try:
            if path.is_file():
                found.append(path.read_bytes())
                if path.suffix == ".parquet" and found[-1].endswith(b"PAR1"):
                    found.append(str(pq.ParquetFile(path).read().to_pylist()).encode())
        except FileNotFoundError:
            continue  # upkeep has removed it
    return b"\n".join(found)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
