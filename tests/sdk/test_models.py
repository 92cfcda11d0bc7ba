import asyncio
import json

import pytest
from pydantic import BaseModel, ValidationError

from tests.support.model_servers import GeminiServer, OpenAIServer, Refusal, Reply
from tracegrade.errors import UnknownNameError
from tracegrade.models import (
    FailureKind,
    GenerateRequest,
    Usage,
    build_request,
    classify_failure,
    get_model,
    parse_json_reply,
)
from tracegrade.models.openai_format import request_body

HELLO = GenerateRequest.of("Hello")
GENKIT_REQUEST = {
    "messages": [
        {
            "role": "user",
            "content": [{"text": "See"}, {"media": {"url": "data:image/png;base64,aGk="}}],
        },
        {
            "role": "model",
            "content": [{"toolRequest": {"name": "f", "ref": "1", "input": {"a": 1}}}],
        },
        {"role": "tool", "content": [{"toolResponse": {"name": "f", "ref": "1", "output": 42}}]},
    ],
    "config": {"topP": 0.5, "stopSequences": ["END"]},
    "tools": [{"name": "f", "description": "d", "inputSchema": {"type": "object"}}],
    "toolChoice": "none",
    "docs": [{"content": [{"text": "A fact."}], "metadata": {"page": 1}}],
}


@pytest.fixture(params=[OpenAIServer, GeminiServer])
def server(request, monkeypatch):
    with request.param() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


def failure_of(server, reply, **options):
    server.script = [reply]
    with pytest.raises(Exception) as caught:
        get_model(server.model).generate(HELLO, **options)
    return classify_failure(caught.value)


def test_genkits_request_is_read_written_and_sent(server):
    request = GenerateRequest.of(GENKIT_REQUEST)
    assert request.to_dict() == GENKIT_REQUEST
    get_model(server.model).generate(request)
    sent = json.dumps(server.calls[0].body)
    assert all(piece in sent for piece in ("aGk=", "image/png", "42", "END", "0.5", "A fact."))
    with pytest.raises(ValidationError, match="mesages"):
        GenerateRequest.of({"mesages": []})


def test_a_model_is_untraced_and_works_in_one_loop_after_another(recorded, server):
    server.script = [Reply("Hi", input_tokens=None)]
    for _ in range(3):
        response = asyncio.run(get_model(server.model).agenerate(HELLO))
        assert (response.text, response.usage) == ("Hi", Usage())
    assert not recorded().spans
    assert server.url in get_model(server.model).fingerprint


def test_each_refusal_is_told_apart_and_not_retried(server):
    refusals = {
        FailureKind.RATE_LIMIT: server.rate_limit(36),
        FailureKind.QUOTA_SPENT: server.quota_spent(),
        FailureKind.BAD_KEY: server.bad_key(),
        FailureKind.UNKNOWN_MODEL: server.unknown_model(),
        FailureKind.CONTEXT_TOO_LONG: server.context_too_long(),
        FailureKind.UNSUPPORTED_PARAMETER: server.unsupported("temperature"),
        FailureKind.TRANSIENT: server.overloaded(),
        FailureKind.OTHER: Refusal(400, "Bad."),
    }
    failures = {kind: failure_of(server, refusal) for kind, refusal in refusals.items()}
    assert [failure.kind for failure in failures.values()] == list(refusals)
    assert failures[FailureKind.RATE_LIMIT].retry_after == 36
    assert failures[FailureKind.UNSUPPORTED_PARAMETER].parameter == "temperature"
    assert len(server.calls) == len(refusals)
    assert failure_of(server, server.rate_limit()).retry_after is None
    assert failure_of(server, server.unsupported("response_format")).parameter == "output"
    assert failure_of(server, Reply(delay=5), timeout=0.05).kind is FailureKind.TRANSIENT


@pytest.mark.parametrize(
    ("headers", "message", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "1"}, "", 0.25),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, "", 0),
        ({"retry-after": "soon"}, "Please try again in 120ms.", 0.12),
    ],
)
def test_every_spelling_of_a_delay(server, headers, message, seconds):
    refusal = Refusal(429, {"error": {"code": 429, "message": message}}, headers)
    assert failure_of(server, refusal).retry_after == seconds


@pytest.mark.parametrize("name", ["gemini/m", "vertexai/m"])
def test_gemini_on_vertex(monkeypatch, name):
    with GeminiServer(["Hi"]) as server:
        for variable, value in server.vertex_env.items():
            monkeypatch.setenv(variable, value)
        # Only a client that is told of Vertex outright uses the Vertex address.
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"{server.url}/wrong")
        model = get_model(name)
        assert (model.generate(HELLO).text, model.provider) == ("Hi", "gcp.vertex_ai")
        assert server.calls[0].path.endswith("publishers/google/models/m:generateContent")
        assert "wrong" not in server.calls[0].path
        with pytest.raises(UnknownNameError, match="'temperature'"):
            model.generate(build_request(prompt="?", config={"temprature": 0}))


def test_a_gemini_alias_uses_the_api_that_has_it(monkeypatch):
    with GeminiServer() as server:
        for variable, value in server.env.items():
            monkeypatch.setenv(variable, value)
        get_model("gemini/gemini-flash-latest").generate(HELLO)
        assert server.calls[0].path.startswith("/v1beta/")


def test_openai_gets_a_strict_schema_only_where_it_would_accept_one():
    class Claim(BaseModel):
        text: str | None

    class Closed(BaseModel):
        claims: list[Claim]

    class Open(BaseModel):
        counts: dict[str, int]

    def sent(output):
        request = build_request(prompt="?", output=output, config={"max_tokens": 5})
        body = request_body("m", request, is_openai=True)
        assert body["max_completion_tokens"] == 5
        return body["response_format"]["json_schema"]

    assert sent(Closed)["strict"] and not sent(Open)["strict"]
    assert sent(Closed)["schema"]["$defs"]["Claim"]["additionalProperties"] is False


@pytest.mark.parametrize(
    "template",
    ["%s", "```json\n%s\n```", "Here:\n```\n%s```\nDone.", "<think>```{}```</think>\n%s"],
)
def test_json_is_found_in_a_reply(template):
    value = {"quote": "```a``` </think>"} if template == "%s" else {"quote": "```a```"}
    assert parse_json_reply(template % json.dumps(value)) == value


@pytest.mark.parametrize("reply", ["", "Yes.", '{"a": 1', "<think>A draft: ```{}```"])
def test_a_reply_without_json_is_refused(reply):
    with pytest.raises(ValueError):
        parse_json_reply(reply)
