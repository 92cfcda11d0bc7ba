"""A model call as a span, in OpenTelemetry's GenAI conventions."""

from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import SpanKind

from tracegrade import jsontext
from tracegrade.models import GenerateRequest, GenerateResponse, Message, Model, Part
from tracegrade.models.request import CONTEXT_PURPOSE
from tracegrade.parameters import without_credentials
from tracegrade.snapshots import Snapshot
from tracegrade.step_formats import OPERATION, Attributes, StepFormat
from tracegrade.steps import Step

_SETTINGS = {
    "temperature": "temperature",
    "top_p": "top_p",
    "top_k": "top_k",
    "seed": "seed",
    "max_output_tokens": "max_tokens",
    "stop_sequences": "stop_sequences",
    "frequency_penalty": "frequency_penalty",
    "presence_penalty": "presence_penalty",
}


class _ModelCall(StepFormat):
    def input(self, value: GenerateRequest, snapshot: Snapshot) -> Attributes:
        messages = value.rendered_messages()
        turns = [_message(message) for message in messages if message.role != "system"]
        recorded = {"gen_ai.input.messages": snapshot.text(turns)}
        if system := [_part(p) for m in messages if m.role == "system" for p in m.content]:
            recorded["gen_ai.system_instructions"] = snapshot.text(system)
        if value.tools:
            recorded["gen_ai.tool.definitions"] = snapshot.text(
                [
                    {
                        "type": "function",
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": tool.input_schema,
                    }
                    for tool in value.tools
                ]
            )
        return recorded

    def output(self, value: GenerateResponse, snapshot: Snapshot) -> Attributes:
        reply = {**_message(value.message), "finish_reason": _finish_reason(value)}
        return {"gen_ai.output.messages": snapshot.text([reply])}


_MODEL_CALL = _ModelCall("generate")


def start_model_call(model: Model, request: GenerateRequest, parent: Context) -> Step:
    settings = request.settings()
    facts = {
        OPERATION: "chat",
        "gen_ai.provider.name": model.provider,
        "gen_ai.request.model": model.id,
        "gen_ai.output.type": "json" if request.output and request.output.is_json else None,
        **{f"gen_ai.request.{name}": settings.get(key) for key, name in _SETTINGS.items()},
    }
    kind = SpanKind.CLIENT if model.provider else SpanKind.INTERNAL
    return Step(
        f"chat {model.id}", _MODEL_CALL, request, parent=parent, extra=_known(facts), kind=kind
    )


def note_response(step: Step, response: GenerateResponse) -> None:
    """Token counts are recorded even if the reply then proves useless: they were paid for."""
    usage = response.usage
    facts = {
        "gen_ai.response.model": response.model,
        "gen_ai.response.id": response.id,
        "gen_ai.response.finish_reasons": [_finish_reason(response)],
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_input_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }
    if step.span.is_recording():
        step.span.set_attributes(_known(facts))
    step.output = response


def _known(facts: Attributes) -> Attributes:
    return {key: value for key, value in facts.items() if value is not None}


def _finish_reason(response: GenerateResponse) -> str:
    if response.finish_reason == "blocked":
        return "content_filter"
    is_tool_call = response.tool_requests and response.finish_reason == "stop"
    return "tool_call" if is_tool_call else response.finish_reason


def _message(message: Message) -> dict[str, Any]:
    role = "assistant" if message.role == "model" else message.role
    return {"role": role, "parts": [_part(part) for part in message.content]}


def _part(part: Part) -> dict[str, Any]:
    if call := part.tool_request:
        arguments = without_credentials(call.input)
        return {"type": "tool_call", "id": call.ref, "name": call.name, "arguments": arguments}
    if result := part.tool_response:
        return {"type": "tool_call_response", "id": result.ref, "response": result.output}
    if media := part.media:
        kind = media.content_type or media.inline_type
        described = {"mime_type": kind, "modality": (kind or "image").split("/")[0]}
        if media.url.startswith("data:"):
            return {"type": "blob", **described, "content": media.url.partition(",")[2]}
        return {"type": "uri", **described, "uri": media.url}
    if part.reasoning is not None:
        return {"type": "reasoning", "content": part.reasoning}
    if part.custom:
        return {"type": "custom", "content": jsontext.dumps(part.custom)}
    text = {"type": "text", "content": part.shown_text or ""}
    is_context = (part.metadata or {}).get("purpose") == CONTEXT_PURPOSE
    return {**text, "purpose": CONTEXT_PURPOSE} if is_context else text
