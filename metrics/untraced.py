"""Keep what judges and metrics do out of the app's traces, where it would count as traffic."""

import contextvars
from collections.abc import Callable
from functools import cache, partial
from random import SystemRandom

from opentelemetry import context, trace

from tracegrade import attributes, scopes

_random = SystemRandom()  # Drawing from the shared generator would disturb a seeded metric.


def stop_tracing() -> Callable[[], None]:
    """Stop tracing in this task or thread. Returns the function that resumes it.

    Most instrumentors heed the request to keep out. The default sampler drops the spans of the
    rest, as their parent is not sampled. What another sampler keeps is marked as an evaluator's.
    """
    unsampled = trace.SpanContext(_random.getrandbits(128), span_id=1, is_remote=False)
    entered = trace.set_span_in_context(trace.NonRecordingSpan(unsampled), _marked())
    return partial(context.detach, context.attach(entered))


@cache
def _marked() -> context.Context:
    def enter() -> context.Context:
        with scopes.case_scope(origin=attributes.ORIGIN_EVALUATOR), scopes.uninstrumented():
            return context.get_current()

    return contextvars.Context().run(enter)  # Empty, so that no caller's label is kept.
