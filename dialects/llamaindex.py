"""OpenInference for LlamaIndex, which traces every method and records many values as a repr."""

import re
from dataclasses import replace
from typing import Any

from tracegrade.dialects.dialect import Rule
from tracegrade.dialects.messages import first_value
from tracegrade.dialects.openinference import KIND, KINDS, OPENINFERENCE, recorded
from tracegrade.dialects.readers import lone_parameter, without_call_wrapping
from tracegrade.dialects.span import Span

_SCOPE = "openinference.instrumentation.llama_index"

# `predict`, `stream` and others are marked LLM too, but only prepare or wrap the real call.
_SIGNS_OF_A_CALL = (
    "llm.input_messages.0.message.role",
    "llm.output_messages.0.message.role",
    "llm.prompts",
    "llm.token_count.prompt",
)
_QUESTION_PARAMETERS = ("message", "user_msg", "query_bundle", "str_or_query_bundle")
_REPR = re.compile(r"[A-Z]\w*(Event|Output|Input|Setup|Result|Response)\(\w+=|<[\w. ]+ object\b")


def _input(span: Span) -> Any:
    if span.step == "generate":
        return OPENINFERENCE.input(span)
    value = recorded(span, "input")
    if type(value) is not dict:
        return value
    if "start_event" in value or "init_state" in value:
        return None
    if (question := first_value(value, _QUESTION_PARAMETERS)) is not None:
        value = question
    elif value.keys() <= {"args", "kwargs"}:
        value = without_call_wrapping(value, span)
    else:
        value = lone_parameter(value, span)
    return value.get("query_str", value) if type(value) is dict and "embedding" in value else value


def _output(span: Span) -> Any:
    if span.step in ("generate", "retrieve"):
        return OPENINFERENCE.output(span)
    value = recorded(span, "output")
    if type(value) is dict:
        if "source_nodes" in value:  # A streamed response is still empty when its span ends.
            return first_value(value, ("response", "response_txt")) or None
        if span.step == "tool":
            return value.get("raw_output", value)
    return None if type(value) is str and _REPR.match(value) else value


DIALECTS = [
    replace(
        OPENINFERENCE,
        name="openinference-llamaindex",
        rules=[
            Rule(KIND, {"LLM": "run"}, lacking=_SIGNS_OF_A_CALL, scope=_SCOPE),
            Rule(KIND, KINDS, otherwise="run", scope=_SCOPE),
        ],
        input=_input,
        output=_output,
    )
]
