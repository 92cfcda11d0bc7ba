"""Keep what judges and metrics do out of the app's traces, where it would count as traffic."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any


def stop_tracing() -> Callable[[], None]:
    """Stop tracing in this task or thread. Returns the function that resumes it."""
    context, untraced = _untraced()
    return partial(context.detach, context.attach(untraced))


@cache
def _untraced() -> tuple[Any, Any]:
    from opentelemetry import context, trace

    from tracegrade.models.base import uninstrumented

    # Most instrumentors heed `uninstrumented`. The default sampler drops the spans of the rest,
    # and those of the app's own steps, because their parent is not sampled.
    unsampled = trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=False))
    token = context.attach(context.Context())
    with uninstrumented():
        untraced = trace.set_span_in_context(unsampled)
    context.detach(token)
    return context, untraced
