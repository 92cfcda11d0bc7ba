"""OpenTelemetry's instrumentor for Google's client, where it departs from the conventions."""

from dataclasses import replace
from typing import Any

from tracegrade.dialects.dialect import Rule
from tracegrade.dialects.genai import GENAI, KINDS, OPERATION
from tracegrade.dialects.span import Span

LAST_ROUND_ONLY = (
    "The tokens are too few: with automatic function calling, only the last round's are recorded."
)

_SCOPE = "opentelemetry.instrumentation.google_genai"
_STREAMS = {
    f"google.genai.{client}.generate_content_stream": "generate"
    for client in ("Models", "AsyncModels")
}


def _input(span: Span) -> Any:
    parameters = span.nested("code.function.parameters") if span.step == "tool" else None
    if type(parameters) is not dict:
        return GENAI.input(span)
    return {name: _typed(span, f"code.function.parameters.{name}") for name in parameters}


def _output(span: Span) -> Any:
    value = _typed(span, "code.function.return") if span.step == "tool" else None
    return GENAI.output(span) if value is None else value


def _typed(span: Span, key: str) -> Any:
    return (span.text if span.text(f"{key}.type") == "str" else span.json)(f"{key}.value")


def _caveats(span: Span) -> list[str] | None:
    is_automatic = span.step == "tool" and span.parent and span.parent.step == "generate"
    return [LAST_ROUND_ONLY] if is_automatic else None


_GOOGLE_GENAI = replace(
    GENAI,
    name="otel-google-genai",
    rules=[Rule(OPERATION, KINDS, scope=_SCOPE)],
    input=_input,
    output=_output,
    caveats=_caveats,
)

DIALECTS = [
    # These releases add up the running totals of a stream's chunks, so their counts are false.
    replace(
        _GOOGLE_GENAI,
        name="otel-google-genai-old-stream",
        rules=[
            Rule("code.function.name", _STREAMS, scope=_SCOPE, version=version)
            for version in ("0.1b", "0.2b", "0.3b")
        ],
        input_tokens=(),
        output_tokens=(),
    ),
    _GOOGLE_GENAI,
]
