"""Google's Agent Development Kit, in both of its telemetry schemas."""

from dataclasses import replace
from typing import Any

from tracegrade.dialects.dialect import Rule
from tracegrade.dialects.genai import GENAI, KINDS, OPERATION
from tracegrade.dialects.messages import Message, read_messages
from tracegrade.dialects.span import Span

_SCOPE = "gcp.vertex.agent"


def _recorded(span: Span, name: str) -> Any:
    """With content capture off, each of these attributes holds `{}`."""
    return span.json(f"{_SCOPE}.{name}") or None


def _result(value: Any) -> Any:
    return value["result"] if type(value) is dict and value.keys() == {"result"} else value


def _input(span: Span) -> Any:
    return (span.step == "tool" and _recorded(span, "tool_call_args")) or GENAI.input(span)


def _output(span: Span) -> Any:
    if span.step != "tool":
        return GENAI.output(span)
    return _result(_recorded(span, "tool_response") or GENAI.output(span))


def _prompt(span: Span) -> list[Message] | None:
    return GENAI.prompt(span) or read_messages(_recorded(span, "llm_request"), "user")


def _reply(span: Span) -> list[Message] | None:
    response = _recorded(span, "llm_response")
    return read_messages(response, "assistant") if response else GENAI.reply(span)


DIALECTS = [
    replace(
        GENAI,
        name="google-adk",
        rules=[
            # Parallel calls get one more tool span, which stands for no call.
            Rule("gen_ai.tool.name", {"(merged tools)": "other"}, scope=_SCOPE),
            Rule(OPERATION, KINDS, otherwise="run", scope=_SCOPE),
            Rule(f"{_SCOPE}.llm_request", otherwise="generate", lacking=[OPERATION]),
        ],
        session=[f"{_SCOPE}.session_id"],
        input=_input,
        output=_output,
        prompt=_prompt,
        reply=_reply,
    )
]
