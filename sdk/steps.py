"""One step of an app as one span. Nothing that goes wrong here may reach the app."""

import logging
import os
import traceback
from types import TracebackType
from typing import Any, Literal, Self

from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.trace import SpanKind, StatusCode

from tracegrade import attributes, scopes, step_formats
from tracegrade.errors import UnknownNameError
from tracegrade.parameters import NOTHING
from tracegrade.snapshots import CUT, Snapshot
from tracegrade.step_formats import Attributes, StepFormat

logger = logging.getLogger("tracegrade")

_CONTENT_SWITCHES = (
    "TRACEGRADE_CAPTURE_CONTENT",
    "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT",
)
_OFF = ("false", "0", "no", "off", "no_content")
_MAX_ERROR_CHARACTERS = 32_000
#: Each step that an error passes through writes its stack, which is slow in runaway recursion.
_MAX_FRAMES = 64
_BLOCK_FORMATS = {f.kind: f for f in (step_formats.RUN, step_formats.RETRIEVE, step_formats.TOOL)}


def environment_allows_content() -> bool:
    setting = next(filter(None, map(os.environ.get, _CONTENT_SWITCHES)), "")
    return setting.strip().lower() not in _OFF


class Recording:
    """Where steps go. Until there is a tracer provider, they go nowhere."""

    tracer = trace.get_tracer(attributes.SCOPE)
    captures_content = environment_allows_content()


class Step:
    """A span in the making. Set `output` before it ends."""

    __slots__ = ("_format", "_previous", "_unwritten", "context", "output", "span")

    def __init__(
        self,
        name: str,
        step_format: StepFormat,
        value: Any = NOTHING,
        *,
        parent: otel_context.Context | None = None,
        extra: Attributes | None = None,
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> None:
        self.output: Any = NOTHING
        self._format = step_format
        self._previous = parent = otel_context.get_current() if parent is None else parent
        scope = scopes.scope_in(parent)
        opening = step_format.opening(name)
        if extra or scope.attributes:
            opening.update(scope.attributes, **(extra or {}))
        if scope.case and scope.case.step is None:
            scope.case.step = self
            opening.update(scope.case.attributes)
        #: The OpenTelemetry span, for attributes and events of your own.
        self.span = Recording.tracer.start_span(name, parent, kind, opening)
        self.context = trace.set_span_in_context(self.span, parent)
        # Holds the attributes to write until one thread, and only one, takes them to end the span.
        self._unwritten: list[Attributes] = []
        if not self.span.is_recording():
            return
        unwritten: Attributes = {}
        if not Recording.captures_content:
            unwritten[attributes.WARNING] = "Content capture was off: no input or output was kept."
        else:
            if value is not NOTHING:
                self._record("input", value, unwritten)
            if step_format is step_formats.FLOW and scope.flow_context is not None:
                unwritten[attributes.FLOW_CONTEXT] = scopes.recorded_context(scope.flow_context)
        self._unwritten.append(unwritten)

    @property
    def trace_id(self) -> str | None:
        identity = self.span.get_span_context()
        return trace.format_trace_id(identity.trace_id) if identity.is_valid else None

    @property
    def wants_content(self) -> bool:
        return bool(self._unwritten) and Recording.captures_content

    def warn(self, message: str) -> None:
        for unwritten in self._unwritten:
            _add_warning(unwritten, message)

    def finish(self, error: BaseException | None = None) -> None:
        """End the span, unless it has ended."""
        try:
            unwritten = self._unwritten.pop()
        except IndexError:
            return
        try:
            if isinstance(error, GeneratorExit):
                _add_warning(unwritten, "The caller stopped reading, so the output is partial.")
            elif error is not None:
                unwritten["error.type"] = type(error).__qualname__
                self.output = NOTHING
                _record_error(self.span, error)
            if hasattr(type(self.output), "__next__"):
                _add_warning(unwritten, "The output is an iterator, which was left unread.")
            elif self.output is not NOTHING and Recording.captures_content:
                self._record("output", self.output, unwritten)
            for key, value in unwritten.items():
                self.span.set_attribute(key, value)
            self.span.end()
        except Exception:
            logger.exception("Could not record a step.")

    def _record(self, side: Literal["input", "output"], value: Any, into: Attributes) -> None:
        snapshot = Snapshot()
        write = self._format.input if side == "input" else self._format.output
        try:
            into.update(write(value, snapshot))
        except Exception as error:
            _add_warning(into, f"The {side} could not be recorded ({type(error).__name__}).")
        if snapshot.was_cut:
            _add_warning(into, f"The {side} was too large, and is cut at {CUT}.")

    def __enter__(self) -> Self:
        otel_context.attach(self.context)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace_back: TracebackType | None
    ) -> None:
        scopes.leave(self.context, self._previous, error)
        self.finish(error)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: type | None, error: BaseException | None, trace_back: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, trace_back)


def step(
    name: str, input: Any = NOTHING, *, kind: Literal["run", "retrieve", "tool"] = "run"
) -> Step:
    """Record a block as a step: `with step("rerank", input=docs) as s: s.output = ...`."""
    if kind not in _BLOCK_FORMATS:
        raise UnknownNameError("kind of step", kind, _BLOCK_FORMATS)
    return Step(name, _BLOCK_FORMATS[kind], input)


def _add_warning(into: Attributes, message: str) -> None:
    into[attributes.WARNING] = f"{into.get(attributes.WARNING, '')} {message}".lstrip()


def _record_error(span: trace.Span, error: BaseException) -> None:
    name = type(error).__qualname__
    event = {"exception.type": f"{type(error).__module__}.{name}".removeprefix("builtins.")}
    message = ""
    # Messages quote the values that caused them, so they are content too.
    if Recording.captures_content:
        try:
            message = str(error)[:_MAX_ERROR_CHARACTERS]
        except Exception:
            message = "<unprintable>"
        stack = traceback.format_exception(error, limit=-_MAX_FRAMES)
        lines = (line[:_MAX_ERROR_CHARACTERS] for line in stack)
        event.update({"exception.message": message, "exception.stacktrace": "".join(lines)})
    span.add_event("exception", event)
    span.set_status(StatusCode.ERROR, f"{name}: {message}" if message else name)
