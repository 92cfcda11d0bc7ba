"""Trace a call of any kind of function: sync, async, or a generator of either kind."""

import functools
import inspect
import weakref
from collections.abc import Callable, Coroutine
from types import AsyncGeneratorType, CoroutineType, GeneratorType, MethodType
from typing import Any, ParamSpec, TypeVar, overload

from opentelemetry import context as otel_context

from tracegrade import scopes, step_formats
from tracegrade.calling import body_of, name_of
from tracegrade.parameters import NOTHING, Parameters, parameters_of
from tracegrade.step_formats import Attributes, StepFormat
from tracegrade.steps import Step
from tracegrade.streams import Stream, Waiting, traced_async_generator, traced_generator

P = ParamSpec("P")
T = TypeVar("T")
InputT = TypeVar("InputT")
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

_MARK = "__tracegrade_step__"
_RUNS_LATER = inspect.CO_COROUTINE | inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR
_STREAM_TRACERS: dict[type, Callable[..., Any]] = {
    GeneratorType: traced_generator,
    AsyncGeneratorType: traced_async_generator,
}


@overload
def run(name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
@overload
def run(name: str, function: Callable[[InputT], T] | Callable[[], T], /, input: InputT) -> T: ...
def run(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function as a named step. Await or iterate the result as you would without it.

    As in Genkit, a lone `input` is recorded even if the function does not take it.
    """
    value = NOTHING
    if args or kwargs:
        parameters = parameters_of(function)
        if not args and kwargs.keys() == {"input"} and not parameters.has("input"):
            args, kwargs = (kwargs["input"],), {}
        if len(args) == 1 and not kwargs and not parameters.declared:
            value, args = args[0], ()
        else:
            value = parameters.recorded(args, kwargs)
    return call_as_step(name, step_formats.RUN, value, function, args, kwargs)


@overload
def retriever(function: FunctionT, /, *, name: str | None = None) -> FunctionT: ...
@overload
def retriever(
    function: str | None = None, /, *, name: str | None = None
) -> Callable[[FunctionT], FunctionT]: ...
def retriever(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call as a retrieval, whose documents become the context of the trace's row."""
    return decorating(function, name, functools.partial(traced, step_format=step_formats.RETRIEVE))


def retrieve(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call a retriever, or any other function that finds documents, as a retrieval."""
    if traced_as(function, step_formats.RETRIEVE):
        return function(*args, **kwargs)
    value = parameters_of(function).recorded(args, kwargs)
    return call_as_step(name_of(function), step_formats.RETRIEVE, value, function, args, kwargs)


@overload
def tool(function: FunctionT, /, *, name: str | None = None) -> FunctionT: ...
@overload
def tool(
    function: str | None = None, /, *, name: str | None = None
) -> Callable[[FunctionT], FunctionT]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call as a tool call. `generate` does so for undecorated tools as well."""
    wrap = functools.partial(traced, step_format=step_formats.TOOL, by_name=True)
    return decorating(function, name, wrap)


def decorating(function: Any, name: str | None, wrap: Callable[[Any, str], Any]) -> Any:
    """A decorator's forms: bare, with a name, and above `staticmethod` or `classmethod`."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorating(function.__func__, name, wrap))
    if not callable(function):
        return lambda decorated: decorating(decorated, name or function, wrap)
    return wrap(function, name or name_of(function))


def traced_as(function: Callable[..., Any], step_format: StepFormat) -> str | None:
    """The name under which a function records itself as this kind of step, if it does."""
    inner = function.func if isinstance(function, functools.partial) else function
    mark = getattr(inner, _MARK, None)
    return mark[1] if isinstance(mark, tuple) and mark[0] == step_format.kind else None


def traced(
    function: Callable[..., Any], name: str, step_format: StepFormat, *, by_name: bool = False
) -> Any:
    """A function of the same kind and signature that records each call as a step."""
    recorded = Parameters(function, by_name=by_name).recorded

    def call(*args: Any, **kwargs: Any) -> Any:
        return call_as_step(name, step_format, recorded(args, kwargs), function, args, kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        start = functools.partial(Step, name, step_format, recorded(args, kwargs))
        return await _awaited(start, step_format, function(*args, **kwargs))

    body = body_of(function)
    wrapper: Any = call_async if inspect.iscoroutinefunction(body) else call
    if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
        wrapper = _GeneratorFunction(call, is_async=inspect.isasyncgenfunction(body))
    copied = functools.WRAPPER_UPDATES if inspect.isfunction(function) else ()
    functools.update_wrapper(wrapper, function, updated=copied)
    setattr(wrapper, _MARK, (step_format.kind, name))
    return wrapper


def call_as_step(
    name: str,
    step_format: StepFormat,
    value: Any,
    function: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    extra: Attributes | None = None,
) -> Any:
    if getattr(getattr(function, "__code__", None), "co_flags", 0) & _RUNS_LATER:
        # Its span starts when its code does, under the span and label of this call.
        parent = otel_context.get_current()
        start = functools.partial(Step, name, step_format, value, parent=parent, extra=extra)
        return _continued(start, step_format, function(*args, **kwargs))
    step = Step(name, step_format, value, extra=extra)
    token = otel_context.attach(step.context)
    try:
        result = function(*args, **kwargs)
    except BaseException as error:
        step.finish(error)
        raise
    finally:
        otel_context.detach(token)
    return _concluded(step, step_format, result)


def _concluded(step: Step, step_format: StepFormat, result: Any) -> Any:
    """End the step with its result or, if that is work still to be done, when the work ends."""
    kind = type(result)
    if kind is CoroutineType or kind in _STREAM_TRACERS:
        return _continued(Waiting(step), step_format, result)
    if issubclass(kind, Stream):  # isinstance would make a lazy proxy load its object.
        result.keep_open(step, step_format)
        return result
    if hasattr(kind, "add_done_callback") and hasattr(kind, "get_loop"):
        result.add_done_callback(functools.partial(_conclude_future, step))
        return result
    step.output = result
    step.finish()
    return result


def _conclude_future(step: Step, future: Any) -> None:
    try:
        error = future.exception()
    except BaseException as cancellation:
        error = cancellation
    step.output = NOTHING if error else future.result()
    step.finish(error)


def _continued(start: Callable[[], Step], step_format: StepFormat, work: Any) -> Any:
    if type(work) is CoroutineType:
        awaited = _awaited(start, step_format, work)
        # A task that is cancelled before it starts must not warn that `work` was never awaited.
        weakref.finalize(awaited, work.close).atexit = False
        return awaited
    tracer = _STREAM_TRACERS.get(type(work))
    return tracer(start, step_format, work) if tracer else _concluded(start(), step_format, work)


async def _awaited(
    start: Callable[[], Step], step_format: StepFormat, work: Coroutine[Any, Any, Any]
) -> Any:
    step = start()
    try:
        with scopes.Attached(step.context):
            result = await work
    except BaseException as error:
        step.finish(error)
        raise
    return _concluded(step, step_format, result)


class _GeneratorFunction:
    """Passes for a generator function with `inspect`, and so with web frameworks.

    A real one would run no code until it is first read, which a streaming response does only
    after the handler has left its `with label(...)` block.
    """

    __defaults__ = __kwdefaults__ = None

    def __init__(self, call: Callable[..., Any], *, is_async: bool) -> None:
        self._call = call
        self.__name__ = self.__qualname__ = call.__name__
        self.__annotations__ = {}
        self.__code__ = (traced_async_generator if is_async else traced_generator).__code__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> str:
        return self.__qualname__
