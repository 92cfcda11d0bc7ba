"""The HTTP server: uvicorn, with bounds on what comes before a request's body."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httptools
import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MAX_HEAD_BYTES = 64 * 2**10
#: Well above the 5 s between an exporter's batches, so that no connection closes as it is reused.
_KEEP_ALIVE_SECONDS = 75


class _BoundedProtocol(HttpToolsProtocol):
    """uvicorn would wait for ever for headers, keep any amount of them, and drop the body of a
    request that offers an upgrade."""

    read_timeout: float
    _cut_off: asyncio.TimerHandle | None = None
    #: Bytes received since the last request, while the next one's headers are not complete.
    _head_bytes: int | None = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._close_after(self.read_timeout)

    def connection_lost(self, exc: Exception | None) -> None:
        self._close_after(None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._head_bytes == 0:
            self._close_after(self.read_timeout)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        self._unset_keepalive_if_required()
        self._parse(data)
        if (self._head_bytes or 0) > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")

    def _parse(self, data: bytes) -> None:
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserError:
                self.send_400_response("Not an HTTP/1.1 request.")
                return
            except httptools.HttpParserUpgrade as offer:
                method = self.parser.get_method()
                if method == b"CONNECT":
                    self.send_400_response("This is no proxy.")
                    return
                # Java's client offers HTTP/2. Decline by reading the request again without that.
                headers = (b"%s: %s" % pair for pair in self.headers if pair[0] != b"upgrade")
                head = b"\r\n".join([b"%s %s HTTP/1.1" % (method, self.url), *headers, b"", b""])
                data = head + data[offer.args[0] :]
                self.parser = httptools.HttpRequestParser(self)

    def on_headers_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._head_bytes = None
        # Later than the application's own time-out, which answers with a reason.
        self._close_after(self.read_timeout + 1)
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._head_bytes = 0
        self._close_after(_KEEP_ALIVE_SECONDS if self.cycle.response_complete else None)
        super().on_message_complete()

    def _close_after(self, seconds: float | None) -> None:
        if self._cut_off:
            self._cut_off.cancel()
        self._cut_off = self.loop.call_later(seconds, self.transport.abort) if seconds else None


@asynccontextmanager
async def serving_http(
    app: Any,
    sockets: list[socket.socket],
    tls: ssl.SSLContext | None,
    *,
    read_timeout: float,
    drain_seconds: int,
) -> AsyncIterator[None]:
    """On leaving, requests that have begun are answered, for up to `drain_seconds`."""
    config = uvicorn.Config(
        app,
        http=type("Protocol", (_BoundedProtocol,), {"read_timeout": read_timeout}),
        interface="asgi3",
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=drain_seconds,
        ssl_context_factory=(lambda config, default: tls) if tls else None,
    )
    server = uvicorn.Server(config)
    running = asyncio.create_task(server.serve(sockets))
    try:
        yield
    finally:
        server.should_exit = True
        await running
