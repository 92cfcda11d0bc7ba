"""Send OTLP over gRPC."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from tracegrade.export.backlog import TooLargeError, TryLaterError, UnreachableError
from tracegrade.export.destination import Destination
from tracegrade.export.replies import check_accepted

_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}
_RETRYABLE = (
    "CANCELLED",
    "DEADLINE_EXCEEDED",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNAVAILABLE",
    "DATA_LOSS",
)
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_CHANNEL_OPTIONS = [
    # By default a channel waits up to two minutes before it tries a restarted collector.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),
]


class GrpcSender:
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._target = urlsplit(destination.url).netloc
        self._methods: dict[int, Callable[..., bytes]] = {}

    def __call__(self, body: bytes) -> None:
        to = self._destination
        if os.getpid() not in self._methods:
            self._methods[os.getpid()] = self._channel().unary_unary(_METHODS[to.signal])
        try:
            reply = self._methods[os.getpid()](body, to.timeout, tuple(to.headers.items()))
        except grpc.RpcError as error:
            code, delay = error.code().name, _asked_delay(error)
            reason = f"{self._target} answered {code}: {error.details()}"
            if code == "UNAVAILABLE" and delay is None:
                raise UnreachableError(reason) from None
            if code in _RETRYABLE or (code == "RESOURCE_EXHAUSTED" and delay is not None):
                raise TryLaterError(reason, delay) from None
            raise (TooLargeError if code == "RESOURCE_EXHAUSTED" else ValueError)(reason) from None
        check_accepted(reply)

    def _channel(self) -> Any:
        to = self._destination
        compression = _COMPRESSIONS.get(to.compression or "")
        if not to.url.startswith("https://"):
            return grpc.insecure_channel(self._target, _CHANNEL_OPTIONS, compression)
        files = (to.certificate, to.client_key, to.client_certificate)
        credentials = grpc.ssl_channel_credentials(*(f and Path(f).read_bytes() for f in files))
        return grpc.secure_channel(self._target, credentials, _CHANNEL_OPTIONS, compression)


def _asked_delay(error: Any) -> float | None:
    trailers = dict(error.trailing_metadata() or ())
    details = Status.FromString(trailers.get("grpc-status-details-bin", b"")).details
    packed = (detail.value for detail in details if detail.Is(RetryInfo.DESCRIPTOR))
    encoded = next(packed, trailers.get("google.rpc.retryinfo-bin"))
    return (
        None if encoded is None else RetryInfo.FromString(encoded).retry_delay.ToNanoseconds() / 1e9
    )
