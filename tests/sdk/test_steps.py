import asyncio
import functools
import gc
import inspect
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
from opentelemetry import trace

import tracegrade as tg
from tracegrade.errors import UnknownNameError

DOCUMENTS = "gen_ai.retrieval.documents"


def test_a_flow_is_the_parent_of_its_steps(recorded):
    @tg.retriever
    def facts(query):
        return [tg.Document("Dogs bark.", {"page": 1}, id="d", score=0.5), "Cats purr."]

    @tg.flow(name="qaFlow")
    def qa(query):
        kept = tg.run("keep", lambda docs: docs[1:], tg.retrieve(facts, query))
        with tg.step("pick", input=kept) as step:
            step.output = kept[0]
        return step.output

    assert qa("Who?") == "Cats purr."
    retrieval, keep, pick, flow = recorded().spans
    assert [s.attributes["tracegrade.step"] for s in recorded().spans] == [
        "retrieve",
        "run",
        "run",
        "flow",
    ]
    assert {retrieval.parent, keep.parent, pick.parent} == {flow.id}
    assert (flow.name, flow.input, flow.output) == ("qaFlow", "Who?", "Cats purr.")
    assert retrieval.attributes["gen_ai.retrieval.query.text"] == "Who?"
    assert retrieval.json(DOCUMENTS) == [
        {"id": "d", "content": "Dogs bark.", "score": 0.5, "metadata": {"page": 1}},
        {"content": "Cats purr."},
    ]
    assert keep.output == pick.input == ["Cats purr."]


class Bot:
    def answer(self, question):
        pass

    def __call__(self, question):
        pass


@pytest.mark.parametrize(
    ("function", "args", "kwargs", "expected"),
    [
        (lambda: 1, (), {}, "absent"),
        (lambda q: 1, (None,), {}, None),
        (lambda q: 1, (), {"q": {"a": 1}}, {"a": 1}),
        (lambda q, k=3: 1, ("x",), {}, {"q": "x"}),
        (lambda q, k=3: 1, ("x", 4), {}, {"q": "x", "k": 4}),
        (lambda *parts: 1, (1, 2), {}, {"parts": [1, 2]}),
        (lambda q, **more: 1, ("x",), {"k": 1, "apiKey": "s"}, {"q": "x", "k": 1}),
        (lambda q, api_key: 1, ("x", "s"), {}, "x"),
        (lambda password, q, max_tokens: 1, ("s", "x", 5), {}, {"q": "x", "max_tokens": 5}),
        (lambda token: 1, ("s",), {}, "absent"),
        (Bot.answer, (Bot(), "x"), {}, "x"),
        (Bot().answer, ("x",), {}, "x"),
        (Bot(), ("x",), {}, "x"),
        (max, ([1, 2],), {}, [1, 2]),
        (functools.partial(lambda a, b: 1, 1), (2,), {}, 2),
    ],
)
def test_what_is_recorded_of_arguments(recorded, function, args, kwargs, expected):
    tg.flow(function, name="f")(*args, **kwargs)
    tg.run("f", function, *args, **kwargs)
    inputs = [s.input if "tracegrade.input" in s.attributes else "absent" for s in recorded().spans]
    assert inputs == [expected, expected]


def test_the_input_is_recorded_before_the_step_changes_it(recorded):
    tg.run("sort", list.reverse, [2, 1])
    assert (recorded().one("sort").input, recorded().one("sort").output) == ([2, 1], None)


def test_the_input_can_be_named_or_only_recorded(recorded):
    assert tg.run("named", lambda text: text * 2, input="a") == "aa"
    assert tg.run("unused", lambda: 1, "b") == tg.run("unused", lambda: 1, input="b") == 1
    assert [span.input for span in recorded().spans] == ["a", "b", "b"]


def test_an_iterator_is_not_passed_off_as_the_documents(recorded):
    assert list(tg.retrieve(map, str, [1])) == ["1"]
    assert DOCUMENTS not in recorded().one("map").attributes
    assert "iterator" in recorded().one("map").warning


def test_run_follows_async_work_to_its_end(recorded):
    async def double(number=1):
        await asyncio.sleep(0)
        return tg.run("inner", lambda: number * 2)

    async def main():
        return [
            await tg.run("bare", double),
            await tg.run("given", double, 2),
            await tg.run("lambda", lambda: double(3)),
            await tg.run("future", lambda: asyncio.gather(double(4))),
        ]

    assert asyncio.run(main()) == [2, 4, 6, [8]]
    outer = [recorded().one(name) for name in ("bare", "given", "lambda", "future")]
    assert [span.output for span in outer] == [2, 4, 6, [8]]
    assert [span.parent for span in recorded().named("inner")] == [span.id for span in outer]


@dataclass(frozen=True)
class FrozenError(Exception):
    code: int


class UnprintableError(Exception):
    def __str__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "error", [ValueError("half \ud83d"), FrozenError(1), UnprintableError(), KeyboardInterrupt()]
)
def test_an_exception_is_recorded_and_reaches_the_caller_unchanged(recorded, error):
    @tg.flow
    def fails():
        with tg.label("x"), tg.step("block") as step:
            step.output = "never returned"
            raise error

    with pytest.raises(type(error)) as caught:
        fails()
    assert caught.value is error and error.__context__ is None
    assert len(recorded().spans) == 2
    for span in recorded().spans:
        assert span.error.startswith(type(error).__name__)
        assert span.raw.events[0].name == "exception"
        assert "tracegrade.output" not in span.attributes
    assert not trace.get_current_span().get_span_context().is_valid


def test_a_cancelled_task_is_a_failed_flow(recorded):
    @tg.flow
    async def slow():
        await asyncio.sleep(60)

    async def main():
        unstarted = asyncio.create_task(tg.run("unstarted", asyncio.sleep, 60))
        unstarted.cancel()
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(slow(), 0.01)

    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        asyncio.run(main())
        gc.collect()
    assert not [warning for warning in seen if "never awaited" in str(warning.message)]
    assert [(span.name, span.error) for span in recorded().spans] == [("slow", "CancelledError")]


def test_labels_and_parents_follow_tasks(recorded):
    @tg.flow
    async def ask(name):
        await asyncio.sleep(0)
        await asyncio.create_task(tg.run("child", asyncio.sleep, 0, name))

    async def labelled(name):
        with tg.label(name), tg.session(f"s-{name}"):
            await ask(name)

    async def main():
        await asyncio.gather(*map(labelled, "abc"))

    asyncio.run(main())
    flows = {span.id: span for span in recorded().named("ask")}
    assert len(recorded().named("child")) == 3
    for child in recorded().named("child"):
        assert child.output == child.label == flows[child.parent].input
        assert child.attributes["session.id"] == f"s-{child.output}"


def test_carry_takes_the_label_and_parent_into_threads(recorded):
    with tg.label("canary"), tg.step("outer"), ThreadPoolExecutor(4) as pool:
        list(pool.map(tg.carry(lambda n: tg.run("inner", abs, n)), range(8)))
    inner = [(span.parent, span.label) for span in recorded().named("inner")]
    assert inner == [(recorded().one("outer").id, "canary")] * 8


def test_other_libraries_spans_get_the_label_too(recorded):
    tracer = trace.get_tracer("other")
    with tg.label("outer"):
        with tg.label("inner"):
            tracer.start_span("a").end()
        tracer.start_span("b").end()
        tracer.start_span("c", attributes={"tracegrade.label": "own"}).end()
    tracer.start_span("d").end()
    assert [span.label for span in recorded().spans] == ["inner", "outer", "own", None]


def test_the_context_reaches_the_flow_but_its_credentials_not_the_span(recorded):
    given = {"auth": {"uid": "u1"}, "tenant": {"name": "t", "api_key": "s"}}
    assert tg.context() == {}
    with tg.use_context(given):
        assert tg.flow(lambda: tg.context() is given, name="f")()
    assert recorded().one("f").json("tracegrade.context") == {"tenant": {"name": "t"}}


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        ([], []),
        (None, []),
        ("one", [{"content": "one"}]),
        ({"documents": [{"content": [{"text": "a"}]}]}, [{"content": "a"}]),
        ([(SimpleNamespace(page_content="a", metadata={}), 0.5)], [{"content": "a", "score": 0.5}]),
        ({"ids": [["1"]], "documents": [["a"]]}, [{"content": "a"}]),
        ([{"title": "t"}], [{"content": '{"title":"t"}'}]),
    ],
)
def test_any_function_and_any_document_can_be_a_retrieval(recorded, found, expected):
    assert tg.retrieve(lambda query, k: found, "q", k=2) is found
    (span,) = recorded().spans
    assert span.json(DOCUMENTS) == expected
    assert (span.attributes["gen_ai.retrieval.query.text"], span.input["k"]) == ("q", 2)


def test_a_block_can_be_a_retrieval_or_a_tool(recorded):
    with tg.step("search", "q", kind="retrieve") as step:
        step.output = ["a"]
    with tg.step("add", {"a": 1}, kind="tool") as step:
        step.output = 2
    assert recorded().one("search").json(DOCUMENTS) == [{"content": "a"}]
    assert recorded().one("add").json("gen_ai.tool.call.result") == 2
    with pytest.raises(UnknownNameError, match="'retrieve'"):
        tg.step("x", kind="retriever")


def test_an_app_that_seeds_its_random_numbers_keeps_them_and_gets_distinct_ids(recorded):
    drawn = set()
    for _ in range(3):
        random.seed(0)
        drawn.add(tg.run("draw", random.random))
    assert drawn == {random.Random(0).random()}
    assert len({span.trace_id for span in recorded().spans}) == 3


def test_decorated_functions_keep_their_kind_and_signature():
    async def coroutine(a: int, *, b: str = "") -> str:
        """Words."""

    def generator(a: int):
        yield

    async def async_generator(a: int):
        yield

    kinds = (inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    for function in (coroutine, generator, async_generator):
        flow = tg.flow(function)
        assert [is_kind(flow) for is_kind in kinds] == [is_kind(function) for is_kind in kinds]
        assert inspect.signature(flow) == inspect.signature(function)
        assert (flow.__name__, flow.__doc__) == (function.__name__, function.__doc__)


@pytest.mark.parametrize("decorator", [tg.flow, tg.flow("named"), tg.retriever, tg.tool])
def test_static_and_class_methods_stay_what_they_are(recorded, decorator):
    class Bot:
        @decorator
        @staticmethod
        def echo(text):
            return text

        @decorator
        @classmethod
        def own(cls, text):
            return cls, text

    assert (Bot().echo("a"), Bot().own("b")) == ("a", (Bot, "b"))
    assert len(recorded().spans) == 2


def test_one_label_object_serves_requests_that_overlap(recorded):
    canary = tg.label("canary")

    @tg.flow
    async def answer(number):
        with canary, canary:
            await asyncio.sleep(0)
        tg.run("after", lambda n: n, number)

    async def both():
        await asyncio.gather(answer(1), answer(2))

    asyncio.run(both())
    flows = {span.input: span.id for span in recorded().spans if span.name == "answer"}
    after = [span for span in recorded().spans if span.name == "after"]
    assert {span.input: span.parent for span in after} == flows
    assert not any("tracegrade.label" in span.attributes for span in after)


def test_a_proxy_that_cannot_load_its_object_is_still_returned(recorded):
    class Unbound:
        @property
        def __class__(self):
            raise RuntimeError("outside a request")

    proxy = Unbound()
    assert tg.run("user", lambda: proxy) is proxy
    assert recorded().spans[0].output == "<Unbound>"


def test_a_deep_stack_is_recorded_from_where_it_ends(recorded):
    def descend(depth):
        return tg.run("step", descend, depth - 1) if depth else 1 / 0

    with pytest.raises(ZeroDivisionError):
        descend(40)
    stack = str(recorded().spans[-1].raw.events)
    assert "1 / 0" in stack and stack.count("File ") == 64
