"""The Langfuse SDK, from version 3, where it became an OpenTelemetry client."""

from typing import Any

from tracegrade.dialects.dialect import Dialect, Rule
from tracegrade.dialects.messages import Message, is_message, read_messages
from tracegrade.dialects.readers import answer_in, question_in, unquoted_at, without_call_wrapping
from tracegrade.dialects.span import Span

_INPUT, _OUTPUT = "langfuse.observation.input", "langfuse.observation.output"
_USAGE = "langfuse.observation.usage_details"

_KINDS = {
    **dict.fromkeys(("span", "agent", "chain"), "chain"),
    "generation": "generate",
    "embedding": "embed",
    "retriever": "retrieve",
    "tool": "tool",
    "evaluator": "evaluator",
    "event": "other",
}

_own_input, _trace_input = unquoted_at(_INPUT), unquoted_at("langfuse.trace.input")
_own_output, _trace_output = unquoted_at(_OUTPUT), unquoted_at("langfuse.trace.output")


def _input(span: Span) -> Any:
    value = _own_input(span)
    return question_in(without_call_wrapping(_trace_input(span) if value is None else value, span))


def _output(span: Span) -> Any:
    value = _own_output(span)
    return answer_in(_trace_output(span) if value is None else value)


def _prompt(span: Span) -> list[Message] | None:
    if span.step != "generate":
        return None
    return read_messages(without_call_wrapping(_own_input(span), span), "user")


def _reply(span: Span) -> list[Message] | None:
    if span.step != "generate":
        return None
    # A streamed reply is bare text, which may itself be JSON.
    value = _own_output(span)
    items = value if type(value) is list else [value]
    is_structured = any(is_message(i) or (type(i) is dict and "call_id" in i) for i in items)
    return read_messages(value if is_structured else span.text(_OUTPUT), "assistant")


DIALECTS = [
    Dialect(
        name="langfuse",
        rules=[
            Rule("langfuse.observation.type", _KINDS, otherwise="run"),
        ],
        model=["langfuse.observation.model.name"],
        input_tokens=[(_USAGE, "prompt_tokens"), (_USAGE, "input_tokens")],
        uncached_input_tokens=[(_USAGE, "input")],
        output_tokens=[
            (_USAGE, "completion_tokens"),
            (_USAGE, "output_tokens"),
            (_USAGE, "output"),
        ],
        thinking_tokens=[(_USAGE, "output_reasoning"), (_USAGE, "output_reasoning_tokens")],
        cached_input_tokens=[
            (_USAGE, "prompt_tokens_details", "cached_tokens"),
            (_USAGE, "input_tokens_details", "cached_tokens"),
            (_USAGE, "input_cached_tokens"),
            (_USAGE, "input_cache_read"),
            (_USAGE, "cache_read_input_tokens"),
        ],
        cache_write_tokens=[
            (_USAGE, "input_cache_creation"),
            (_USAGE, "cache_creation_input_tokens"),
        ],
        session=["langfuse.session.id"],
        input=_input,
        output=_output,
        prompt=_prompt,
        reply=_reply,
        unquoted_output=_OUTPUT,
    )
]
