"""Attach the pipeline to OpenTelemetry's providers: the app's own, or new ones."""

import logging
import os
from weakref import WeakSet

from opentelemetry import logs, trace
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from tracegrade import attributes
from tracegrade.export.ids import PrivateIdGenerator
from tracegrade.export.pipeline import GenAILogs, pipeline
from tracegrade.steps import Recording

logger = logging.getLogger("tracegrade")

_STOCK_LIMIT = 128
_LIMITS = {
    "max_span_attributes": ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"),
    "max_event_attributes": ("OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"),
    "max_events": ("OTEL_SPAN_EVENT_COUNT_LIMIT",),
    "max_links": ("OTEL_SPAN_LINK_COUNT_LIMIT",),
}
#: Ample for a long conversation, flattened, and still a bound on a span that never ends.
_OUR_LIMIT = 100_000

_joined: WeakSet[TracerProvider | LoggerProvider] = WeakSet()


def connect(service: str | None = None, provider: TracerProvider | None = None) -> TracerProvider:
    """Join the given provider or the global one. Where there is none, install one."""
    provider = provider or _global_tracer_provider(service)
    join(provider)
    Recording.tracer = provider.get_tracer(attributes.SCOPE)
    if not isinstance(logs.get_logger_provider(), LoggerProvider) and pipeline.wants_logs:
        logs.set_logger_provider(LoggerProvider(provider.resource, shutdown_on_exit=False))
    if isinstance(logger_provider := logs.get_logger_provider(), LoggerProvider):
        join(logger_provider)
    return provider


def join(provider: TracerProvider | LoggerProvider) -> None:
    if provider in _joined:
        return
    _joined.add(provider)
    if isinstance(provider, LoggerProvider):
        provider.add_log_record_processor(GenAILogs(pipeline))
        return
    provider.add_span_processor(pipeline)
    if type(provider.id_generator) is RandomIdGenerator:
        set_on_all_tracers(provider, "id_generator", PrivateIdGenerator())
    # Instrumentors that flatten messages pass 128 attributes within a few turns, and the answer
    # is written last. A limit that somebody chose stays.
    limits = getattr(provider, "_span_limits", None)
    for name, variables in _LIMITS.items():
        if getattr(limits, name, None) == _STOCK_LIMIT and not os.environ.keys() & variables:
            setattr(limits, name, _OUR_LIMIT)


def set_on_all_tracers(provider: TracerProvider, name: str, value: object) -> None:
    """Each tracer copies its provider's settings when it is made."""
    for owner in (provider, *getattr(provider, "_tracers", {}).values()):
        setattr(owner, name, value)


def _global_tracer_provider(service: str | None) -> TracerProvider:
    current = trace.get_tracer_provider()
    if isinstance(current, TracerProvider):
        return current
    resource = Resource.create({SERVICE_NAME: service} if service else {})
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    if isinstance(current, trace.ProxyTracerProvider):
        trace.set_tracer_provider(provider)
    else:
        logger.warning(
            "Cannot join a %s, so only tracegrade's own spans are sent.", type(current).__name__
        )
    return provider
