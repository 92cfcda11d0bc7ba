import pytest

from tests.support.model_servers import GeminiServer, OpenAIServer
from tracegrade.metrics import available_metrics, registry
from tracegrade.metrics.judging import retrying


@pytest.fixture(autouse=True)
def _only_built_in_metrics(monkeypatch):
    """Metrics that one test defines must not become another's defaults."""
    built_in = {key: m for key, m in available_metrics().items() if m.origin == "built-in"}
    monkeypatch.setattr(registry, "_registered", built_in)


@pytest.fixture(autouse=True)
def _short_back_off(monkeypatch):
    monkeypatch.setattr(retrying, "FIRST_DELAY", 0.001)
    monkeypatch.setattr(retrying, "LONGEST_DELAY", 0.01)


@pytest.fixture(scope="module")
def _servers():
    with OpenAIServer() as openai, GeminiServer() as gemini:
        yield {"openai": openai, "gemini": gemini}


def _ready(server, monkeypatch):
    server.script, server.calls, server.most_in_flight = ["unscripted"], [], 0
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    return server


@pytest.fixture(params=["openai", "gemini"])
def server(request, _servers, monkeypatch):
    """Each provider's real client, against a loopback server."""
    return _ready(_servers[request.param], monkeypatch)


@pytest.fixture
def one_server(_servers, monkeypatch):
    """For behaviour that does not depend on the provider."""
    return _ready(_servers["openai"], monkeypatch)
