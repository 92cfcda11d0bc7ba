"""What the libraries also emit, beyond the captures."""

import json

import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from tests.support import otlp
from tests.support.spans_in_memory import only_row
from tests.support.traces import chat, turns

OPENINFERENCE_KIND = "openinference.span.kind"


def event(name, attributes):
    return Span.Event(name=name, attributes=otlp.key_values(attributes))


def run_of(top, *steps, name="qa", scope="app", **more):
    children = [
        otlp.span(1, at + 2, step_name, attributes, parent=1, at_ms=20 * at)
        for at, (step_name, attributes) in enumerate(steps)
    ]
    return only_row([otlp.span(1, 1, name, top, ms=1000, **more), *children], scope)


@pytest.mark.parametrize(
    "events",
    [
        [
            event(
                "gen_ai.client.inference.operation.details",
                {
                    "gen_ai.input.messages": json.loads(turns("user", "7")),
                    "gen_ai.output.messages": turns("assistant", "42"),
                },
            )
        ],
        [
            event("gen_ai.user.message", {"gen_ai.system": "openai", "content": "7"}),
            event("gen_ai.choice", {"index": 0, "message": '{"content": "42"}'}),
        ],
        [
            event("gen_ai.user.message", {"content": '[{"text": "7"}]'}),
            event("gen_ai.choice", {"finish_reason": "end_turn", "message": '[{"text": "42"}]'}),
        ],
        [
            event("gen_ai.user.message", {"content": "7"}),
            event("gen_ai.choice", {"finish_reason": "stop", "message": "42"}),
        ],
        [
            event("gen_ai.user.message", {"gen_ai.event.content": '{"content": "7"}'}),
            event("gen_ai.choice", {"gen_ai.event.content": '{"message": {"content": "42"}}'}),
        ],
        [
            event("gen_ai.content.prompt", {"gen_ai.prompt": '[{"role": "user", "content": "7"}]'}),
            event("gen_ai.content.completion", {"gen_ai.completion": "42"}),
        ],
    ],
)
def test_messages_in_span_events_give_the_same_row_as_attributes(events):
    assert run_of({"gen_ai.operation.name": "chat"}, events=events) == run_of(chat("7", "42"))


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("qa", {"args": [], "kwargs": {"question": "q"}}, "q"),
        ("qa", {"args": [{"history": [], "q": 1}], "kwargs": {}}, {"history": [], "q": 1}),
        ("qa", {"args": [], "kwargs": {"q": 1, "lang": "de"}}, {"q": 1, "lang": "de"}),
        ("qa", {"args": ["q"], "kwargs": {"lang": "de"}}, {"arg0": "q", "lang": "de"}),
        ("qa", {"args": ["q", 3], "kwargs": {}}, ["q", 3]),
        ("qa", {"args": [[{"role": "user", "content": "q"}]], "kwargs": {}}, "q"),
        ("Bot.ask", {"args": ["Bot", "q"], "kwargs": {}}, "q"),
    ],
)
def test_a_decorated_functions_arguments(name, arguments, expected):
    top = {"traceloop.span.kind": "workflow", "traceloop.entity.input": json.dumps(arguments)}
    assert run_of(top, name=name).input == expected


@pytest.mark.parametrize(
    ("recorded", "reply", "parser", "expected"),
    [
        ('{"a": 1}', '{"a": 1}', "StrOutputParser", '{"a": 1}'),
        ('{"a": 1}', '{"a": 1}', "JsonOutputParser", {"a": 1}),
        ('{"a": 1}', "one", "StrOutputParser", {"a": 1}),
    ],
)
def test_an_answer_that_looks_like_json_is_text_unless_parsed(recorded, reply, parser, expected):
    chain = {OPENINFERENCE_KIND: "CHAIN"}
    top = chain | {"output.value": recorded, "output.mime_type": "application/json"}
    assert run_of(top, ("chat", chat(answer=reply)), (parser, chain)).output == expected


def test_a_failed_langchain_stream_has_the_input_of_its_first_step():
    def entity(kind, given, **more):
        recorded = json.dumps({"inputs": given, "tags": [], "kwargs": {}})
        return {"traceloop.span.kind": kind, "traceloop.entity.input": recorded, **more}

    at_end = {"traceloop.entity.output": '{"outputs": 1, "kwargs": {"inputs": "q"}}'}
    steps = ("first", entity("task", {"input": ""}, **at_end)), ("chat", chat("Notes... q", None))
    scope = "opentelemetry.instrumentation.langchain"
    assert run_of(entity("workflow", {"input": ""}), *steps, scope=scope, error="no").input == "q"


@pytest.mark.parametrize(
    ("given", "expected"), [({"question": "q"}, "q"), ({"q": "q", "k": 3}, {"q": "q", "k": 3})]
)
def test_mlflow_inputs_are_by_parameter_also_when_set_by_hand(given, expected):
    top = {"mlflow.spanType": '"CHAIN"', "mlflow.spanInputs": json.dumps(given)}
    assert run_of(top).input == expected


def test_an_mlflow_generator_gives_its_chunks_joined():
    top = {
        "mlflow.spanType": '"UNKNOWN"',
        "mlflow.spanInputs": '{"question": "q"}',
        "mlflow.spanOutputs": '["4", "2"]',
    }
    row = run_of(top, events=[event("mlflow.chunk.item.0", {})])
    assert (row.input, row.output) == ("q", "42")


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([], []),
        ("one text", ["one text"]),
        ({"documents": [["a", "b"]], "ids": [["1", "2"]]}, ["a", "b"]),
        ([[{"page_content": "a"}, 0.9]], ["a"]),
        ([{"node": {"text": "a"}, "score": 1}], ["a"]),
        ([{"content": [{"text": "a"}, {"media": {}}, {"text": "b"}]}, {"content": ""}], ["a", "b"]),
        ([{"sku": 7, "price": 2}], ['{"sku":7,"price":2}']),
        ([{"id": "1", "score": 0.5}], None),
    ],
)
def test_documents_in_the_apps_own_shape(found, expected):
    search = {"mlflow.spanType": '"RETRIEVER"', "mlflow.spanOutputs": json.dumps(found)}
    assert run_of({"mlflow.spanType": '"CHAIN"'}, ("search", search)).context == expected


def test_hidden_content_is_unknown_and_not_a_value():
    hidden = {"input.value": "__REDACTED__", "output.value": "__REDACTED__"}
    search = "search", hidden | {OPENINFERENCE_KIND: "RETRIEVER"}
    row = run_of(hidden | {OPENINFERENCE_KIND: "CHAIN"}, search)
    assert (row.input, row.output, row.context, len(row.warnings)) == (None, None, None, 3)


def test_pydantic_ais_tool_for_a_structured_result_is_no_tool():
    result = {"type": "tool_call", "name": "final_result", "arguments": '{"a":1}'}
    call = chat() | {
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [result]}])
    }
    agent = {"gen_ai.operation.name": "invoke_agent", "final_result": '{"a": 1}'}
    row = run_of(agent, ("chat", call), scope="pydantic-ai")
    assert (row.output, row.tools) == ({"a": 1}, [])


def test_a_reply_in_several_messages_is_one_answer():
    call = chat() | {"gen_ai.output.messages": turns("assistant", "Hel", "lo")}
    assert run_of(call).output == "Hello"


def test_numbered_messages_are_in_order_and_may_have_named_keys_beside_them():
    call = {"llm.request.type": "chat", "gen_ai.prompt.prompt_filter_results": "[]"}
    for number in reversed(range(12)):
        call |= {
            f"gen_ai.prompt.{number}.role": "user",
            f"gen_ai.prompt.{number}.content": f"{number}",
        }
    assert [message["content"] for message in run_of(call).messages] == list(map(str, range(12)))


def test_an_agent_that_was_asked_for_json_gives_an_object():
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.output.type": "json"}
    assert run_of(chat(answer='{"a":1}') | agent).output == {"a": 1}
