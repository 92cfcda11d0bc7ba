"""OTLP over HTTP, with /healthz and /metrics, as an ASGI application."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.json_format import MessageToDict

from tracegrade import jsontext
from tracegrade.collector import bodies, refusals
from tracegrade.collector.access import Tokens
from tracegrade.collector.config import Http
from tracegrade.collector.cors import cors_headers
from tracegrade.collector.intake import Intake, as_refusal
from tracegrade.collector.signals import ALL_SIGNALS, Encoding, Signal

_Receive = Callable[[], Awaitable[dict[str, Any]]]
_Send = Callable[[dict[str, Any]], Awaitable[None]]

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_ENCODINGS: dict[str, Encoding] = {
    _JSON: "json",
    _PROTOBUF: "protobuf",
    "application/protobuf": "protobuf",
}
_LANGFUSE_PREFIX = "/api/public/otel"


class _SenderLeftError(Exception):
    pass


@dataclass
class _Reply:
    status: int
    content_type: str
    body: bytes


class HttpReceiver:
    def __init__(self, intake: Intake, settings: Http, tokens: Tokens) -> None:
        self._intake, self._settings, self._tokens = intake, settings, tokens
        self._signals = {
            _normal(path): signal
            for signal in ALL_SIGNALS
            for path in (
                getattr(settings, f"{signal.name}_url_path"),
                f"{_LANGFUSE_PREFIX}/v1/{signal.name}",
            )
        }

    async def __call__(self, scope: dict[str, Any], receive: _Receive, send: _Send) -> None:
        headers = {name.decode(): value.decode("latin-1") for name, value in scope["headers"]}
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        reply_headers = dict(self._settings.response_headers)
        try:
            if "origin" in headers:
                requested = headers.get("access-control-request-headers", "")
                reply_headers |= cors_headers(self._settings.cors, headers["origin"], requested)
            reply = await self._route(scope, headers, media_type, receive)
        except _SenderLeftError:
            return
        except (Exception, asyncio.CancelledError) as error:
            # The server cancels what outlasts its shutdown, and would answer 500: never retried.
            stopping = refusals.OverloadedError("The collector is stopping.")
            refusal = as_refusal(error) if isinstance(error, Exception) else stopping
            self._intake.monitor.refused(refusal)
            reply = _encoded(refusal.http_status, refusal.as_status(), media_type)
            reply_headers |= refusal.http_headers
        reply_headers |= {
            "content-type": reply.content_type,
            "content-length": str(len(reply.body)),
        }
        encoded = [(name.encode(), text.encode("latin-1")) for name, text in reply_headers.items()]
        await send({"type": "http.response.start", "status": reply.status, "headers": encoded})
        await send({"type": "http.response.body", "body": reply.body})

    async def _route(
        self, scope: dict[str, Any], headers: dict[str, str], media_type: str, receive: _Receive
    ) -> _Reply:
        method, path, monitor = scope["method"], _normal(scope["path"]), self._intake.monitor
        if signal := self._signals.get(path):
            if method == "OPTIONS" and "origin" in headers:
                return _Reply(204, "text/plain", b"")
            if method != "POST":
                raise refusals.WrongMethodError(f"{path} takes POST, not {method}.")
            return _encoded(
                200, await self._export(signal, headers, media_type, receive), media_type
            )
        if path == "/healthz" and method in ("GET", "HEAD"):
            status, state = (503, "commits are failing") if monitor.is_failing else (200, "ok")
            return _Reply(status, _JSON, jsontext.dumps({"status": state}).encode())
        if path == "/metrics" and method in ("GET", "HEAD"):
            return _Reply(200, "text/plain; version=0.0.4; charset=utf-8", monitor.exposition())
        raise refusals.NotFoundError(
            f"Nothing is at {path[:100]!r}. Post traces to {self._settings.traces_url_path} "
            f"and logs to {self._settings.logs_url_path}."
        )

    async def _export(
        self, signal: Signal, headers: dict[str, str], media_type: str, receive: _Receive
    ) -> Any:
        self._tokens.check(headers.get("authorization", "").encode("latin-1"))
        if not (encoding := _ENCODINGS.get(media_type)):
            raise refusals.UnsupportedError(
                f"The Content-Type must be {_PROTOBUF} or {_JSON}, not {media_type[:60]!r}."
            )
        codec = bodies.codec_of(headers.get("content-encoding", ""))
        with self._intake.in_flight.claim(self._settings.max_request_bytes) as claim:
            claim.expect(int(headers.get("content-length", 0)))
            body = await self._read(receive, claim)
            return await self._intake.export(signal, body, claim, encoding=encoding, codec=codec)

    async def _read(self, receive: _Receive, claim: bodies.Claim) -> bytes:
        async with self._intake.reading():
            with io.BytesIO() as body:
                while (event := await receive())["type"] != "http.disconnect":
                    claim.append(body, event["body"])
                    if not event["more_body"]:
                        return body.getvalue()
        raise _SenderLeftError


def _normal(path: str) -> str:
    """Endpoints that end in a slash give doubled and trailing ones."""
    return "/" + "/".join(filter(None, path.split("/")))


def _encoded(status: int, message: Any, media_type: str) -> _Reply:
    """In the request's encoding. If that is unknown, the reader is likely a person: JSON."""
    if _ENCODINGS.get(media_type) == "protobuf":
        return _Reply(status, _PROTOBUF, message.SerializeToString())
    return _Reply(status, _JSON, jsontext.dumps(MessageToDict(message)).encode())
