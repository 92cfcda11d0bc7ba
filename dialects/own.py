"""tracegrade's own SDK: GenAI keys where they exist, and its own for flows and steps."""

from dataclasses import replace
from typing import Any

from tracegrade import attributes
from tracegrade.dialects.dialect import Dialect, Reader, Rule
from tracegrade.dialects.genai import GENAI
from tracegrade.dialects.readers import json_at, unquoted_at
from tracegrade.dialects.span import Span


def _own_or_genai(key: str, genai: Reader) -> Reader:
    def read(span: Span) -> Any:
        value = span.json(key)
        return genai(span) if value is None and span.step not in ("flow", "run") else value

    return read


def _first(*readers: Reader) -> Reader:
    return lambda span: next((v for read in readers if (v := read(span)) is not None), None)


_KINDS = {kind: kind for kind in ("flow", "run", "retrieve", "generate", "tool", "embed")}

DIALECTS = [
    replace(
        GENAI,
        name="tracegrade",
        rules=[Rule(attributes.STEP, _KINDS, otherwise="run")],
        names={},
        label=[attributes.LABEL],
        session=[attributes.SESSION],
        input=_own_or_genai(attributes.INPUT, GENAI.input),
        output=_own_or_genai(attributes.OUTPUT, GENAI.output),
        records_all_values=True,
    )
]

#: For spans that no rule fits, such as those that an app makes by hand.
PLAIN = Dialect(
    name="plain",
    rules=(),
    input=_first(json_at(attributes.INPUT), unquoted_at("input.value"), unquoted_at("input")),
    output=_first(json_at(attributes.OUTPUT), unquoted_at("output.value"), unquoted_at("output")),
)
