import re
from datetime import timedelta
from pathlib import Path

import pytest

from tests.support.commands import REPOSITORY
from tracegrade.collector import Config, load_config
from tracegrade.errors import UsageError

PASTED = """
receivers:
  otlp/apps:
    protocols:
      grpc:
        endpoint: ${env:POD_IP}:4317
        max_recv_msg_size_mib: ${MEGABYTES}
        read_buffer_size: 1024
        keepalive:
          server_parameters: {max_connection_age: 1m30s}
      http:
        endpoint: ${env:NOT_SET:-localhost:14318}
        include_metadata: true
        cors:
          allowed_origins: ${env:ORIGINS}
  jaeger:
    protocols: {grpc: }
processors:
  batch: {timeout: 200ms}
exporters:
  otlphttp: {endpoint: "${vault:unknown}"}
extensions:
  health_check:
service:
  pipelines:
    traces: {receivers: [otlp/apps], exporters: [otlphttp]}
auth:
  tokens: ["${env:TOKEN}", "pa$$word", "${file:token}", "${env:MISSING}"]
retention: 30d
"""


def loaded(text, **overrides):
    Path("otel-config.yaml").write_text(text)
    return load_config(**overrides)


def test_the_shipped_file_spells_out_the_defaults():
    shipped, defaults = load_config(REPOSITORY / "otel-config.yaml"), Config()
    assert not shipped.notes
    assert (shipped.redaction, shipped.auth, shipped.limits) == (
        defaults.redaction,
        defaults.auth,
        defaults.limits,
    )
    for (_, ours), (_, default) in zip(shipped.protocols, defaults.protocols, strict=True):
        assert (ours.endpoint, ours.max_request_bytes) == (
            default.endpoint,
            default.max_request_bytes,
        )


def test_what_the_shipped_file_has_commented_out_is_valid():
    text = (REPOSITORY / "otel-config.yaml").read_text()
    config = loaded(re.sub(r"(?m)^( *)# ( *(?:[a-z_]+:(?: \S+)?|- \S+))$", r"\1\2", text))
    assert config.protocols.http.cors.allowed_origins and config.protocols.grpc.tls
    assert config.retention and config.store and config.auth.tokens


def test_a_pasted_collector_file(monkeypatch):
    variables = {"POD_IP": "127.0.0.2", "MEGABYTES": "8", "ORIGINS": "[a, 'b']", "TOKEN": "007"}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    Path("token").write_text("from-file\n")
    config = loaded(PASTED)
    http, grpc = config.protocols.http, config.protocols.grpc
    assert (str(http.endpoint), str(grpc.endpoint)) == ("localhost:14318", "127.0.0.2:4317")
    assert (grpc.max_request_bytes, http.cors.allowed_origins) == (8 * 2**20, ("a", "b"))
    assert grpc.keepalive.server_parameters.max_connection_age == timedelta(seconds=90)
    tokens = [token.get_secret_value() for token in config.auth.tokens]
    assert tokens == ["007", "pa$word", "from-file", ""]
    assert config.retention == timedelta(days=30)
    assert config.notes == [
        "otel-config.yaml: the variable MISSING is not set.",
        "otel-config.yaml: these have no effect here: receivers.jaeger, "
        "receivers.otlp.protocols.http.include_metadata, "
        "receivers.otlp.protocols.grpc.read_buffer_size, extensions.health_check, "
        "processors, exporters, service.",
    ]


def test_a_bare_protocol_is_on_and_an_absent_one_off_until_a_flag_names_it():
    text = "receivers:\n  otlp:\n    protocols:\n      http:\n"
    protocols = loaded(text).protocols
    assert (str(protocols.http.endpoint), protocols.grpc) == ("localhost:4318", None)
    protocols = loaded(text, http="off", grpc="[::1]:7").protocols
    assert (protocols.http, str(protocols.grpc.endpoint)) == (None, "[::1]:7")


def test_the_store_is_the_flag_else_the_variable_else_beside_the_file(monkeypatch, tmp_path):
    (path := tmp_path / "etc" / "collector.yaml").parent.mkdir()
    path.write_text("store: data")
    assert load_config(path).store == str(tmp_path / "etc" / "data")
    assert f"give them --store {tmp_path}/etc/data" in load_config(path).notes[0]
    monkeypatch.setenv("TRACEGRADE_STORE", "variable")
    assert (load_config(path).store, load_config(path, store="flag").store) == ("variable", "flag")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("retension: 3d", "Did you mean 'retention'"),
        ("procesors: {}", "Did you mean 'processors'?"),
        ("receivers: {otlp: {protocols: {http: {endpont: 'a:1'}}}}", "Did you mean 'endpoint'?"),
        ("receivers: {otlp: {protocols: {htp: }}}", "Did you mean 'http'?"),
        ("receivers: {otpl: {}}", "Did you mean 'otlp'?"),
        ("receivers: {otlp: {protocols: {}}}", "at least one of http and grpc"),
        ("receivers: {otlp: {protocols: {http: {endpoint: 'http://a:1'}}}}", "is not HOST:PORT"),
        ("receivers: {otlp: {protocols: {http: {endpoint: 4318}}}}", "is not HOST:PORT"),
        ("receivers: {otlp: {protocols: {http: false}}}", "protocols.http"),
        ("receivers: 5", "receivers"),
        ("retention: 30", "is not a duration"),
        ("retention: 0s", "retention: Input should be greater"),
        ("redaction: {patterns: ['(']}", "is not an RE2 regular expression"),
        ("redaction: {patterns: ['(?<=a)b']}", "is not an RE2 regular expression"),
        ("store: ${vault:x}", "neither ${env:NAME} nor"),
        ("store: ${file:absent}", "Cannot read absent"),
        ("store: &a [*a]", "refers to itself"),
        ("limits:\n\tx: 1", "line 2"),
    ],
)
def test_a_mistake_is_named(text, says):
    with pytest.raises(UsageError, match=re.escape(says)):
        loaded(text)


def test_empty_sections_and_single_values_are_taken_as_meant():
    config = loaded("auth:\nlimits:\nredaction:\n  keys: ssn\n  patterns:\n")
    assert (config.redaction.keys, config.redaction.patterns) == (("ssn",), ())
