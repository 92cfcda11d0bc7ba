"""Which rows a trace gives, however its spans are arranged."""

import json

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from tests.support.otlp import EPOCH_NS, any_value, span, trace_hex
from tests.support.traces import chat, own, retrieval, row_of, rows_of, store_of, turns
from tracegrade import jsontext
from tracegrade.collector import ingest
from tracegrade.extractors import extract_rows, load_trace, planning
from tracegrade.extractors.inspection import tree_lines
from tracegrade.store import connect

CHAIN = {"openinference.span.kind": "CHAIN"}


def flow(number=1, name="qa", given="q", made="a", trace=1, **more):
    return span(trace, number, name, own("flow", given, made), **{"ms": 100, **more})


def test_each_outermost_flow_under_a_request_is_a_row_with_its_own_context_and_tokens():
    first, second = rows_of(
        [
            span(1, 9, "POST /ask", ms=500),
            flow(1, given="one", parent=9, at_ms=1),
            flow(2, "inner", parent=1, at_ms=2),
            span(1, 3, "search", retrieval("d1"), parent=2, at_ms=3),
            span(1, 4, "chat", chat(tokens=5), parent=1, at_ms=4),
            flow(5, given="two", parent=9, at_ms=200),
            span(1, 6, "chat", chat(tokens=7), parent=5, at_ms=201),
        ]
    )
    assert (first.input, first.context, first.usage["inputTokens"]) == ("one", ["d1"], 5)
    assert (second.input, second.context, second.usage["inputTokens"]) == ("two", None, 7)
    assert first.test_case_id != second.test_case_id


def test_a_flows_id_does_not_change_when_a_second_flow_arrives():
    store = store_of([flow(1, parent=9)])
    before = row_of(store).test_case_id
    store_of([flow(2, parent=9, at_ms=200), span(1, 9, "POST", ms=400)], store=store)
    assert rows_of(store)[0].test_case_id == before


def test_a_given_id_and_reference_come_back_from_the_flow_or_from_its_caller():
    given = {"tracegrade.test_case_id": "case", "tracegrade.reference": "0"}
    rows = rows_of(
        [
            span(1, 1, "qa", own("flow", "q") | given),
            span(2, 1, "POST", given),
            flow(2, trace=2, parent=1),
        ]
    )
    assert [(row.test_case_id, row.reference) for row in rows] == [("case", 0)] * 2


def test_a_health_check_gives_no_row_and_is_accounted_for():
    extraction = extract_rows(store_of([span(1, 1, "GET /healthz")]))
    assert list(extraction.rows()) == []
    assert "'GET /healthz'" in extraction.tally.notes()[0]


def test_two_chains_are_no_flow_so_the_last_call_speaks():
    row = row_of(
        [
            span(1, 1, "request", ms=100),
            span(1, 2, "rewrite", CHAIN | {"input.value": "x"}, parent=1),
            span(1, 3, "chat", chat("rewrite this", "query"), parent=2, at_ms=1),
            span(1, 4, "answer", CHAIN | {"input.value": "y"}, parent=1, at_ms=20),
            span(1, 5, "chat", chat("question", "answer"), parent=4, at_ms=21),
        ],
        flow="request",
    )
    assert (row.input, row.output) == ("question", "answer")


@pytest.mark.parametrize(
    ("top", "errors", "expected"),
    [
        (own("flow", "q", "fallback"), (None, None, "overloaded"), None),
        (own("flow", "q"), ("boom", None, None), "boom"),
        ({}, (None, "overloaded", None), None),
        ({}, (None, None, "overloaded"), "overloaded"),
        ({}, ("500", None, None), "500"),
        (CHAIN | {"output.value": "fallback"}, (None, None, "overloaded"), None),
    ],
)
def test_only_an_error_that_the_app_did_not_recover_from_fails_the_run(top, errors, expected):
    row = row_of(
        [
            span(1, 1, "top", top, ms=100, error=errors[0]),
            span(1, 2, "chat", chat(), parent=1, at_ms=1, error=errors[1]),
            span(1, 3, "chat", chat(), parent=1, at_ms=20, error=errors[2]),
        ]
    )
    assert row.error == expected
    assert (row.output is None) == bool(expected)


def test_a_flow_that_returns_nothing_does_not_borrow_the_models_answer():
    assert row_of([flow(made=None), span(1, 2, "chat", chat(), parent=1)]).output is None


def test_nothing_found_is_empty_context_and_no_retriever_is_unknown():
    empty, unknown, bare = rows_of(
        [
            flow(),
            span(1, 2, "search", retrieval(), parent=1),
            flow(trace=2, at_ms=1),
            flow(trace=3, at_ms=2),
            span(
                3,
                2,
                "search",
                retrieval() | {"gen_ai.retrieval.documents": '[{"id":"1"}]'},
                parent=1,
                at_ms=3,
            ),
        ]
    )
    assert (empty.context, unknown.context, bare.context) == ([], None, None)
    assert "recorded no document text" in bare.warnings[0]


def test_a_retriever_around_others_gives_what_the_app_got():
    row = row_of(
        [
            flow(),
            span(1, 2, "ensemble", retrieval("b"), parent=1, at_ms=1),
            span(1, 3, "dense", retrieval("a", "b"), parent=2, at_ms=2),
            span(1, 4, "later", retrieval("b", "c"), parent=1, at_ms=20),
        ]
    )
    assert row.context == ["b", "b", "c"]


def test_spans_below_a_missing_one_belong_to_the_only_flow():
    row = row_of(
        [
            flow(),
            span(1, 3, "search", retrieval("d"), parent=2, at_ms=1),
            flow(4, "inner", given="inner", parent=2, at_ms=2, ms=5),
        ]
    )
    assert (row.input, row.context) == ("q", ["d"])
    assert "never arrived" in row.warnings[0]


@pytest.mark.parametrize("flows_parent", [1, 3])
def test_a_loop_of_parents_gives_a_row_and_a_tree(flows_parent):
    store = store_of(
        [
            flow(1, parent=flows_parent),
            span(1, 2, "step", parent=1, at_ms=1),
            span(1, 3, "search", retrieval("d"), parent=2, at_ms=2),
        ]
    )
    assert row_of(store).context == ["d"]
    assert [depth for depth, _ in load_trace(store, trace_hex(1)).walk()] == [0, 1, 2]


@pytest.mark.parametrize("clock", [1, 0, -1])
def test_five_thousand_nested_spans(clock):
    nested = [span(1, n, "step", own("run"), parent=n - 1, at_ms=n * clock) for n in range(2, 5000)]
    deepest = span(1, 5000, "search", retrieval("d"), parent=4999)
    store = store_of([deepest, *reversed(nested), flow()])
    assert row_of(store).context == ["d"]
    lines = list(tree_lines(load_trace(store, trace_hex(1))))
    assert len(lines) > 5000 and max(map(len, lines)) < 200


def test_a_root_that_arrives_long_after_its_children_gives_one_whole_row():
    store = store_of([span(1, 2, "search", retrieval("d"), parent=1)], imported=False)
    extraction = extract_rows(store)
    assert list(extraction.rows()) == [] and extraction.tally.waiting == [trace_hex(1)]
    store_of([flow(ms=3_600_000)], store=store, imported=False)
    row = row_of(store)
    assert (row.output, row.context, row.warnings) == ("a", ["d"], [])


def test_a_span_sent_unfinished_counts_once_it_has_finished():
    store = store_of([flow(made=None, ms=None)])
    assert rows_of(store) == []
    assert "unfinished" in list(tree_lines(load_trace(store, trace_hex(1))))[1]
    store_of([flow()], store=store)
    assert row_of(store).output == "a"
    assert len(load_trace(store, trace_hex(1)).spans) == 1


def test_dropped_attributes_warn_only_on_a_span_that_the_row_reads():
    unread = span(1, 2, "db", parent=1, dropped_attributes_count=3)
    read = span(1, 3, "search", retrieval("d"), parent=1, dropped_attributes_count=5)
    (warning,) = row_of([flow(), unread, read]).warnings
    assert "5 attributes of 'search'" in warning


def test_json_cut_by_a_length_limit_gives_what_is_left_and_a_warning():
    cut = chat() | {"gen_ai.input.messages": turns("user", "a long question")[:-13]}
    row = row_of([span(1, 1, "chat", cut)])
    assert row.input == "a long "
    assert "cut short" in row.warnings[0]


def test_a_parent_that_repeats_its_childrens_tokens_adds_none():
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.usage.input_tokens": 113}
    calls = [span(1, n, "chat", chat(tokens=n), parent=1, at_ms=n) for n in (56, 57)]
    assert row_of([span(1, 1, "agent", agent, ms=100), *calls]).usage["inputTokens"] == 113


def test_a_total_says_when_a_call_is_missing_from_it():
    calls = [span(1, 2, "chat", chat(tokens=9), parent=1), span(1, 3, "chat", chat(), parent=1)]
    assert row_of([flow(), *calls]).usage["partial"] is True


def test_escapes_large_integers_and_nan_survive():
    values = {
        "tracegrade.input": '"\\u51ac \\ud83d"',
        "tracegrade.output": "[NaN, 9007199254740993]",
    }
    row = row_of([span(1, 1, "qa", own("flow") | values)])
    written = json.loads(jsontext.dumps(row.to_dict()))
    assert (written["input"], written["output"]) == ("冬 \ufffd", ["NaN", 9007199254740993])


def test_a_call_without_content_says_what_is_missing():
    row = row_of([span(1, 1, "chat", {"gen_ai.operation.name": "chat"})])
    assert (row.input, row.output, row.tools) == (None, None, None)
    assert [warning.split(" in ")[0] for warning in row.warnings] == [
        "Found no input",
        "Found no output",
    ]


@pytest.mark.parametrize("start", [0, 2**64 - 1])
def test_a_span_with_a_senseless_start_is_not_lost(start):
    search = span(1, 2, "search", retrieval("d"), parent=1)
    search.start_time_unix_nano = start
    store = store_of([flow(), search])
    assert row_of(store).context == ["d"]
    assert "search" in "".join(tree_lines(load_trace(store, trace_hex(1))))


def test_a_value_larger_than_a_chunk_comes_whole_and_prints_short(monkeypatch):
    monkeypatch.setattr(planning, "CHUNK_BYTES", 100_000)
    image = "data:image/png;base64," + "A" * 1_000_000
    store = store_of([flow(made=image), flow(trace=2, at_ms=1)])
    assert [row.output for row in rows_of(store)] == [image, "a"]
    assert max(map(len, tree_lines(load_trace(store, trace_hex(1))))) < 200


@pytest.mark.parametrize("answered_at", [0, EPOCH_NS])
def test_log_records_with_no_time_still_give_their_messages(answered_at):
    logs = ExportLogsServiceRequest()
    records = logs.resource_logs.add().scope_logs.add().log_records
    ids = {"trace_id": (1).to_bytes(16), "span_id": (1).to_bytes(8)}
    records.add(**ids, event_name="gen_ai.user.message", body=any_value({"content": "q"}))
    answer = any_value({"message": {"content": "a"}})
    records.add(**ids, event_name="gen_ai.choice", body=answer, time_unix_nano=answered_at)
    store = store_of([span(1, 1, "chat", {"gen_ai.usage.prompt_tokens": 5})])
    ingest(store, [logs.SerializeToString()], signal="logs")
    row = row_of(store)
    assert (row.input, row.output, row.usage["inputTokens"]) == ("q", "a", 5)


def test_a_span_that_ends_before_it_starts_has_no_duration():
    store = store_of([flow(ms=-5)])
    assert row_of(store).usage["durationMs"] is None
    assert connect(store).sql("SELECT duration_ms FROM traces").fetchall() == [(None,)]
