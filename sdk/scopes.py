"""What holds for every span in a block: label, session, and the context passed to flows."""

import functools
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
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
_OUTSIDE = otel_context.create_key("tracegrade-outside")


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


class Attached:
    """A block under another context.

    Not made with `contextmanager`, which writes to the app's exceptions and fails on frozen ones.
    """

    __slots__ = ("_entered", "_previous")

    def __init__(self, entered: Context) -> None:
        self._entered = entered

    def __enter__(self) -> None:
        self._previous = otel_context.get_current()
        otel_context.attach(self._entered)

    def __exit__(self, kind: object, error: BaseException | None, trace_back: object) -> None:
        leave(self._entered, self._previous, error)


class _Within(Attached):
    def __init__(self, span_attributes: dict[str, str], **changes: Any) -> None:
        self._attributes, self._changes = span_attributes, changes

    def __enter__(self) -> Any:
        outside = otel_context.get_current()
        outer = scope_in(outside)
        scope = replace(outer, attributes=outer.attributes | self._attributes, **self._changes)
        entered = Context({**outside, _KEY: scope, _OUTSIDE: (self, outside)})
        if case := self._changes.get("case"):
            entered = trace.set_span_in_context(trace.INVALID_SPAN, entered)
        self._entered, self._previous = entered, outside
        otel_context.attach(entered)
        return case

    def __exit__(self, kind: object, error: BaseException | None, trace_back: object) -> None:
        # Many requests may be inside one object, such as a module's `CANARY = label("canary")`.
        current: Any = otel_context.get_current()
        owner, outside = current.get(_OUTSIDE, (None, None))
        leave(self._entered, outside if owner is self else self._previous, error)


def uninstrumented() -> Attached:
    """Keep the instrumentors of client libraries from recording the calls in a block."""
    return Attached(otel_context.set_value(otel_context._SUPPRESS_INSTRUMENTATION_KEY, True))


def _named(key: str, value: object) -> dict[str, str]:
    return {} if value is None else {key: str(value)}


def label(name: str | None) -> AbstractContextManager[None]:
    """Label every span that starts in the block, to select its traces by later."""
    return _Within(_named(attributes.LABEL, name))


def session(session_id: object) -> AbstractContextManager[None]:
    """Mark every span that starts in the block as part of one conversation."""
    return _Within(_named(attributes.SESSION, session_id))


def use_context(values: Mapping[str, Any]) -> AbstractContextManager[None]:
    """Pass side information, such as the caller's `auth`, to the flows in the block."""
    return _Within({}, flow_context=values)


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


def case_scope(
    *,
    test_case_id: str | None = None,
    reference: Any = None,
    context: Any = None,
    origin: str | None = None,
    label: str | None = None,
) -> AbstractContextManager[Case]:
    """Run one row in a trace of its own, from which extraction gives its id and reference back."""
    case = Case(_named(attributes.TEST_CASE_ID, test_case_id))
    if reference is not None:
        case.attributes[attributes.REFERENCE] = jsontext.dumps(jsonable(reference))
    marks = {**_named(attributes.LABEL, label), **_named(attributes.ORIGIN, origin)}
    return _Within(marks, flow_context=context, case=case)
