"""OTLP over gRPC."""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

import grpc

from tracegrade.collector import bodies
from tracegrade.collector.access import Tokens
from tracegrade.collector.config import Address, Grpc, Tls
from tracegrade.collector.intake import Intake, as_refusal
from tracegrade.collector.refusals import MalformedError
from tracegrade.collector.signals import ALL_SIGNALS, Signal
from tracegrade.errors import UsageError

#: gRPC tells a message's size only once it has all of it. So only a few are read at a time, each
#: giving up its turn if it is slow.
_READS_AT_ONCE = 8
_TURN_SECONDS = 0.25


class GrpcReceiver:
    def __init__(self, intake: Intake, settings: Grpc, tokens: Tokens) -> None:
        self._intake, self._settings, self._tokens = intake, settings, tokens
        self._turns = asyncio.Semaphore(_READS_AT_ONCE)
        self._last_size = 0

    def handlers(self) -> list[Any]:
        """They take streams, which is the same on the wire, to refuse a call before reading it."""
        return [
            grpc.method_handlers_generic_handler(
                signal.response.DESCRIPTOR.full_name.replace("Export", "").removesuffix("Response"),
                {"Export": grpc.stream_unary_rpc_method_handler(partial(self._export, signal))},
            )
            for signal in ALL_SIGNALS
        ]

    async def _export(self, signal: Signal, _requests: Any, context: Any) -> bytes:
        try:
            self._tokens.check(
                dict(context.invocation_metadata()).get("authorization", "").encode()
            )
            with self._intake.in_flight.claim(self._settings.max_request_bytes) as claim:
                # The body gets no name here, as gRPC keeps an aborted call's frames for a while.
                response = await self._intake.export(
                    signal, await self._read(context, claim), claim
                )
            return response.SerializeToString()
        except Exception as error:
            refusal = as_refusal(error)
        self._intake.monitor.refused(refusal)
        status = refusal.as_status()
        trailers = [("grpc-status-details-bin", status.SerializeToString())]
        # Python's exporter looks for the delay only under this name.
        trailers += [("google.rpc.retryinfo-bin", detail.value) for detail in status.details]
        with suppress(grpc.aio.InternalError):  # gRPC has answered already, or the sender is gone.
            await context.abort(
                grpc.StatusCode[refusal.grpc_status], status.message, tuple(trailers)
            )
        raise asyncio.CancelledError

    async def _read(self, context: Any, claim: bodies.Claim) -> bytes:
        async with self._intake.reading():
            async with self._turns:
                claim.expect(self._last_size)
                reading = asyncio.ensure_future(context.read())
                await asyncio.wait([reading], timeout=_TURN_SECONDS)
            body = await reading
        if body is grpc.aio.EOF:
            raise MalformedError("The call has no message, or one over the size limit.")
        self._last_size = len(body)
        claim.grow(len(body))
        return body


@asynccontextmanager
async def serving_grpc(
    receiver: GrpcReceiver, settings: Grpc, sockets: list[socket.socket], *, drain_seconds: int
) -> AsyncIterator[None]:
    """Serve where `sockets` are bound. On leaving, calls that have begun are answered."""
    server = grpc.aio.server(handlers=receiver.handlers(), options=_options(settings))
    for reserved in sockets:
        address = str(Address(*reserved.getsockname()[:2]))
        reserved.close()  # gRPC takes no socket, and says little when it cannot bind one.
        try:
            if settings.tls:
                server.add_secure_port(address, _credentials(settings.tls))
            else:
                server.add_insecure_port(address)
        except RuntimeError:
            raise UsageError(f"Cannot listen for gRPC on {address}.") from None
    await server.start()
    try:
        yield
    finally:
        await server.stop(drain_seconds)


def _credentials(tls: Tls) -> Any:
    return grpc.ssl_server_credentials(
        [(tls.key_file.read_bytes(), tls.cert_file.read_bytes())],
        root_certificates=tls.client_ca_file.read_bytes() if tls.client_ca_file else None,
        require_client_auth=bool(tls.client_ca_file),
    )


def _options(settings: Grpc) -> list[tuple[str, int]]:
    server, policy = settings.keepalive.server_parameters, settings.keepalive.enforcement_policy
    given = {
        "max_concurrent_streams": settings.max_concurrent_streams,
        "keepalive_permit_without_calls": policy.permit_without_stream,
        "http2.min_ping_interval_without_data_ms": policy.min_time,
        "max_connection_idle_ms": server.max_connection_idle,
        "max_connection_age_ms": server.max_connection_age,
        "max_connection_age_grace_ms": server.max_connection_age_grace,
        "keepalive_time_ms": server.time,
        "keepalive_timeout_ms": server.timeout,
    }
    numbers = {
        f"grpc.{name}": value.total_seconds() * 1000 if isinstance(value, timedelta) else value
        for name, value in given.items()
        if value
    }
    return [
        ("grpc.so_reuseport", 0),  # Or two collectors would share a port without a word.
        # Calls that wait for their turn would each buffer megabytes. A read opens the window.
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", 64 * 2**10),
        ("grpc.experimental.tcp_max_read_chunk_size", 256 * 2**10),
        ("grpc.max_receive_message_length", settings.max_request_bytes),
        *((name, int(min(number, 2**31 - 1))) for name, number in numbers.items()),
    ]
