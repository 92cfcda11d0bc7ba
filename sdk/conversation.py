"""What one `generate` decides between its model calls, whether it is sync or async."""

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypedDict

from opentelemetry import context as otel_context
from opentelemetry import trace

from tracegrade import scopes, step_formats
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.model_spans import note_response, start_model_call
from tracegrade.models import (
    GenerateRequest,
    GenerateResponse,
    Message,
    Model,
    OutputConfig,
    Part,
    ToolDefinition,
    ToolRequest,
    build_request,
    classify_failure,
    get_model,
    parse_json_reply,
)
from tracegrade.models.base import StreamItem
from tracegrade.models.request import ToolChoice
from tracegrade.parameters import NOTHING
from tracegrade.schemas import adapter_for, parse
from tracegrade.steps import Step
from tracegrade.toolbox import Toolbox

_LONGEST_RETRY_DELAY_S = 60
_REQUEST_PIECES = ("system", "messages", "docs", "config", "tool_choice")


class GenerateOptions(TypedDict, total=False):
    system: str | None
    #: The history: earlier turns as `{"role": ..., "content": ...}`, or a response's `messages`.
    messages: Iterable[Message | Mapping[str, Any]] | None
    docs: Iterable[Any] | None
    config: Mapping[str, Any] | None
    #: Functions are called for the model. With definitions, its requests are returned.
    tools: Iterable[Callable[..., Any] | ToolDefinition] | None
    tool_choice: ToolChoice | None
    return_tool_requests: bool
    #: How many times tools may be run before the model must answer.
    max_turns: int
    #: A whole request, in place of a prompt and the pieces above.
    request: GenerateRequest
    timeout: float | None
    retries: int


Prompt = str | Sequence[str | Part | Mapping[str, Any]] | None


class GenerationError(Exception):
    """The model replied, but with nothing that can be used."""

    def __init__(self, message: str, response: GenerateResponse | None = None) -> None:
        super().__init__(message)
        self.response = response


class Conversation:
    def __init__(
        self, model: str | Model, prompt: Prompt, output: Any, options: GenerateOptions
    ) -> None:
        if unknown := options.keys() - GenerateOptions.__optional_keys__:
            known = {*GenerateOptions.__optional_keys__, "prompt", "output"}
            raise UnknownNameError("argument", min(unknown), known, where="for generate")
        self.model = get_model(model) if isinstance(model, str) else model
        self.timeout = options.get("timeout")
        tools = list(options.get("tools") or ())
        self.toolbox = Toolbox(tool for tool in tools if callable(tool))
        declared = [ToolDefinition.model_validate(tool) for tool in tools if not callable(tool)]
        self.request = _request(prompt, output, options, self.toolbox.definitions + declared)
        self.answer: GenerateResponse | None = None
        #: What the model is waiting for.
        self.tool_requests: list[ToolRequest] = []
        self._declared = {tool.name for tool in declared}
        self._runs_tools = bool(self.toolbox.definitions) and not options.get(
            "return_tool_requests"
        )
        self._output_type = None if isinstance(output, dict | OutputConfig) else output
        self._turns_left = self._max_turns = options.get("max_turns", 5)
        self._retries = options.get("retries", 2)
        self._failures = 0
        self._said: list[str] = []
        # A stream may be read elsewhere, but belongs where it was asked for.
        self._parent = otel_context.get_current()

    def as_one_trace(self) -> AbstractContextManager[None]:
        """With no span around it, each call of a tool loop would start a trace of its own."""
        if not self._runs_tools or trace.get_current_span(self._parent).get_span_context().is_valid:
            return nullcontext()
        root = Step("generate", step_formats.RUN, self.request.prompt, parent=self._parent)
        self._parent = root.context
        return _Ending(root, lambda: self.answer.text if self.answer else "".join(self._said))

    def model_call(self) -> AbstractContextManager[None]:
        self._call = start_model_call(self.model, self.request, self._parent)
        self._said = []
        return _Ending(
            self._call, lambda: GenerateResponse("".join(self._said), finish_reason="other")
        )

    def under_call(self) -> AbstractContextManager[None]:
        return scopes.Attached(self._call.context)

    def under_parent(self) -> AbstractContextManager[None]:
        return scopes.Attached(self._parent)

    def take(self, item: StreamItem) -> str | None:
        """Take in the next piece of a reply, and give back any text to pass on."""
        if isinstance(item, str):
            self._said.append(item)
            return item
        self._judge(item)
        return None

    def _judge(self, response: GenerateResponse) -> None:
        """A whole reply is the answer, or asks for tools, or is of no use."""
        note_response(self._call, response)
        self._failures = 0
        response.messages = [*self.request.messages, response.message]
        asked = response.tool_requests
        is_empty = not response.text and not asked
        if response.finish_reason == "blocked" or (is_empty and response.finish_reason != "stop"):
            cause = response.finish_message or response.finish_reason
            verb = "blocked its reply" if response.finish_reason == "blocked" else "gave no reply"
            raise GenerationError(f"{self.model.name} {verb}: {cause}.", response)
        if not asked and self.request.output and self.request.output.is_json:
            response.output = self._parsed(response)
        if not asked or not self._runs_tools or any(c.name in self._declared for c in asked):
            self.answer = response
        elif self._turns_left <= 0:
            message = f"{self.model.name} still asks for tools after {self._max_turns} turns."
            raise GenerationError(f"{message} Raise max_turns to allow more.", response)
        else:
            self.tool_requests, self._history = asked, response.messages

    def continue_with(self, results: Message) -> None:
        self._turns_left -= 1
        self.tool_requests = []
        # Required to call a tool in every turn, the model could never answer.
        choice = None if self.request.tool_choice == "required" else self.request.tool_choice
        messages = [*self._history, results]
        self.request = self.request.model_copy(update={"messages": messages, "tool_choice": choice})

    def retry_delay(self, error: Exception) -> float | None:
        """Seconds to wait before asking again, or None if the error is to be raised."""
        if self._said or self._failures >= self._retries or self.model.provider is None:
            return None
        failure = classify_failure(error)
        backoff = 2**self._failures * random.SystemRandom().uniform(0.25, 0.5)
        delay = backoff if failure.retry_after is None else failure.retry_after
        self._failures += 1
        return delay if failure.is_retryable and delay <= _LONGEST_RETRY_DELAY_S else None

    def _parsed(self, response: GenerateResponse) -> Any:
        try:
            value = parse_json_reply(response.text)
        except ValueError as error:
            cause = (
                "was cut short" if response.finish_reason == "length" else f"is no JSON: {error}"
            )
            raise GenerationError(f"The reply of {self.model.name} {cause}.", response) from None
        if self._output_type is None:
            return value
        parsed, problems = parse(adapter_for(self._output_type), value)
        if problems:
            listed = "; ".join(map(str, problems))
            raise GenerationError(
                f"The reply of {self.model.name} does not fit: {listed}.", response
            )
        return parsed


def _request(
    prompt: Prompt, output: Any, options: Mapping[str, Any], tools: list[ToolDefinition]
) -> GenerateRequest:
    pieces: dict[str, Any] = {name: options.get(name) for name in _REQUEST_PIECES}
    pieces["prompt"] = prompt
    if "request" not in options:
        if prompt is None and not pieces["messages"]:
            raise UsageError("generate needs a prompt or messages.")
        return build_request(**pieces, tools=tools, output=output)
    if tools or output is not None or any(piece is not None for piece in pieces.values()):
        raise UsageError("Give generate a whole request or its pieces, not both.")
    return GenerateRequest.of(options["request"])


@dataclass
class _Ending:
    """Ends a step with its block, but does not make it current: the block may yield."""

    step: Step
    output_so_far: Callable[[], object]

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, trace_back: object) -> None:
        if self.step.output is NOTHING:
            self.step.output = self.output_so_far()
        self.step.finish(error)
