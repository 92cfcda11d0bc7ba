"""Seeded properties of extraction, on spans that never touch a disk."""

import json

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import dialect_loads, load
from tests.support import otlp
from tests.support.collector import CAPTURES, capture_files
from tests.support.spans_in_memory import only_row, rows_of, traces_of
from tests.support.traces import own, retrieval
from tracegrade import jsontext
from tracegrade.collector import decode
from tracegrade.extractors.inspection import span_records, tree_lines
from tracegrade.store.spec import with_columns

WORDS = [
    *("role", "content", "parts", "type", "text", "messages", "message", "tool_calls", "name"),
    *("user", "assistant", "tool", "tool_call", "tool_result", "function", "args", "kwargs", "id"),
    *("lc", "data", "choices", "generations", "documents", "inputs", "tags", "output", "response"),
]
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(WORDS) | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=4)
    ),
    max_leaves=12,
)
TEXTS = st.text(min_size=1) | st.sampled_from(["42", "true", '"quoted"', '{"a": 1}', "[1]", "{"])


@given(JSON_VALUES, JSON_VALUES)
def test_our_own_values_come_back_unchanged(given_value, made):
    row = only_row([otlp.span(1, 1, "qa", own("flow", given_value, made))])
    assert (row.input, row.output) == (given_value, made)


@given(
    st.sampled_from([load.in_our_dialect, *dialect_loads.DIALECTS.values()]),
    TEXTS,
    st.lists(TEXTS, max_size=12),
    TEXTS,
)
def test_every_dialect_gives_back_any_text(dialect, question, documents, answer):
    exchange = load.Exchange(question, documents, answer, "model", 5, 2, 10, "label", "session")
    *children, (name, _, _, root) = dialect(exchange)
    spans = [otlp.span(1, 1, name, root, ms=100)] + [
        otlp.span(1, number, child, attributes, parent=1, at_ms=at_ms)
        for number, (child, at_ms, _, attributes) in enumerate(children, 2)
    ]
    row = only_row(spans)
    assert (row.input, row.output, row.context) == (question, answer, documents)
    assert [message["content"] for message in row.messages] == [exchange.prompt, answer]


@given(
    st.lists(
        st.tuples(st.integers(0, 14), st.integers(0, 3), st.booleans()), min_size=1, max_size=12
    )
)
def test_any_parents_give_a_whole_tree_and_no_span_is_in_two_rows(sketches):
    spans = [
        otlp.span(
            1,
            n,
            f"s{n}",
            own("flow", n) if is_flow else retrieval(f"d{n}"),
            parent=parent,
            at_ms=at,
        )
        for n, (parent, at, is_flow) in enumerate(sketches, 1)
    ]
    (trace,) = traces_of(decode([otlp.request(spans)]))
    assert sorted(span.name for _, span in trace.walk()) == sorted(span.name for span in spans)
    used = [span.name for run in trace.runs() for span in run.spans]
    assert used and len(used) == len(set(used))
    assert len(rows_of(trace)) <= max(1, sum(is_flow for _, _, is_flow in sketches))


def captured_spans():
    files = [path for name in CAPTURES for path in capture_files(name) if "logs" not in path.name]
    tables = [
        decode([path.read_bytes()], encoding="json" if path.suffix == ".json" else "protobuf")
        for path in files
    ]
    spans = pa.concat_tables(tables)
    return spans.filter(spans["end_time"].is_valid()).combine_chunks()


CAPTURED = captured_spans()


@given(st.lists(JSON_VALUES, min_size=1, max_size=8), st.randoms(use_true_random=False))
def test_any_json_in_place_of_a_librarys_own_still_gives_rows(replacements, chance):
    """What apps pass to these libraries ends up in the same attributes as their messages."""
    start = chance.randrange(len(CAPTURED) - 150)
    spans = CAPTURED.slice(start, 150)
    maps = [
        [
            (
                key,
                json.dumps(replacements[(start + at) % len(replacements)])
                if text[:1] in "[{"
                else text,
            )
            for at, (key, text) in enumerate(pairs)
        ]
        for pairs in spans["attributes"].to_pylist()
    ]
    changed = pa.table({"attributes": pa.array(maps, spans["attributes"].type)})
    for trace in traces_of(with_columns(spans, changed)):
        for row in rows_of(trace):
            assert json.loads(jsontext.dumps(row.to_dict()))["traceIds"] == [trace.trace_id]
            assert all(isinstance(text, str) and text for text in row.context or ())
        assert len(list(tree_lines(trace))) > len(span_records(trace))
