"""Pydantic AI: the GenAI conventions, and an agent span with keys of its own."""

from dataclasses import replace
from typing import Any

from tracegrade.dialects.dialect import Rule
from tracegrade.dialects.genai import GENAI, KINDS, OPERATION
from tracegrade.dialects.messages import Message, last_text, read_messages
from tracegrade.dialects.readers import unquoted_at
from tracegrade.dialects.span import Span
from tracegrade.jsontext import as_text

_SCOPE = "pydantic-ai"

#: The agent's result, and also the made-up tool through which a model gives a structured one.
_RESULT = "final_result"

_result, _older_tool_result = unquoted_at(_RESULT), unquoted_at("tool_response")


def _input(span: Span) -> Any:
    if span.step == "tool":
        return GENAI.input(span) or span.json("tool_arguments")
    turns = span.json("pydantic_ai.all_messages")
    if type(turns) is not list:
        return GENAI.input(span)
    # Later user turns of a run are the agent's own requests to try again.
    first_new = span.json("pydantic_ai.new_message_index")
    first_new = first_new if type(first_new) is int else 0
    opening = read_messages(turns[first_new : first_new + 1], "user")
    return last_text(opening, "user") or last_text(read_messages(turns, "user"), "user")


def _output(span: Span) -> Any:
    value = _older_tool_result(span) if span.step == "tool" else _result(span)
    return GENAI.output(span) if value is None else value


def _reply(span: Span) -> list[Message] | None:
    messages = GENAI.reply(span)
    for message in messages or ():
        for call in list(message.get("toolCalls", ())):
            if call["name"].startswith(_RESULT):
                message["toolCalls"].remove(call)
                message["content"] = as_text(call["input"])
    return messages


DIALECTS = [
    replace(
        GENAI,
        name="pydantic-ai",
        rules=[
            Rule(OPERATION, KINDS, otherwise="run", scope=_SCOPE),
            Rule("gen_ai.tool.name", otherwise="tool", scope=_SCOPE),
            Rule("agent_name", otherwise="chain", scope=_SCOPE),
        ],
        names={"chain": ["gen_ai.agent.name", "agent_name"], "tool": ["gen_ai.tool.name"]},
        input=_input,
        output=_output,
        reply=_reply,
        unquoted_output=_RESULT,
    )
]
