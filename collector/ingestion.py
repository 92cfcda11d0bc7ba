"""The one way in: HTTP, gRPC, files and in-process runs all end here."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import pyarrow as pa

from tracegrade.collector import otlp_json
from tracegrade.collector.decoding import Decoded, Rejection, decode_protobuf
from tracegrade.collector.redaction import DEFAULT_REDACTION, Redaction
from tracegrade.collector.signals import SIGNALS, TRACES, Encoding, SignalName
from tracegrade.store import Store

#: Request bytes decoded and committed together.
BATCH_BYTES = 16 * 2**20


@dataclass
class Ingested:
    """What became of the spans or log records of some requests."""

    new: int = 0
    duplicates: int = 0
    #: By the position of the request.
    rejections: dict[int, Rejection] = field(default_factory=dict)

    @property
    def rejected(self) -> int:
        return sum(rejection.count for rejection in self.rejections.values())


def ingest(
    store: Store,
    bodies: Iterable[bytes],
    *,
    signal: SignalName = "traces",
    encoding: Encoding = "protobuf",
    redaction: Redaction = DEFAULT_REDACTION,
    imported: bool = True,
) -> Ingested:
    """Decode, redact and store OTLP requests. On return they are on disk and visible, once.

    `imported` says that their traces are whole, so that extraction does not wait for more spans.
    Raises a UsageError for a request that is not OTLP, and OSError if a commit fails.
    """
    add = store.add_spans if SIGNALS[signal] is TRACES else store.add_logs
    total, done = Ingested(), 0
    for batch in _batches(bodies):
        decoded = _decode(batch, signal, encoding, redaction, imported)
        if len(decoded.table):
            added = add(decoded.table)
            total.new += added.new
            total.duplicates += added.duplicates
        total.rejections |= {done + at: found for at, found in decoded.rejections.items()}
        done += len(batch)
    return total


def decode(
    bodies: Iterable[bytes],
    *,
    signal: SignalName = "traces",
    encoding: Encoding = "protobuf",
    redaction: Redaction = DEFAULT_REDACTION,
    imported: bool = True,
) -> pa.Table:
    """The rows that `ingest` would store, as a table of `wire.SPANS` or `wire.LOGS`."""
    return _decode(list(bodies), signal, encoding, redaction, imported).table


def _decode(
    bodies: list[bytes], name: SignalName, encoding: Encoding, redaction: Redaction, imported: bool
) -> Decoded:
    signal = SIGNALS[name]
    if encoding == "json":
        bodies = [otlp_json.to_protobuf(otlp_json.parse(body), signal) for body in bodies]
    return decode_protobuf(bodies, signal, redaction, imported=imported)


def _batches(bodies: Iterable[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for body in bodies:
        if batch and size + len(body) > BATCH_BYTES:
            yield batch
            batch, size = [], 0
        batch.append(body)
        size += len(body)
    if batch:
        yield batch
