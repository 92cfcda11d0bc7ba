"""The whole collector: listeners, group commit and upkeep, on a thread of their own."""

import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, ExitStack
from typing import Self

from uvicorn.loops.auto import auto_loop_factory

from tracegrade.collector import access
from tracegrade.collector.config import Address, Config, Protocol
from tracegrade.collector.config_file import load_config
from tracegrade.collector.http_receiver import HttpReceiver
from tracegrade.collector.http_server import serving_http
from tracegrade.collector.intake import Intake
from tracegrade.store import Store, Upkeep

DRAIN_SECONDS = 10


class _Listener:
    """One protocol's sockets, tokens and certificate, all checked before anything is served."""

    def __init__(self, config: Config, protocol: Protocol, name: str, cleanup: ExitStack) -> None:
        self.tokens = access.Tokens(config, protocol)
        self.tls = access.tls_context(protocol.tls) if protocol.tls else None
        is_guarded = self.tokens or (protocol.tls and protocol.tls.client_ca_file)
        self.sockets: list[socket.socket] = access.listen(
            protocol.endpoint,
            name,
            beyond_loopback=bool(is_guarded or config.auth.allow_unauthenticated),
        )
        for bound in self.sockets:
            cleanup.enter_context(bound)
        self.address = Address(protocol.endpoint.host, self.sockets[0].getsockname()[1])


class Collector:
    """Receives OTLP and stores it, from `start` until `stop`, or inside a `with` block.

    with Collector(load_config(store="traces", http="localhost:0", grpc="off")) as collector:
        run_my_app(OTEL_EXPORTER_OTLP_ENDPOINT=collector.http_url)
    """

    store: Store

    def __init__(self, config: Config | None = None) -> None:
        self.config = config or load_config()
        self._http: _Listener | None = None
        self._grpc: _Listener | None = None
        self._cleanup = ExitStack()

    @property
    def http_url(self) -> str | None:
        """The value for OTEL_EXPORTER_OTLP_ENDPOINT; None if HTTP is off."""
        http = self._http
        return f"{'https' if http.tls else 'http'}://{http.address}" if http else None

    @property
    def grpc_address(self) -> str | None:
        """HOST:PORT; None if gRPC is off."""
        return str(self._grpc.address) if self._grpc else None

    @property
    def token(self) -> str | None:
        """A token that senders can use; None if they need none."""
        listener = self._http or self._grpc
        return listener.tokens.first if listener else None

    def start(self) -> Self:
        """Returns once requests are taken. On a UsageError nothing is left open."""
        config, protocols = self.config, self.config.protocols
        with ExitStack() as cleanup:
            if protocols.http:
                self._http = _Listener(config, protocols.http, "HTTP", cleanup)
            if protocols.grpc:
                self._grpc = _Listener(config, protocols.grpc, "gRPC", cleanup)
            self.store = Store.open(config.store, create=True)
            self.store.spans.create()  # so that the first request does not wait for it
            upkeep = Upkeep(self.store, retention=config.retention)
            upkeep.start()
            cleanup.callback(upkeep.stop)

            started: Future[None] = Future()
            stopping: Future[None] = Future()
            thread = threading.Thread(
                target=self._run, args=(started, stopping), name="tracegrade-collector", daemon=True
            )
            thread.start()
            cleanup.callback(thread.join)
            cleanup.callback(stopping.set_result, None)
            started.result()
            self._cleanup = cleanup.pop_all()
        return self

    def stop(self) -> None:
        """Take no new requests, finish those that have begun, and return."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _run(self, started: Future[None], stopping: Future[None]) -> None:
        try:
            with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
                runner.run(self._serve(started, stopping))
        except BaseException as error:
            if started.done():
                raise
            started.set_exception(error)

    async def _serve(self, started: Future[None], stopping: Future[None]) -> None:
        intake = Intake(self.store, self.config)
        running = []
        try:
            for server in self._servers(intake):
                await server.__aenter__()
                running.append(server)
            started.set_result(None)
            await asyncio.wrap_future(stopping)
        finally:
            # Together, so that neither goes on taking requests while the other drains.
            await asyncio.gather(*(server.__aexit__(None, None, None) for server in running))
            await intake.close()

    def _servers(self, intake: Intake) -> list[AbstractAsyncContextManager[None]]:
        servers, protocols = [], self.config.protocols
        if self._grpc and protocols.grpc:
            from tracegrade.collector.grpc_receiver import GrpcReceiver, serving_grpc

            receiver = GrpcReceiver(intake, protocols.grpc, self._grpc.tokens)
            servers.append(
                serving_grpc(
                    receiver, protocols.grpc, self._grpc.sockets, drain_seconds=DRAIN_SECONDS
                )
            )
        if self._http and protocols.http:
            servers.append(
                serving_http(
                    HttpReceiver(intake, protocols.http, self._http.tokens),
                    self._http.sockets,
                    self._http.tls,
                    read_timeout=intake.read_timeout,
                    drain_seconds=DRAIN_SECONDS,
                )
            )
        return list(servers)
