import pytest

from tracegrade.errors import UnknownNameError
from tracegrade.export.destination import find_destination


@pytest.mark.parametrize(
    ("variables", "endpoint", "url", "is_grpc"),
    [
        ({}, None, "http://localhost:4318/v1/traces", False),
        ({"PROTOCOL": "grpc"}, None, "http://localhost:4317", True),
        (
            {"PROTOCOL": "grpc", "TRACES_PROTOCOL": "http/json"},
            "h:1",
            "http://h:1/v1/traces",
            False,
        ),
        ({"PROTOCOL": "pigeon"}, "http://h/v1/traces/", "http://h/v1/traces", False),
        ({"ENDPOINT": "https://h/base/"}, None, "https://h/base/v1/traces", False),
        ({"ENDPOINT": "http://a", "TRACES_ENDPOINT": "http://b/in"}, None, "http://b/in", False),
        ({"TRACES_ENDPOINT": "http://b/in"}, "http://c", "http://c/v1/traces", False),
        ({"PROTOCOL": "grpc", "ENDPOINT": "h:1"}, None, "https://h:1", True),
        ({"PROTOCOL": "grpc", "ENDPOINT": "h:1", "INSECURE": "true"}, None, "http://h:1", True),
    ],
)
def test_the_address(monkeypatch, variables, endpoint, url, is_grpc):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    found = find_destination("traces", endpoint)
    assert (found.url, found.is_grpc) == (url, is_grpc)


@pytest.mark.parametrize(
    ("text", "seconds"), [("2.5", 2.5), ("30000", 30), ("soon", 10), ("0", 10)]
)
def test_the_timeout(monkeypatch, text, seconds):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", text)
    assert find_destination("logs").timeout == seconds


def test_a_mistyped_protocol_in_code_is_an_error():
    with pytest.raises(UnknownNameError, match="'grpc'"):
        find_destination("traces", protocol="gprc")
