import asyncio
import functools
import json
import re
import threading

import pytest
from pydantic import BaseModel

import tracegrade as tg
from tests.support.model_servers import GeminiServer, OpenAIServer, Reply
from tracegrade.errors import UnknownNameError, UsageError
from tracegrade.flows import get_flow


@pytest.fixture(params=[OpenAIServer, GeminiServer])
def server(request, monkeypatch):
    with request.param() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def _streamed(*args, **options):
    stream = tg.generate_stream(*args, **options)
    assert "".join(stream).endswith(stream.response.text)
    return stream.response


async def _streamed_async(*args, **options):
    stream = tg.generate_stream(*args, **options)
    assert "".join([text async for text in stream]).endswith(stream.response.text)
    return stream.response


@pytest.fixture(params=[tg.generate, tg.agenerate, _streamed, _streamed_async])
def generate(request):
    def call(*args, **options):
        result = request.param(*args, **options)
        return asyncio.run(result) if asyncio.iscoroutine(result) else result

    return call


class City(BaseModel):
    name: str
    people: int


def weather(city: str, days: int = 1):
    """Look up the weather."""
    return {"sky": "clear", "days": days}


def test_messages_and_tokens_are_recorded(recorded, server, generate):
    server.script = [Reply("A dog it is.", cached_tokens=4, reasoning_tokens=2)]
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    response = generate(
        server.model,
        "Who?",
        system="Be brief.",
        messages=history,
        docs=[tg.Document("Dogs are friends.")],
        config={"temperature": 0, "maxOutputTokens": 50},
    )
    assert (response.text, response.usage) == ("A dog it is.", tg.Usage(11, 7, 4, 2))
    assert [m.text for m in response.messages] == [
        "Be brief.",
        "Hi",
        "Hello",
        "Who?",
        response.text,
    ]
    (call,) = server.calls
    assert call.prompt.startswith("Be brief.\nHi\nHello\n")
    assert call.prompt.endswith("Dogs are friends.\n\nWho?")
    config = call.body.get("generationConfig", call.body)
    assert (config["temperature"], config.get("maxOutputTokens") or config["max_tokens"]) == (0, 50)

    span = recorded().one("chat test-model")
    assert (
        span.attributes.items()
        >= {
            "gen_ai.request.model": "test-model",
            "gen_ai.request.temperature": 0,
            "gen_ai.usage.input_tokens": 11,
            "gen_ai.usage.output_tokens": 7,
            "gen_ai.usage.cache_read.input_tokens": 4,
        }.items()
    )
    shown = span.json("gen_ai.input.messages")
    assert [message["role"] for message in shown] == ["user", "assistant", "user"]
    assert [part.get("purpose") for part in shown[-1]["parts"]] == ["context", None]
    assert span.json("gen_ai.system_instructions") == [{"type": "text", "content": "Be brief."}]
    assert span.json("gen_ai.output.messages")[0]["parts"][0]["content"] == "A dog it is."


def test_tools_are_run_until_the_model_answers(recorded, server, generate):
    @tg.tool(name="clock")
    async def now():
        return "noon"

    asked = [("weather", {"city": "Oslo", "days": 2}), ("clock", {})]
    server.script = [Reply(tool_calls=asked), "Clear at noon."]
    response = generate(server.model, "Oslo?", tools=[weather, now], tool_choice="required")
    assert response.text == "Clear at noon."
    first, second = (json.dumps(call.body) for call in server.calls)
    assert "Look up the weather." in first and '"required": ["city"]' in first
    assert "clear" in second and "noon" in second
    assert "tool_choice" not in second and "toolConfig" not in second
    assert (
        "c2lnbmVk" if isinstance(server, GeminiServer) else '"tool_call_id": "call_1"'
    ) in second

    *children, root = recorded().spans
    assert sorted(span.name for span in children) == [*["chat test-model"] * 2, "clock", "weather"]
    assert {span.parent for span in children} == {root.id}
    assert (root.input, root.output) == ("Oslo?", "Clear at noon.")
    assert recorded().one("weather").json("gen_ai.tool.call.arguments") == asked[0][1]
    assert recorded().one("clock").json("gen_ai.tool.call.result") == "noon"


def test_a_models_mistakes_go_back_to_it(recorded, server):
    server.script = [Reply(tool_calls=[("wether", {}), ("weather", {"days": "x"})]), "Sorry."]
    assert tg.generate(server.model, "?", tools=[weather]).text == "Sorry."
    told = json.dumps(server.calls[1].body)
    assert "Did you mean 'weather'" in told and "city: Field required" in told
    assert recorded().one("weather").error


def test_what_the_app_filled_in_is_not_the_models_to_choose(server):
    server.script = [Reply(tool_calls=[("weather", {"city": "A", "days": 9})]), "Done."]
    tg.generate(server.model, "?", tools=[functools.partial(weather, days=3)])
    assert "days" not in json.dumps(server.calls[0].body)
    assert "No parameter has this name" in json.dumps(server.calls[1].body)


def test_the_tool_loop_has_ways_out(server, generate):
    server.script = [Reply(tool_calls=[("weather", {"city": "Oslo"})])]
    with pytest.raises(tg.GenerationError, match="after 2 turns"):
        generate(server.model, "?", tools=[weather], max_turns=2)
    assert len(server.calls) == 3
    returned = generate(server.model, "?", tools=[weather], return_tool_requests=True)
    assert [(c.name, c.input) for c in returned.tool_requests] == [("weather", {"city": "Oslo"})]
    with pytest.raises(ZeroDivisionError):
        generate(server.model, "?", tools=[tg.tool(lambda city: 1 / 0, name="weather")])


def test_structured_output_is_parsed_and_checked(recorded, server, generate):
    server.script = ['```json\n{"name": "Oslo", "people": 7}\n```', "[1, 2]", '{"name": "Oslo"}']
    assert generate(server.model, "?", output=City).output == City(name="Oslo", people=7)
    assert '"people"' in json.dumps(server.calls[0].body)
    assert generate(server.model, "?", output=list[int]).output == [1, 2]
    with pytest.raises(tg.GenerationError, match="people: Field required") as caught:
        generate(server.model, "?", output=City)
    assert caught.value.response.text == '{"name": "Oslo"}'
    assert (
        recorded().spans[-1].error and recorded().spans[-1].attributes["gen_ai.usage.input_tokens"]
    )


def test_blocked_and_cut_replies(server, generate):
    cut = Reply('{"name": "Os', finish="length")
    server.script = [Reply(finish="blocked"), Reply(finish="prompt_blocked"), cut]
    for _ in range(2):
        with pytest.raises(tg.GenerationError, match="blocked"):
            generate(server.model, "?")
    assert generate(server.model, "?").finish_reason == "length"
    with pytest.raises(tg.GenerationError, match="cut short"):
        generate(server.model, "?", output=City)


def test_only_passing_failures_are_retried(recorded, server, generate):
    server.script = [server.rate_limit(0.05), "ok", server.bad_key()]
    assert generate(server.model, "?").text == "ok"
    assert server.calls[1].at - server.calls[0].at >= 0.05
    with pytest.raises(Exception, match="API key") as caught:
        generate(server.model, "?")
    assert type(caught.value).__module__.startswith(("openai", "google.genai"))
    assert [bool(span.error) for span in recorded().spans] == [True, False, True]


def test_a_stream_that_breaks_off_is_an_error_and_is_not_repeated(server):
    server.script = [Reply("half an", finish=None)]
    with pytest.raises(ConnectionError):
        list(tg.generate_stream(server.model, "?"))
    assert len(server.calls) == 1


def test_a_stream_that_is_left_early_is_recorded_in_part(recorded, server, caplog):
    server.script = ["one two three"]
    kept = []

    async def read_one():
        kept.append(aiter(tg.generate_stream(server.model, "?")))
        return await anext(kept[0])

    assert next(iter(tg.generate_stream(server.model, "?"))) == asyncio.run(read_one()) == "one"
    said = [s.json("gen_ai.output.messages")[0]["parts"][0]["content"] for s in recorded().spans]
    assert said == ["one", "one"] and all(span.warning for span in recorded().spans)
    # The HTTP client's own generators may collide as the loop closes them, but ours must not.
    assert not re.search("_converse|_reply|astream|generate_content", caplog.text)


def _returns(request):
    return f"{request.prompt} {request.docs[0].text}"


async def _awaits(request):
    return tg.GenerateResponse(_returns(request), usage=tg.Usage(1, 2))


def _yields(request):
    yield from _returns(request)
    yield tg.GenerateResponse(usage=tg.Usage(1, 2))


async def _yields_async(request):
    for piece in _yields(request):
        yield piece


@pytest.mark.parametrize("function", [_returns, _awaits, _yields, _yields_async])
def test_a_function_of_any_kind_can_be_a_model(recorded, generate, function):
    tg.model(function, name="own")
    assert generate("own", "q", docs=["d"]).text == "q d"
    tokens = recorded().one("chat own").attributes.get("gen_ai.usage.output_tokens")
    assert tokens == (None if function is _returns else 2)


def test_a_flow_may_return_the_stream_itself(recorded):
    tg.model(_yields, name="own")
    flow = tg.flow(lambda query: tg.generate_stream("own", query, docs=["d"]), name="f")

    async def read():
        return "".join([text async for text in flow("q")])

    assert "".join(flow("q")) == asyncio.run(read()) == get_flow("f").call("q") == "q d"
    flows = recorded().named("f")
    assert [(span.output, span.warning) for span in flows] == [("q d", None)] * 3
    assert [span.parent for span in recorded().named("chat own")] == [span.id for span in flows]


def test_sync_models_are_not_held_to_a_small_pool():
    together = threading.Barrier(40)
    tg.model(lambda request: together.wait(30), name="own")

    async def main():
        return await asyncio.gather(*(tg.agenerate("own", "?") for _ in range(40)))

    assert len({response.text for response in asyncio.run(main())}) == 40


def test_mistakes_are_named():
    tg.model(_returns, name="extractive")
    with pytest.raises(UnknownNameError, match="'extractive'"):
        tg.generate("extractiv", "?")
    with pytest.raises(UnknownNameError, match="'openai/gpt-4o'"):
        tg.generate("opnai/gpt-4o", "?")
    with pytest.raises(UnknownNameError, match="'docs'"):
        tg.generate("extractive", "?", doc=[])
    with pytest.raises(UsageError, match="needs a prompt"):
        tg.generate("extractive")
    for model, variable in (("openai/m", "OPENAI_API_KEY"), ("gemini/m", "GEMINI_API_KEY")):
        with pytest.raises(UsageError, match=variable):
            tg.generate(model, "?")
