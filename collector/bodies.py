"""Request bodies within their bounds: bytes in flight, and the size of one once inflated."""

import io
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from tracegrade.collector.refusals import (
    MalformedError,
    OverloadedError,
    TooLargeError,
    UnsupportedError,
)

#: What a request takes besides its body. It also bounds the number of requests.
_OVERHEAD = 16 * 2**10
_STEP = 2**20
#: Arrow's gzip codec also reads zlib streams, which is what HTTP calls deflate.
_CODECS = {"gzip": "gzip", "x-gzip": "gzip", "deflate": "gzip", "zlib": "gzip", "zstd": "zstd"}


class InFlight:
    """The bytes of all requests that have begun and are not yet answered."""

    def __init__(self, limit: int) -> None:
        self.bytes = 0
        self._limit = limit
        self._lock = threading.Lock()

    @contextmanager
    def claim(self, max_request: int) -> Iterator["Claim"]:
        claim = Claim(self, max_request)
        try:
            claim.grow(_OVERHEAD)
            yield claim
        finally:
            with self._lock:
                self.bytes -= claim.bytes
                claim.is_released = True

    def check_room(self, claim: "Claim", more: int) -> None:
        # A request that is alone always fits, or it would be retried for ever.
        if self.bytes + more > self._limit and self.bytes > claim.bytes:
            raise OverloadedError("The collector is overloaded. Try again shortly.")

    def take(self, claim: "Claim", more: int) -> None:
        with self._lock:
            if claim.is_released:  # Its sender left while a thread was inflating it.
                raise OverloadedError("The request was abandoned.")
            self.check_room(claim, more)
            self.bytes += more
            claim.bytes += more


class Claim:
    """One request's share. It grows as bytes come, so a slow sender holds only what it sent."""

    def __init__(self, in_flight: InFlight, max_request: int) -> None:
        self.bytes = 0
        self.is_released = False
        self._in_flight, self._max_request = in_flight, max_request

    def expect(self, size: int) -> None:
        """Refuse at once a body of this size that could not be taken."""
        self._check_size(size)
        self._in_flight.check_room(self, size)

    def _check_size(self, size: int) -> None:
        if size > self._max_request:
            raise TooLargeError(
                f"The request is over the limit of {self._max_request:,} bytes, uncompressed. "
                "Send smaller batches."
            )

    def append(self, body: io.BytesIO, piece: bytes) -> None:
        self._check_size(body.tell() + len(piece))
        self.grow(len(piece))
        body.write(piece)

    def grow(self, more: int) -> None:
        self._in_flight.take(self, more)


def codec_of(content_encoding: str) -> str | None:
    name = content_encoding.strip().lower()
    if name in ("", "identity", "none"):
        return None
    if name not in _CODECS:
        raise UnsupportedError(f"The encoding {name[:40]!r} is not one of gzip, deflate and zstd.")
    return _CODECS[name]


def inflate(compressed: bytes, codec: str, claim: Claim) -> bytes:
    """Stops at the limit, however much more there would be."""
    try:
        stream = pa.CompressedInputStream(pa.BufferReader(compressed), codec)
        with stream, io.BytesIO() as body:
            while piece := stream.read(_STEP):
                claim.append(body, piece)
            return body.getvalue()
    except (OSError, pa.ArrowInvalid) as error:
        raise MalformedError(f"The body cannot be inflated: {error}.") from None
