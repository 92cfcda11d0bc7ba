"""The Vercel AI SDK. Up to version 6 it has keys of its own; version 7 uses GenAI's."""

from dataclasses import replace
from typing import Any

from tracegrade.dialects.dialect import Rule
from tracegrade.dialects.genai import GENAI
from tracegrade.dialects.messages import Message, last_text, read_messages
from tracegrade.dialects.readers import json_at
from tracegrade.dialects.span import Span

# The function that the app called repeats the tokens of its children, which are the real calls.
_KINDS = {
    **{
        f"ai.{verb}{what}": "chain"
        for verb in ("generate", "stream")
        for what in ("Text", "Object")
    },
    **{f"ai.generate{what}.doGenerate": "generate" for what in ("Text", "Object")},
    **{f"ai.stream{what}.doStream": "generate" for what in ("Text", "Object")},
    "ai.embed.doEmbed": "embed",
    "ai.embedMany.doEmbed": "embed",
    "ai.toolCall": "tool",
}

_request = json_at("ai.prompt.messages", "ai.prompt")
_other_input = json_at("ai.toolCall.args", "ai.toolCall.input", "ai.value", "ai.values")
_other_output = json_at("ai.toolCall.result", "ai.toolCall.output", "ai.response.object")


def _input(span: Span) -> Any:
    return last_text(span.prompt, "user") or _other_input(span)


def _output(span: Span) -> Any:
    value = _other_output(span)
    return span.text("ai.response.text") if value is None else value


def _reply(span: Span) -> list[Message]:
    text = span.text("ai.response.text") or span.text("ai.response.object")
    calls = span.json("ai.response.toolCalls")
    return read_messages({"content": text, "tool_calls": calls}, "assistant")


DIALECTS = [
    replace(
        GENAI,
        name="vercel-ai",
        rules=[Rule("ai.operationId", _KINDS, otherwise="run")],
        names={
            "chain": ["ai.telemetry.functionId"],
            "run": ["ai.telemetry.functionId"],
            "tool": ["ai.toolCall.name"],
        },
        model=["ai.response.model", "ai.model.id"],
        provider=["ai.model.provider"],
        response_id=["ai.response.id"],
        input_tokens=["ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"],
        output_tokens=["ai.usage.outputTokens", "ai.usage.completionTokens"],
        cached_input_tokens=[
            "ai.usage.inputTokenDetails.cacheReadTokens",
            "ai.usage.cachedInputTokens",
        ],
        cache_write_tokens=["ai.usage.inputTokenDetails.cacheWriteTokens"],
        session=[
            f"{prefix}.{name}"
            for prefix in ("ai.telemetry.metadata", "ai.settings.context")
            for name in ("sessionId", "session_id")
        ],
        label=[
            f"{prefix}.tracegrade.label"
            for prefix in ("ai.telemetry.metadata", "ai.settings.context")
        ],
        input=_input,
        output=_output,
        prompt=lambda span: read_messages(_request(span), "user"),
        reply=_reply,
        tool_call_id=["ai.toolCall.id"],
    )
]
