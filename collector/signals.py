"""The kinds of telemetry and what OTLP calls their parts."""

from dataclasses import dataclass
from typing import Any, Literal

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

SignalName = Literal["traces", "logs"]
Encoding = Literal["protobuf", "json"]


@dataclass(frozen=True, eq=False)
class Signal:
    name: str
    noun: str
    #: The same on the wire as the signal's export request.
    message: Any
    response: Any
    #: The fields that lead from a request down to its records.
    resources: str
    scopes: str
    records: str


TRACES = Signal(
    "traces",
    "span",
    TracesData,
    ExportTraceServiceResponse,
    "resource_spans",
    "scope_spans",
    "spans",
)
LOGS = Signal(
    "logs",
    "log record",
    LogsData,
    ExportLogsServiceResponse,
    "resource_logs",
    "scope_logs",
    "log_records",
)
METRICS = Signal(
    "metrics",
    "data point",
    MetricsData,
    ExportMetricsServiceResponse,
    "resource_metrics",
    "scope_metrics",
    "metrics",
)

STORED_SIGNALS = {signal.name: signal for signal in (TRACES, LOGS)}
ALL_SIGNALS = (TRACES, LOGS, METRICS)
