import asyncio
import datetime
import pickle
import threading
from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING, Annotated, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, Field

import tracegrade as tg
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.flows import get_flow
from tracegrade.schemas import InvalidInputError
from tracegrade.scopes import case_scope

if TYPE_CHECKING:
    from decimal import Decimal


class Item(BaseModel):
    price: float
    due: datetime.date


class Order(BaseModel):
    customer: str
    items: list[Item]


class Question(TypedDict):
    text: str
    limit: NotRequired[int]


class Database:
    pass


def registered(function):
    tg.flow(function, name="f")
    return get_flow("f")


def paths(problems):
    return [problem.path for problem in problems]


def test_type_hints_are_the_schemas():
    def total(order: "Order") -> Item:
        return order.items[0]

    flow = registered(total)
    assert flow.input_schema["required"] == ["customer", "items"]
    assert flow.output_schema["title"] == "Item"
    item = {"price": 2.5, "due": "2027-01-02"}
    assert flow.call({"customer": "c", "items": [item]}) == item
    wrong = {"items": [item, {"price": "dear"}]}
    assert paths(flow.validate_input(wrong)) == ["customer", "items.1.price", "items.1.due"]
    assert paths(flow.validate_output("text")) == ["(root)"]


def test_several_parameters_take_an_object():
    def ask(query: str, /, schema: Annotated[int, Field(gt=0)] = 3, db: Database | None = None):
        return [query, schema]

    flow = registered(ask)
    assert flow.input_schema["required"] == ["query"] and flow.output_schema is None
    assert flow.call({"query": "q", "schema": 1}) == ["q", 1]
    assert flow.call("q") == ["q", 3]
    assert paths(flow.validate_input({"schema": 0, "shema": 1})) == ["query", "schema", "shema"]


def test_typed_dicts_of_the_standard_library_work():
    def ask(questions: list[Question] | None) -> Question:
        return questions[0]

    flow = registered(ask)
    assert flow.call([{"text": "q"}]) == {"text": "q"}
    assert paths(flow.validate_input([{"limit": "x"}])) == ["0.text", "0.limit"]


def test_without_a_usable_hint_anything_goes():
    def echo(value: "Decimal"):
        return value

    for flow in (registered(echo), registered(lambda value: value)):
        assert flow.input_schema is None
        assert [flow.call(value) for value in (0, None, {"a": 2**70})] == [0, None, {"a": 2**70}]


def test_a_flow_without_parameters_takes_no_input():
    flow = registered(lambda: 1)
    assert flow.call() == flow.call({}) == 1
    assert "takes none" in flow.validate_input("x")[0].message


def plain(text: str) -> str:
    return text


async def awaited(text: str) -> str:
    return text


def streamed(text: str) -> Iterator[str]:
    yield from text


async def streamed_async(text: str) -> AsyncIterator[str]:
    for letter in text:
        yield letter


async def hands_back_a_stream(text: str) -> AsyncIterator[str]:
    return streamed_async(text)


@pytest.mark.parametrize(
    "function", [plain, awaited, streamed, streamed_async, hands_back_a_stream]
)
def test_every_kind_of_flow_is_called_the_same_way(recorded, function):
    flow, chunks = registered(function), []
    assert flow.call("ab", chunks.append) == asyncio.run(flow.acall("ab", chunks.append)) == "ab"
    assert chunks == (list("abab") if "stream" in function.__name__ else [])
    assert flow.output_schema == {"type": "string"}
    assert [(span.input, span.output) for span in recorded().spans] == [("ab", "ab")] * 2


def test_bad_input_is_a_failed_flow_but_the_apps_own_calls_are_not_checked(recorded):
    flow = registered(plain)
    with pytest.raises(InvalidInputError, match=r"flow f: \(root\): .* valid string") as caught:
        flow.call(7)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert flow.function(7) == 7
    assert [(span.input, bool(span.error)) for span in recorded().spans] == [(7, True), (7, False)]


def test_flows_that_cannot_be_found_or_called():
    class Bot:
        @tg.flow("qaFlow")
        def answer(self, question):
            pass

    with pytest.raises(UnknownNameError, match="Did you mean 'qaFlow'"):
        get_flow("qaflow")
    with pytest.raises(UsageError, match="is a method"):
        get_flow("/flow/qaFlow")


def test_a_case_marks_only_its_outermost_flow_in_a_trace_of_its_own(recorded):
    inner = tg.flow(lambda: tg.context()["auth"] == "s", name="inner")
    marks = {"test_case_id": "c1", "reference": False, "origin": "eval_flow", "label": "l"}
    with tg.step("around"), case_scope(**marks, context={"auth": "s"}) as case:
        assert registered(lambda: inner()).call() is True
    outer, nested = recorded().one("f"), recorded().one("inner")
    assert (outer.trace_id, outer.parent, outer.label) == (case.trace_id, None, "l")
    assert outer.attributes["tracegrade.test_case_id"] == "c1"
    assert outer.attributes["tracegrade.origin"] == "eval_flow"
    assert (outer.json("tracegrade.reference"), outer.json("tracegrade.context")) == (False, {})
    assert "tracegrade.test_case_id" not in nested.attributes


def test_a_stuck_case_can_be_ended_from_another_thread(recorded, caplog):
    def stuck():
        aborter = threading.Thread(target=case.abort, args=(TimeoutError("too slow"),))
        aborter.start()
        aborter.join()

    with case_scope() as case:
        registered(stuck).call()
    assert recorded().one("f").error == "TimeoutError: too slow" and not caplog.records
