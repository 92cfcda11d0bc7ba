"""Start sending this process's spans, and see how that is going."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from opentelemetry.sdk.trace import TracerProvider

from tracegrade.errors import UsageError
from tracegrade.export import providers
from tracegrade.export.backlog import Backlog, Batching
from tracegrade.export.destination import Destination, find_destination, positive_number
from tracegrade.export.exits import call_before_exit
from tracegrade.export.pipeline import Outlet, pipeline
from tracegrade.steps import Recording, environment_allows_content

_connected_to: Destination | None = None


@dataclass(frozen=True)
class ExportStats:
    """Counts of this process's spans and GenAI log records."""

    sent: int = 0
    pending: int = 0
    dropped: int = 0


def init(
    service: str | None = None,
    *,
    endpoint: str | None = None,
    protocol: Literal["http/protobuf", "grpc"] | None = None,
    headers: Mapping[str, str] | None = None,
    capture_content: bool | None = None,
    tracer_provider: TracerProvider | None = None,
    buffer_mib: float = 256,
    exit_timeout: float | None = None,
) -> None:
    """Send spans to a collector, by default at http://localhost:4318.

    What is not given comes from the OTEL_* variables. If the app has a tracer provider, call this
    after setting it: it is joined, and keeps its own exporters, sampler and resource.
    """
    global _connected_to
    if buffer_mib <= 0:
        raise UsageError(f"buffer_mib must be above 0, not {buffer_mib}.")
    traces = find_destination("traces", endpoint, protocol, headers)
    if service:
        pipeline.name_service(service)
    if pipeline.capture:
        # A command is running the app, and takes its spans itself.
        if tracer_provider:
            providers.connect(service, tracer_provider)
        return
    # Once off, content comes on again only when a caller says so.
    unsaid = Recording.captures_content and environment_allows_content()
    Recording.captures_content = unsaid if capture_content is None else capture_content
    if _is_set("OTEL_SDK_DISABLED", "true"):
        return
    pipeline.wants_logs = not _is_set("OTEL_LOGS_EXPORTER", "none")
    providers.connect(service, tracer_provider)
    if _is_set("OTEL_TRACES_EXPORTER", "none") or traces == _connected_to:
        return
    logs = find_destination("logs", endpoint, protocol, headers)
    batching = _batching(buffer_mib)
    previous, _connected_to = pipeline.network, traces
    pipeline.drain()
    pipeline.exit_timeout = exit_timeout
    pipeline.network = Outlet(
        Backlog("spans", traces.sender(), batching), Backlog("log records", logs.sender(), batching)
    )
    # Now, because no thread can be started while the interpreter exits.
    pipeline.network.spans.start()
    for backlog in previous or ():
        backlog.close()
    if previous is None:
        call_before_exit(pipeline.drain_at_exit)


def flush(timeout: float = 30) -> bool:
    """Wait for the spans so far to be delivered. False if time ran out or any were dropped."""
    dropped_before = export_stats().dropped
    return pipeline.force_flush(int(timeout * 1000)) and export_stats().dropped == dropped_before


def export_stats() -> ExportStats:
    backlogs = list(pipeline.outlet or ())
    return ExportStats(
        sent=sum(backlog.sent for backlog in backlogs),
        pending=sum(backlog.pending for backlog in backlogs),
        dropped=sum(backlog.dropped for backlog in backlogs),
    )


def _is_set(variable: str, value: str) -> bool:
    return os.environ.get(variable, "").strip().lower() == value


def _batching(buffer_mib: float) -> Batching:
    delay_ms, most = (
        positive_number(os.environ.get(variable), variable)
        for variable in ("OTEL_BSP_SCHEDULE_DELAY", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE")
    )
    most = int(most or Batching.most)
    delay_s = delay_ms / 1000 if delay_ms else Batching.delay_s
    return Batching(int(buffer_mib * 2**20), delay_s, min(most, Batching.enough), most)
