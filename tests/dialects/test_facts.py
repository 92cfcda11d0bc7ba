import json

import pyarrow as pa
import pytest

from tests.support import otlp
from tracegrade.collector import decode
from tracegrade.dialects import SPAN_FACTS, span_facts

CHAT = {"gen_ai.operation.name": "chat"}
TOKENS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_tokens")


def facts_of(attributes, *, scope="app", resource=None, parent=0):
    span = otlp.span(1, 1, "span", attributes, parent=parent)
    (facts,) = span_facts(
        decode([otlp.request([span], scope=scope, resource=resource)])
    ).to_pylist()
    return facts


def usage(**counts):
    return CHAT | {f"gen_ai.usage.{name.replace('__', '.')}": n for name, n in counts.items()}


def langfuse(**details):
    return {
        "langfuse.observation.type": "generation",
        "langfuse.observation.usage_details": json.dumps(details),
    }


def genkit(output, subtype="model"):
    return {"genkit:metadata:subtype": subtype, "genkit:output": json.dumps(output)}


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        (usage(input_tokens="25", output_tokens=3.0), (25, 3, None, None)),
        (usage(input_tokens="many", output_tokens=-1), (None, None, None, None)),
        (usage(input_tokens=2**63 - 1, output_tokens=1), (None, 1, None, None)),
        (usage(input_tokens=0, output_tokens=0), (None, None, None, None)),
        (usage(input_tokens=7, output_tokens=0), (7, 0, None, None)),
        (usage(input_tokens=130213, cache_read__input_tokens=128955), (130213, None, 128955, None)),
        (
            usage(input_tokens=10, cache_read_input_tokens=200, cache_creation_input_tokens=30),
            (240, None, 200, 30),
        ),
        (
            langfuse(input=100, input_cache_read=20, output=5, output_reasoning=9),
            (120, 14, 20, None),
        ),
        (langfuse(prompt_tokens=9, prompt_tokens_details={"cached_tokens": 4}), (9, None, 4, None)),
        (
            genkit({"usage": {"inputTokens": 4, "outputTokens": 2, "thoughtsTokens": 5}}),
            (4, 7, None, None),
        ),
        (genkit({"message": {"usage": {"inputTokens": 4}}}), (None, None, None, None)),
        (genkit({"usage": {"inputTokens": 4}}, "flow"), (None, None, None, None)),
    ],
)
def test_tokens(attributes, expected):
    facts = facts_of(attributes)
    assert tuple(facts[name] for name in TOKENS) == expected


def test_a_span_in_no_dialect_still_has_its_label_and_session():
    resource = {"service.name": "api", "tracegrade.label": "canary"}
    facts = facts_of({"session.id": "s", "tracegrade.label": "own"}, resource=resource)
    assert {name: value for name, value in facts.items() if value} == {
        "service": "api",
        "step": "other",
        "step_name": "span",
        "label": "own",
        "resource_label": "canary",
        "session_id": "s",
        "attribute_bytes": 4,
    }


def test_an_evaluator_marks_its_trace_only_as_the_root():
    evaluator = {"openinference.span.kind": "EVALUATOR"}
    assert facts_of(evaluator)["origin"] == "evaluator"
    assert facts_of(evaluator, parent=2)["origin"] is None


def test_the_span_that_stands_for_merged_tools_is_no_tool():
    merged = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "(merged tools)"}
    assert facts_of(merged, scope="gcp.vertex.agent")["step"] == "other"


def test_facts_do_not_depend_on_how_spans_are_batched():
    kinds = [usage(input_tokens=3), langfuse(input=4), {}, genkit({"usage": {"inputTokens": 5}})]
    spans = decode([otlp.request([otlp.span(1, n + 1, "s", kinds[n % 4]) for n in range(12)])])
    pieces = pa.concat_tables(spans.slice(start, 5) for start in (0, 5, 10, 12))
    assert span_facts(pieces).to_pylist() == span_facts(spans).to_pylist()
    assert span_facts(spans)["input_tokens"].to_pylist() == [3, 4, None, 5] * 3
    assert span_facts(spans.slice(0, 0)).schema == SPAN_FACTS
