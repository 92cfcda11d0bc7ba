"""Offer the app's functions to a model, and run those that it asks for."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from tracegrade.calling import in_own_thread, is_async, name_of, run_to_completion
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.models import Message, Part, ToolDefinition, ToolRequest, ToolResponse
from tracegrade.parameters import without_credentials
from tracegrade.schemas import InvalidInputError, Signature
from tracegrade.snapshots import jsonable
from tracegrade.step_formats import TOOL
from tracegrade.steps import Step
from tracegrade.tracing import call_as_step, traced_as


class _Tool:
    def __init__(self, function: Callable[..., Any]) -> None:
        traced_name = traced_as(function, TOOL)
        self.name = traced_name or name_of(function)
        inner = getattr(function, "__wrapped__", None)
        if traced_name and inner and not (inspect.ismethod(function) or traced_as(inner, TOOL)):
            # Traced here instead, its span also gets the id of the model's request.
            function = inner
        self.function = function
        self.records_itself = traced_as(function, TOOL) is not None
        if isinstance(function, partial):
            # What the app has filled in, such as a user's id, is not the model's to choose.
            signature = inspect.signature(function)
            free = [p for p in signature.parameters.values() if p.name not in function.keywords]
            function = partial(function)
            function.__signature__ = signature.replace(parameters=free)  # type: ignore[attr-defined]
        self.signature = Signature(function, by_name=True)

    @property
    def definition(self) -> ToolDefinition:
        described = self.function.func if isinstance(self.function, partial) else self.function
        return ToolDefinition(
            name=self.name,
            description=inspect.getdoc(described) or "",
            input_schema=self.signature.input_schema,
        )


class Toolbox:
    """A mistake of the model's goes back to it as the result. A tool's own exception is raised."""

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self._tools: dict[str, _Tool] = {}
        for tool in map(_Tool, functions):
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise UsageError(f"Two tools are named {tool.name!r}. Use tg.tool(f, name=...).")
        self.definitions = [tool.definition for tool in self._tools.values()]

    def answer(self, calls: list[ToolRequest]) -> Message:
        outputs = [self._start(call) for call in calls]
        if any(map(inspect.iscoroutine, outputs)):
            outputs = run_to_completion(_gathered(outputs))
        return _message(calls, outputs)

    async def answer_async(self, calls: list[ToolRequest]) -> Message:
        async def answer_one(call: ToolRequest) -> Any:
            tool = self._tools.get(call.name)
            blocks = tool is not None and not is_async(tool.function)
            output = await in_own_thread(self._start, call) if blocks else self._start(call)
            return await output if inspect.iscoroutine(output) else output

        return _message(calls, await _gathered([answer_one(call) for call in calls]))

    def _start(self, call: ToolRequest) -> Any:
        tool = self._tools.get(call.name)
        identity = {"gen_ai.tool.call.id": call.ref} if call.ref else {}
        shown = without_credentials(call.input or {})
        mistake: UsageError
        if tool is None:
            mistake = UnknownNameError("tool", call.name, self._tools)
        else:
            args, kwargs, problems = tool.signature.bind(call.input)
            if not problems:
                if tool.records_itself:
                    return tool.function(*args, **kwargs)
                arguments = (tool.function, tuple(args), kwargs)
                return call_as_step(call.name, TOOL, shown, *arguments, identity)
            mistake = InvalidInputError(f"the tool {call.name}", problems)
        Step(call.name, TOOL, shown, extra=identity).finish(mistake)
        return {"error": str(mistake)}


async def _gathered(outputs: list[Any]) -> list[Any]:
    """Await those that need it, side by side. The first failure cancels the rest."""
    tasks = {at: asyncio.ensure_future(o) for at, o in enumerate(outputs) if inspect.iscoroutine(o)}
    try:
        await asyncio.gather(*tasks.values())
    finally:
        for task in tasks.values():
            task.cancel()
    return [tasks[at].result() if at in tasks else output for at, output in enumerate(outputs)]


def _message(calls: list[ToolRequest], outputs: list[Any]) -> Message:
    results = [
        ToolResponse(
            name=call.name,
            ref=call.ref,
            output=jsonable(list(output) if inspect.isgenerator(output) else output),
        )
        for call, output in zip(calls, outputs, strict=True)
    ]
    return Message(role="tool", content=[Part(tool_response=result) for result in results])
