"""The one processor that takes this process's spans and GenAI log records to an outlet."""

import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opentelemetry import context as otel_context
from opentelemetry.sdk.logs import LogRecordProcessor, ReadableLogRecord, ReadWriteLogRecord
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from tracegrade import attributes, scopes
from tracegrade.export.backlog import Backlog
from tracegrade.export.encoding import Envelope, SpanEnvelope, WholeRequests, encode_span, named
from tracegrade.steps import Recording

#: Within the ten seconds that Docker allows between SIGTERM and SIGKILL.
_PATIENCE_S = 8.0
#: A script that is run with no collector at all should not hang about.
_PATIENCE_WITH_NO_COLLECTOR_S = 2.0
_LEAST_PATIENCE_S = 0.5
_MOST_ENVELOPES = 1024
_WHOLE_REQUESTS = WholeRequests()


@dataclass
class Outlet:
    """The network, or a capture's callback."""

    spans: Backlog
    logs: Backlog
    #: Make the app wait for room, rather than drop.
    is_lossless: bool = False
    #: Flush after each record, as nothing will do so later.
    is_closing: bool = False

    def __iter__(self) -> Iterator[Backlog]:
        # Log records first: a trace counts as whole once its root span has arrived.
        return iter((self.logs, self.spans))

    def flush(self, timeout: float | None) -> bool:
        deadline = time.monotonic() + (timeout or 0)
        flushed = [b.flush(timeout and max(0, deadline - time.monotonic())) for b in self]
        return all(flushed)


class Pipeline(SpanProcessor):
    def __init__(self) -> None:
        self.network: Outlet | None = None
        self.capture: Outlet | None = None
        self.wants_logs = True
        self.exit_timeout: float | None = None
        self._service: str | None = None
        self._envelopes: dict[tuple[int, int], tuple[Envelope, object]] = {}
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._forget_parents_records)

    @property
    def outlet(self) -> Outlet | None:
        return self.capture or self.network

    def name_service(self, service: str | None) -> None:
        self._service = service
        self._envelopes = {}

    def on_start(self, span: Span, parent_context: otel_context.Context | None = None) -> None:
        """Give other libraries' spans the label and session that our own steps take themselves."""
        marks = scopes.scope_in(otel_context.get_current()).attributes
        if marks and getattr(span.instrumentation_scope, "name", None) != attributes.SCOPE:
            own = span.attributes or {}
            span.set_attributes({key: value for key, value in marks.items() if key not in own})

    def on_end(self, span: ReadableSpan) -> None:
        outlet = self.capture or self.network
        if outlet and span.context.trace_flags.sampled and _has_room(outlet, outlet.spans):
            try:
                outlet.spans.add(self._envelope(span), encode_span(span))
            except Exception as error:
                outlet.spans.turn_away(f"one cannot be encoded: {error!r}")
            if outlet.is_closing:
                self.drain()

    def add_log(self, record: ReadWriteLogRecord) -> None:
        from opentelemetry.exporter.otlp.proto.common.log_encoder import encode_logs

        outlet = self.capture or (self.network if self.wants_logs else None)
        if outlet and _has_room(outlet, outlet.logs):
            resource = named(record.resource or Resource.get_empty(), self._service)
            readable = ReadableLogRecord(record.log_record, resource, record.instrumentation_scope)
            try:
                outlet.logs.add(_WHOLE_REQUESTS, encode_logs([readable]).SerializeToString())
            except Exception as error:
                outlet.logs.turn_away(f"one cannot be encoded: {error!r}")

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return self.outlet.flush(timeout_millis / 1000) if self.outlet else True

    def shutdown(self) -> None:
        self.drain()

    def drain(self, on_sigterm: bool = False) -> None:
        # Once the interpreter is finalising, the sender's thread no longer runs.
        if self.network and not sys.is_finalizing():
            patience = _PATIENCE_S if self.exit_timeout is None else self.exit_timeout
            may_hurry = self.exit_timeout is None and not on_sigterm
            deadline = time.monotonic() + patience
            for backlog in (self.network.spans, self.network.logs):
                left = max(deadline - time.monotonic(), min(patience, _LEAST_PATIENCE_S))
                backlog.drain(left, _PATIENCE_WITH_NO_COLLECTOR_S if may_hurry else left)

    def drain_at_exit(self, on_sigterm: bool) -> None:
        self.drain(on_sigterm)
        if self.network and not on_sigterm:
            self.network.is_closing = True

    def _envelope(self, span: ReadableSpan) -> Envelope:
        resource, scope = span.resource, span.instrumentation_scope
        # By identity, since hashing a resource serialises it. Both are kept, and so are their ids.
        known = self._envelopes.get((id(resource), id(scope)))
        if known is None:
            if len(self._envelopes) >= _MOST_ENVELOPES:
                self._envelopes = {}
            known = SpanEnvelope(named(resource, self._service), scope), (resource, scope)
            self._envelopes[id(resource), id(scope)] = known
        return known[0]

    def _forget_parents_records(self) -> None:
        self.capture = None
        for backlog in self.network or ():
            backlog.reset()


def _has_room(outlet: Outlet, backlog: Backlog) -> bool:
    if not backlog.is_full:
        return True
    if outlet.is_lossless:
        return backlog.flush()
    backlog.turn_away("the buffer is full")
    return False


class GenAILogs(LogRecordProcessor):
    """Several instrumentors put messages only in log records. The app's other logs stay out."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    def on_emit(self, log_record: ReadWriteLogRecord) -> None:
        record = log_record.log_record
        keys = record.attributes or {}
        names = (record.event_name, keys.get("event.name"), *keys)
        if Recording.captures_content and any(str(n).startswith("gen_ai.") for n in names):
            self._pipeline.add_log(log_record)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return self._pipeline.force_flush(timeout_millis)

    def shutdown(self, timeout_millis: float = 30000, **options: Any) -> None:
        self._pipeline.drain()


pipeline = Pipeline()
