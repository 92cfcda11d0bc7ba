"""What holds for every span in a block: label, session, and the context passed to flows."""

import functools
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.context import Context

from tracegrade import attributes, jsontext
from tracegrade.snapshots import Snapshot, jsonable

if TYPE_CHECKING:
    from tracegrade.steps import Step

P = ParamSpec("P")
T = TypeVar("T")

# The scope rides in OpenTelemetry's context, so that it goes wherever the parent span goes.
_KEY = otel_context.create_key("tracegrade-scope")


class Case:
    """One row that a command runs. Its attributes go on the first step that starts."""

    def __init__(self, span_attributes: dict[str, str]) -> None:
        self.attributes = span_attributes
        self.step: Step | None = None

    @property
    def trace_id(self) -> str | None:
        return self.step.trace_id if self.step else None

    def abort(self, error: BaseException) -> None:
        """End the case's span as failed, from any thread, though its code may still be running."""
        if self.step:
            self.step.finish(error)


@dataclass(frozen=True, slots=True)
class Scope:
    attributes: dict[str, str] = field(default_factory=dict)
    flow_context: Any = None
    case: Case | None = None


_OUTERMOST = Scope()


def scope_in(otel: Context) -> Scope:
    return otel.get(_KEY, _OUTERMOST)  # type: ignore[return-value]


def leave(entered: Context, previous: Context, error: BaseException | None) -> None:
    """End a `with` block that may have spanned a `yield`.

    A generator can be resumed in another thread, where OpenTelemetry's tokens are void, or be
    closed by the garbage collector in the midst of other work, whose context must stay as it is.
    """
    if not isinstance(error, GeneratorExit) or otel_context.get_current() is entered:
        otel_context.attach(previous)


@contextmanager
def attached(entered: Context) -> Iterator[None]:
    previous = otel_context.get_current()
    otel_context.attach(entered)
    try:
        yield
    except BaseException as error:
        leave(entered, previous, error)
        raise
    leave(entered, previous, None)


def uninstrumented() -> AbstractContextManager[None]:
    """Keep the instrumentors of client libraries from recording the calls in a block."""
    return attached(otel_context.set_value(otel_context._SUPPRESS_INSTRUMENTATION_KEY, True))


@contextmanager
def _within(
    span_attributes: dict[str, str], new_trace: bool = False, **more: Any
) -> Iterator[None]:
    outer = scope_in(otel_context.get_current())
    scope = replace(outer, attributes={**outer.attributes, **span_attributes}, **more)
    entered = otel_context.set_value(_KEY, scope)
    with attached(trace.set_span_in_context(trace.INVALID_SPAN, entered) if new_trace else entered):
        yield


def _named(key: str, value: object) -> dict[str, str]:
    return {} if value is None else {key: str(value)}


def label(name: str | None) -> AbstractContextManager[None]:
    """Label every span that starts in the block, to select its traces by later."""
    return _within(_named(attributes.LABEL, name))


def session(session_id: object) -> AbstractContextManager[None]:
    """Mark every span that starts in the block as part of one conversation."""
    return _within(_named(attributes.SESSION, session_id))


def use_context(values: Mapping[str, Any]) -> AbstractContextManager[None]:
    """Pass side information, such as the caller's `auth`, to the flows in the block."""
    return _within({}, flow_context=values)


def context() -> Any:
    """What `--context` or `use_context` passed to the flow, or else an empty dict."""
    values = scope_in(otel_context.get_current()).flow_context
    return {} if values is None else values


def carry(function: Callable[P, T]) -> Callable[P, T]:
    """The function, made to run under the current span, label and session in any thread."""
    captured = copy_context()

    @functools.wraps(function)
    def carried(*args: P.args, **kwargs: P.kwargs) -> T:
        # Two threads cannot be in one context at once.
        return captured.copy().run(function, *args, **kwargs)

    return carried


def recorded_context(values: Any) -> str:
    """A flow's context as JSON text, without `auth` or any other credential."""
    return Snapshot(keeps_secrets=False).text(values)


@contextmanager
def case_scope(
    *,
    test_case_id: str | None = None,
    reference: Any = None,
    context: Any = None,
    origin: str | None = None,
    label: str | None = None,
) -> Iterator[Case]:
    """Run one row in a trace of its own, from which extraction gives its id and reference back."""
    case = Case(_named(attributes.TEST_CASE_ID, test_case_id))
    if reference is not None:
        case.attributes[attributes.REFERENCE] = jsontext.dumps(jsonable(reference))
    marks = {**_named(attributes.LABEL, label), **_named(attributes.ORIGIN, origin)}
    with _within(marks, new_trace=True, flow_context=context, case=case):
        yield case
