"""The kinds of telemetry that are stored, and what OTLP calls their parts."""

from dataclasses import dataclass
from typing import Any, Literal

from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

SignalName = Literal["traces", "logs"]
Encoding = Literal["protobuf", "json"]


@dataclass(frozen=True, eq=False)
class Signal:
    name: SignalName
    noun: str
    #: The same on the wire as the signal's export request.
    message: Any
    resources: str
    scopes: str
    records: str


TRACES = Signal("traces", "span", TracesData, "resource_spans", "scope_spans", "spans")
LOGS = Signal("logs", "log record", LogsData, "resource_logs", "scope_logs", "log_records")
SIGNALS = {signal.name: signal for signal in (TRACES, LOGS)}
