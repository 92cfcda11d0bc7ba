"""Where and how to send, from `init`'s arguments and the standard OTEL_* variables."""

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from opentelemetry.util.re import parse_env_headers

from tracegrade.errors import UnknownNameError

logger = logging.getLogger("tracegrade")

Signal = Literal["traces", "logs"]

# Whatever takes OTLP as JSON takes it as protobuf at the same address.
_PROTOCOLS = ("http/protobuf", "http/json", "grpc")


@dataclass(frozen=True)
class Destination:
    signal: Signal
    is_grpc: bool
    url: str
    headers: dict[str, str]
    compression: str | None
    timeout: float
    certificate: str | None
    client_certificate: str | None
    client_key: str | None

    def sender(self) -> Callable[[bytes], None]:
        if self.is_grpc:
            from tracegrade.export.over_grpc import GrpcSender

            return GrpcSender(self)
        from tracegrade.export.over_http import HttpSender

        return HttpSender(self)


def find_destination(
    signal: Signal,
    endpoint: str | None = None,
    protocol: str | None = None,
    headers: Mapping[str, str] | None = None,
) -> Destination:
    def own(name: str) -> str:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}", "").strip()

    def setting(name: str) -> str:
        return own(name) or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip()

    def choice(name: str, allowed: tuple[str, ...]) -> str | None:
        chosen = setting(name).lower()
        if chosen and chosen not in allowed:
            logger.warning("Ignoring the OTLP %s %r: use one of %s.", name.lower(), chosen, allowed)
        return chosen if chosen in allowed else None

    if protocol and protocol not in _PROTOCOLS:
        raise UnknownNameError("protocol", protocol, _PROTOCOLS)
    is_grpc = (protocol or choice("PROTOCOL", _PROTOCOLS)) == "grpc"
    url = endpoint or setting("ENDPOINT") or f"http://localhost:{4317 if is_grpc else 4318}"
    if "://" not in url:
        is_secure = is_grpc and setting("INSECURE").lower() != "true"
        url = f"{'https' if is_secure else 'http'}://{url}"
    if not is_grpc and (endpoint or not own("ENDPOINT")):
        url = f"{url.rstrip('/').removesuffix('/v1/traces')}/v1/{signal}"
    timeout = positive_number(setting("TIMEOUT"), "the OTLP timeout") or 10
    given = {name.lower(): value for name, value in (headers or {}).items()}
    return Destination(
        signal,
        is_grpc,
        url,
        {**parse_env_headers(setting("HEADERS"), liberal=True), **given},
        choice("COMPRESSION", ("gzip", "deflate", "none")),
        # The specification means milliseconds, and Python's stock exporters seconds.
        timeout / 1000 if timeout >= 1000 else timeout,
        setting("CERTIFICATE") or None,
        setting("CLIENT_CERTIFICATE") or None,
        setting("CLIENT_KEY") or None,
    )


def positive_number(text: str | None, what: str) -> float | None:
    """A setting from the environment. A bad one must not keep the app from starting."""
    if not text:
        return None
    if text.strip().replace(".", "", 1).isdecimal() and float(text) > 0:
        return float(text)
    logger.warning("Ignoring %s %r: it must be a positive number.", what, text)
    return None
