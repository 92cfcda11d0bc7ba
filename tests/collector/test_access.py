"""Tokens, TLS and web pages. Nothing here listens beyond loopback."""

import base64
import shutil
import socket
import ssl
import subprocess

import grpc
import pytest

from tests.collector.running import call, collector_in, failed_call, one_span
from tests.support.collector import post
from tracegrade.collector import Collector, load_config
from tracegrade.errors import UsageError

PAGE = {"Origin": "https://app.example.com"}


def test_tokens_guard_both_transports(tmp_path):
    with collector_in(tmp_path, auth={"tokens": ["old", "new"]}) as collector:
        url, address = collector.http_url, collector.grpc_address
        for wrong in (None, "Bearer", "Bearer ne", "new", "Basic new", "Basic é"):
            reply = post(url, one_span(), wrong and {"Authorization": wrong})
            assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        for metadata in ([], [("authorization", "Bearer ne")]):
            error = failed_call(address, one_span(), metadata=metadata)
            assert error.code() == grpc.StatusCode.UNAUTHENTICATED
        assert not len(collector.store.spans.scan())

        as_langfuse = f"Basic {base64.b64encode(b'pk-any:new').decode()}"
        for right in ("Bearer old", "bearer new", as_langfuse):
            assert post(url, one_span(), {"Authorization": right}).status == 200
        call(address, one_span(), metadata=[("authorization", "Bearer new")])
        assert len(collector.store.spans.scan()) == 4
        assert post(url, None, path="/healthz", method="GET").status == 200


def test_a_pasted_bearertokenauth_extension_is_honoured(tmp_path):
    (tmp_path / "tokens").write_text("from-file # rotated in May\n")
    extensions = {"bearertokenauth/in": {"token": "inline", "filename": "tokens"}}
    guarded = {"auth": {"authenticator": "bearertokenauth/in"}}
    with collector_in(tmp_path, http=guarded, extensions=extensions) as collector:
        headers = [{"Authorization": f"Bearer {token}"} for token in ("inline", "from-file", "x")]
        assert [post(collector.http_url, b"", h).status for h in headers] == [200, 200, 401]


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"auth": {"tokens": ["${env:NOT_SET}"]}}, "token is empty"),
        ({"auth": {"tokens": "${env:NOT_SET}"}}, "token is empty"),
        (
            {"http": {"auth": {"authenticator": "oidc"}}, "extensions": {"oidc": {}}},
            "'oidc' is not",
        ),
        ({"grpc": {"tls": {"cert_file": "a.crt", "key_file": "a.key"}}}, "a.crt does not exist"),
        ({"http": {"tls": {"cert_file": __file__, "key_file": __file__}}}, "must be a PEM"),
    ],
)
def test_protection_that_cannot_be_given_stops_the_start(tmp_path, settings, says):
    with pytest.raises(UsageError, match=says), collector_in(tmp_path, **settings):
        pass
    assert not (tmp_path / "store").exists()


@pytest.fixture
def asked_to_bind(monkeypatch):
    """The addresses that the collector asks for. It gets loopback ones instead."""
    asked, create_server = [], socket.create_server

    def on_loopback(address, **_):
        asked.append(address[0])
        return create_server(("127.0.0.1", 0))

    monkeypatch.setattr(socket, "create_server", on_loopback)
    return asked


@pytest.mark.parametrize("address", ["0.0.0.0:0", ":0", "[::]:0"])
@pytest.mark.parametrize("protocol", ["http", "grpc"])
def test_listening_beyond_loopback_needs_a_token(asked_to_bind, protocol, address):
    with pytest.raises(UsageError, match="without a token"):
        Collector(load_config(**{"http": "off", "grpc": "off", protocol: address})).start()
    assert not asked_to_bind


@pytest.mark.parametrize("with_token", [False, True])
def test_a_token_or_saying_so_allows_it(asked_to_bind, monkeypatch, tmp_path, with_token):
    if with_token:
        monkeypatch.setenv("TRACEGRADE_TOKEN", "t")
    else:
        (tmp_path / "otel-config.yaml").write_text("auth: {allow_unauthenticated: true}")
    with Collector(load_config(http="0.0.0.0:0", grpc="off")) as collector:
        assert (asked_to_bind, collector.token) == (["0.0.0.0"], "t" if with_token else None)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -keyout key -out certificate"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "certificate", folder / "key"


@pytest.mark.parametrize("mutual", [False, True])
def test_tls_on_both_transports(tmp_path, certificate, mutual):
    cert, key = certificate
    tls = {
        "cert_file": str(cert),
        "key_file": str(key),
        "client_ca_file": str(cert) if mutual else None,
    }
    with collector_in(tmp_path, http={"tls": tls}, grpc={"tls": tls}) as collector:
        url, address = collector.http_url, collector.grpc_address
        context = ssl.create_default_context(cafile=cert)
        credentials = grpc.ssl_channel_credentials(cert.read_bytes())
        with pytest.raises(OSError):
            post(url, one_span(), tls=context if mutual else None)
        failed_call(address, one_span(), credentials=credentials if mutual else None)
        if mutual:
            context.load_cert_chain(cert, key)
            credentials = grpc.ssl_channel_credentials(*(f.read_bytes() for f in (cert, key, cert)))
        assert url.startswith("https://") and post(url, one_span(), tls=context).status == 200
        call(address, one_span(), credentials=credentials)
        assert len(collector.store.spans.scan()) == 2


def test_by_default_no_web_page_may_post(tmp_path):
    with collector_in(tmp_path) as collector:
        preflight = post(collector.http_url, None, PAGE, method="OPTIONS")
        assert preflight.status == 403 and "Access-Control-Allow-Origin" not in preflight.headers
        assert post(collector.http_url, one_span(), PAGE).status == 403
        assert not len(collector.store.spans.scan())


def test_listed_origins_may(tmp_path):
    cors = {
        "allowed_origins": ["https://*.example.com"],
        "allowed_headers": ["X-Team"],
        "max_age": 60,
    }
    with collector_in(tmp_path, http={"cors": cors}, auth={"tokens": "t"}) as collector:
        url = collector.http_url
        preflight = post(url, None, PAGE, method="OPTIONS")
        assert (preflight.status, preflight.headers["Access-Control-Max-Age"]) == (204, "60")
        assert "X-Team" in preflight.headers["Access-Control-Allow-Headers"]
        for token, status in (("t", 200), ("wrong", 401)):
            reply = post(url, one_span(), {**PAGE, "Authorization": f"Bearer {token}"})
            assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (
                status,
                PAGE["Origin"],
            )
        assert post(url, b"", {"Origin": "https://app.example.com.other.test"}).status == 403
