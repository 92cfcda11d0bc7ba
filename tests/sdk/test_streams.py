import asyncio
import contextvars
import gc
import pickle

import pytest
from opentelemetry import trace

import tracegrade as tg
from tracegrade import snapshots


@tg.flow
def words(text):
    for word in text.split():
        with tg.step("word"):
            yield word
            tg.run("after", int)


@tg.flow
async def async_words(text):
    try:
        for word in text.split():
            await asyncio.sleep(0)
            yield tg.run("word", str, word)
    finally:
        await asyncio.sleep(0)
        tg.run("cleanup", int)


def test_the_reader_and_the_generator_keep_their_own_spans(recorded, caplog):
    with tg.label("canary"):
        stream = words("a b")
    # As a web server does, each chunk is fetched in a context of its own.
    while contextvars.copy_context().run(next, stream, None):
        tg.run("reader", int)
    seen = recorded()
    flow = seen.one("words")
    assert (flow.output, flow.label, flow.warning) == ("ab", "canary", None)
    assert [s.parent for s in seen.named("word")] == [flow.id] * 2
    assert [s.parent for s in seen.named("after")] == [s.id for s in seen.named("word")]
    assert [(s.parent, s.label) for s in seen.named("reader")] == [(None, None)] * 2
    assert not caplog.records


def test_an_async_generator_is_recorded_whole(recorded):
    async def read():
        return [
            (word, trace.get_current_span().is_recording()) async for word in async_words("a b")
        ]

    assert asyncio.run(read()) == [("a", False), ("b", False)]
    flow = recorded().one("async_words")
    assert flow.output == "ab"
    assert {span.parent for span in recorded().spans} == {flow.id, None}


def test_send_throw_and_return_pass_through(recorded):
    @tg.flow
    def echo():
        try:
            yield (yield 1)
        except KeyError:
            yield "caught"
        return {"done": True}

    stream = echo()
    assert [next(stream), stream.send(2), stream.throw(KeyError())] == [1, 2, "caught"]
    with pytest.raises(StopIteration) as end:
        next(stream)
    assert end.value.value == recorded().one("echo").output == {"done": True}


def test_a_returned_generator_that_is_left_early_keeps_its_output(recorded):
    stream = tg.run("letters", lambda: (letter for letter in "abc"))
    next(stream)
    del stream
    assert recorded().one("letters").output == "a"


def test_chunks_are_copied_as_they_pass(recorded):
    def counts():
        state = {"n": 0}
        for state["n"] in range(2):
            yield state

    list(tg.run("counts", counts))
    list(tg.retrieve(lambda query: (text for text in "ab"), "q"))
    counted, retrieved = recorded().spans
    assert counted.output == [{"n": 0}, {"n": 1}]
    assert retrieved.json("gen_ai.retrieval.documents") == [{"content": "a"}, {"content": "b"}]


def test_a_failure_midway_leaves_no_output(recorded):
    with pytest.raises(ZeroDivisionError):
        list(tg.run("divide", lambda: (1 / n for n in (1, 0))))
    span = recorded().one("divide")
    assert "ZeroDivisionError" in span.error and "tracegrade.output" not in span.attributes


def test_an_abandoned_generator_ends_its_span_and_disturbs_no_other(recorded):
    def untraced():
        with tg.step("untraced"):
            yield

    streams = [words("a b c"), untraced(), tg.run("unread", lambda: words("x"))]
    next(streams[0])
    contextvars.copy_context().run(next, streams[1])
    with tg.step("other"):
        streams.clear()
        gc.collect()
        tg.run("child", int)
    flow = recorded().one("words")
    assert (flow.output, flow.error) == ("a", None) and "stopped reading" in flow.warning
    assert recorded().one("untraced").error is recorded().one("unread").error is None
    assert recorded().one("child").parent == recorded().one("other").id


@pytest.mark.parametrize("is_kept", [False, True])
def test_an_abandoned_async_generator_is_closed_once(recorded, caplog, is_kept):
    kept = []

    async def read():
        for _ in range(10):
            stream = async_words("a b c")
            await anext(stream)
            kept.extend([stream] * is_kept)
        del stream
        await asyncio.sleep(0.05)

    asyncio.run(read())
    flows = recorded().named("async_words")
    assert [(flow.output, flow.error) for flow in flows] == [("a", None)] * 10
    assert {span.parent for span in recorded().named("cleanup")} == {flow.id for flow in flows}
    assert not caplog.records


def test_an_endless_stream_is_recorded_only_in_part(recorded, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_ITEMS", 100)
    assert sum(tg.run("many", lambda: (1 for _ in range(1000)))) == 1000
    assert len(recorded().one("many").output) <= 101 and "cut" in recorded().one("many").warning


def test_a_generator_flow_works_as_a_method_and_pickles(recorded):
    class Bot:
        @tg.flow
        def spell(self, word):
            yield from word

    assert list(Bot().spell("hi")) == ["h", "i"]
    assert recorded().one("spell").input == "hi"
    assert pickle.loads(pickle.dumps(words)) is words
