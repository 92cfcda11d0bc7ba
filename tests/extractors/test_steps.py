"""Extractors that the user names."""

import json
from pathlib import Path

import pytest

from tests.support.otlp import span
from tests.support.traces import chat, own, retrieval, row_of, rows_of, store_of, turns
from tracegrade import Document
from tracegrade.errors import UsageError
from tracegrade.extractors import Selection, extract_rows
from tracegrade.store import Store


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    asked = chat("Notes: bees fly.\nQuestion: why?")
    asked["gen_ai.system_instructions"] = '[{"type": "text", "content": "Be brief."}]'
    spans = [
        span(1, 1, "qa", own("flow", "why?", "a"), ms=100),
        span(1, 2, "once", own("run", 0, ["only"]), parent=1, at_ms=1),
        span(1, 4, "twice", own("run", "y", "c"), parent=1, at_ms=3),
        span(1, 3, "twice", own("run", "x", ["a", "b"]), parent=1, at_ms=2),
        span(1, 5, "retried", own("run"), parent=1, at_ms=4, error="timeout"),
        span(1, 6, "retried", own("run", None, False), parent=1, at_ms=5),
        span(1, 7, "empty", own("run", None, []), parent=1, at_ms=6),
        span(1, 8, "chat", asked, parent=1, at_ms=7),
        span(2, 1, "qa", own("flow", "q", "a"), at_ms=200),
        span(2, 2, "search", retrieval("d"), parent=1, at_ms=201),
        span(3, 1, "other", own("flow", "q", "a"), at_ms=300),
        span(3, 2, "elsewhere", own("run"), parent=1, at_ms=301),
    ]
    return store_of(spans, store=Store.open(tmp_path_factory.mktemp("steps"), create=True))


@pytest.mark.parametrize(
    ("field", "source", "expected"),
    [
        ("output", "once", ["only"]),
        ("input", {"inputOf": "once"}, 0),
        ("input", {"inputOf": "twice"}, ["x", "y"]),
        ("output", {"outputOf": "twice"}, [["a", "b"], "c"]),
        ("output", "retried", False),
        ("context", "twice", ["a", "b", "c"]),
        ("context", "empty", []),
        ("context", {"promptOf": "model"}, ["Be brief.", "Notes: bees fly.\nQuestion:"]),
        ("context", lambda trace: trace.name, ["qa"]),
        ("output", lambda trace: trace.children(trace.root)[0].name, "once"),
    ],
)
def test_sources(store, field, source, expected):
    row = rows_of(store, {field: source}, flow="qa")[0]
    assert (getattr(row, field), row.warnings, row.error) == (expected, [], None)


def test_a_step_missing_from_one_trace_spoils_only_that_row(store):
    _, lacking = rows_of(store, {"context": "once"}, flow="qa")
    assert (lacking.context, lacking.error) == ([], None)
    assert "no step 'once'" in lacking.warnings[0]
    whole, lacking = rows_of(store, {"output": "once"}, flow="qa")
    assert whole.error is None and "no step 'once'" in lacking.error


@pytest.mark.parametrize(
    ("step", "hint"), [("twise", "Did you mean 'twice'"), ("elsewhere", "Known")]
)
def test_a_step_that_the_flow_never_takes_fails_before_any_row(store, step, hint):
    entry = {"actionRef": "/flow/qa", "extractors": {"context": step}}
    with pytest.raises(UsageError, match=f"Unknown step '{step}' in the flow 'qa'. {hint}"):
        extract_rows(store, Selection("qa"), [entry])
    assert len(list(extract_rows(store, Selection("other"), [entry]).rows())) == 1


def test_later_entries_win_field_by_field_and_unused_ones_are_noted(store):
    entries = [
        {"actionRef": "/flow/qa", "extractors": {"context": "once", "output": "once"}},
        {"actionRef": "qa", "extractors": {"context": "empty"}},
        {"actionRef": "/flow/qq", "extractors": {"context": "once"}},
    ]
    extraction = extract_rows(store, None, entries)
    first, _, other = extraction.rows()
    assert (first.context, first.output, other.output) == ([], ["only"], "a")
    assert "'qq'" in extraction.tally.notes()[0]


def test_a_function_is_loaded_by_name_and_may_fail_on_one_trace(store):
    Path("found_by_name.py").write_text("def pick(trace): return trace.find('once')[0].output")
    found, failed = rows_of(store, {"context": {"python": "found_by_name.py:pick"}}, flow="qa")
    assert found.context == ["only"]
    assert "pick raised IndexError" in failed.error


def test_a_function_may_return_documents(store):
    row = row_of(store, {"context": lambda trace: [Document("d")]}, flow="other")
    assert row.context[0]["text"] == "d"


@pytest.mark.parametrize(
    ("extractors", "message"),
    [
        ({"contxt": "a"}, "Did you mean 'context'"),
        ({"context": {"outputof": "a"}}, "Did you mean 'outputOf'"),
        ({"context": {"inputOf": "a", "outputOf": "b"}}, "exactly one"),
        ({"context": ["a"]}, "a step's name"),
    ],
)
def test_a_malformed_extractor_is_named(store, extractors, message):
    with pytest.raises(UsageError, match=message):
        rows_of(store, extractors)


def test_a_named_step_makes_a_row_of_spans_in_no_dialect():
    spans = [span(1, 1, "job", ms=50), span(1, 2, "ask", {"input": "q", "output": "a"}, parent=1)]
    row = row_of(spans, {"input": {"inputOf": "ask"}, "output": "ask"})
    assert (row.input, row.output) == ("q", "a")


def test_the_prompt_gives_tool_results_and_loses_the_question_of_an_object():
    result = {"role": "tool", "parts": [{"type": "tool_call_response", "response": {"t": 19}}]}
    sent = json.dumps([*json.loads(turns("user", "why?")), result])
    spans = [
        span(1, 1, "qa", own("flow", {"user": "ann", "question": "why?"}), ms=50),
        span(1, 2, "chat", chat() | {"gen_ai.input.messages": sent}, parent=1),
    ]
    assert row_of(spans, {"context": {"promptOf": "model"}}).context == ['{"t":19}']
