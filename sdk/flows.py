"""Flows: the app's entry points, which commands can find by name and run on JSON values."""

import inspect
from collections.abc import AsyncIterable, Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar, overload

from tracegrade import jsontext, step_formats
from tracegrade.calling import in_own_thread, is_async, run_to_completion
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.parameters import Parameters, without_credentials
from tracegrade.snapshots import jsonable
from tracegrade.steps import Step
from tracegrade.streams import Stream
from tracegrade.tracing import decorating, traced

if TYPE_CHECKING:
    from tracegrade.schemas import Problem, Signature

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
OnChunk = Callable[[Any], object]

_registered: dict[str, "Flow"] = {}


@overload
def flow(function: FunctionT, /, *, name: str | None = None) -> FunctionT: ...
@overload
def flow(
    function: str | None = None, /, *, name: str | None = None
) -> Callable[[FunctionT], FunctionT]: ...
def flow(function: Any = None, /, *, name: str | None = None) -> Any:
    """Record each call as a flow, and let commands run it. Its type hints are its schemas."""
    return decorating(function, name, _register)


def _register(function: Callable[..., Any], name: str) -> Any:
    registered = _registered[name] = Flow(name, function)
    return registered.function


def registered_flows() -> dict[str, "Flow"]:
    return dict(_registered)


def get_flow(name: str) -> "Flow":
    """The flow of that name, which may be written as Genkit's `/flow/NAME`."""
    found = _registered.get(name) or _registered.get(name.removeprefix("/flow/"))
    if found is None:
        raise UnknownNameError("flow", name, _registered)
    if found.is_unbound:
        raise UsageError(
            f"The flow {name!r} is a method, and a command has no object to call it on. "
            "Leave the method undecorated and register it from an object: tg.flow(bot.answer)."
        )
    return found


class Flow:
    """Only calls with a JSON value are validated; the app's own calls run as they are written."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = traced(function, name, step_formats.FLOW)
        self.is_async = is_async(function)
        self.is_unbound = Parameters(function).is_method
        self._untraced = function

    @property
    def input_schema(self) -> dict[str, Any] | None:
        return self._signature.input_schema

    @property
    def output_schema(self) -> dict[str, Any] | None:
        return self._signature.output_schema

    def validate_input(self, value: Any) -> list["Problem"]:
        return self._signature.bind(value)[2]

    def validate_output(self, value: Any) -> list["Problem"]:
        return self._signature.output_problems(value)

    def call(self, value: Any = None, on_chunk: OnChunk | None = None) -> Any:
        """Run the flow to its end on a JSON value, and give its output as one."""
        if self.is_async:
            return run_to_completion(self.acall(value, on_chunk))
        result = self._start(value)
        if inspect.isawaitable(result) or inspect.isasyncgen(result):
            return run_to_completion(_async_output(result, on_chunk))
        return _output(result, on_chunk)

    async def acall(self, value: Any = None, on_chunk: OnChunk | None = None) -> Any:
        """As `call`. A sync flow runs in a thread of its own."""
        if self.is_async:
            return await _async_output(self._start(value), on_chunk)
        return await in_own_thread(self.call, value, on_chunk)

    @cached_property
    def _signature(self) -> "Signature":
        # Pydantic loads only when a command asks, not in the app's own process.
        from tracegrade.schemas import Signature

        return Signature(self._untraced)

    def _start(self, value: Any) -> Any:
        args, kwargs, problems = self._signature.bind(value)
        if not problems:
            return self.function(*args, **kwargs)
        from tracegrade.schemas import InvalidInputError

        # Recorded, so that the row is a failure in later extraction and not a gap.
        with Step(self.name, step_formats.FLOW, without_credentials(value)):
            raise InvalidInputError(f"the flow {self.name}", problems)


def _json_value(value: Any) -> Any:
    return value if type(value) is str else jsontext.loads(jsontext.dumps(jsonable(value)))


def _passed_on(chunk: Any, on_chunk: OnChunk | None) -> Any:
    copy = _json_value(chunk)
    if on_chunk:
        on_chunk(copy)
    return copy


def _output(result: Any, on_chunk: OnChunk | None) -> Any:
    result = iter(result) if isinstance(result, Stream) else result
    if not isinstance(result, Iterator):
        return _json_value(result)
    chunks: list[Any] = []
    while True:
        try:
            chunk = next(result)
        except StopIteration as end:
            return step_formats.FLOW.whole(chunks) if end.value is None else _json_value(end.value)
        chunks.append(_passed_on(chunk, on_chunk))


async def _async_output(result: Any, on_chunk: OnChunk | None) -> Any:
    while inspect.isawaitable(result):
        result = await result
    if isinstance(result, AsyncIterable):
        return step_formats.FLOW.whole([_passed_on(chunk, on_chunk) async for chunk in result])
    return _output(result, on_chunk)
