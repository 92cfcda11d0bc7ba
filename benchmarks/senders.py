"""Senders that cost almost nothing, as they share the machine with the collector."""

import socket
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager

Send = Callable[[bytes], object]
Connect = Callable[[], AbstractContextManager[Send]]


def over_http(address: str, *headers: str) -> Connect:
    host, _, port = address.rpartition(":")
    head = "\r\n".join(["POST /v1/traces HTTP/1.1", f"Host: {address}", *headers]).encode()

    @contextmanager
    def connect() -> Iterator[Send]:
        with socket.create_connection((host, int(port))) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = connection.makefile("rb")

            def send(body: bytes) -> None:
                connection.sendall(b"%s\r\nContent-Length: %d\r\n\r\n" % (head, len(body)))
                connection.sendall(body)
                status, length = replies.readline(), 0
                while line := replies.readline().strip():
                    if line.lower().startswith(b"content-length:"):
                        length = int(line.partition(b":")[2])
                reply = replies.read(length)
                if b" 200 " not in status:
                    raise RuntimeError(f"{status!r} {reply!r}")

            yield send

    return connect


def over_grpc(address: str) -> Connect:
    import grpc

    @contextmanager
    def connect() -> Iterator[Send]:
        # Channels to one address would otherwise share a connection.
        with grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
            yield channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")

    return connect


def send_all(connect: Connect, bodies: Sequence[bytes], senders: int) -> tuple[float, list[float]]:
    """Each sender waits for one answer before its next request. Total and per-request seconds."""
    queue, waits = iter(bodies), []

    def sender(_: int) -> None:
        with connect() as send:
            for body in queue:
                sent = time.perf_counter()
                send(body)
                waits.append(time.perf_counter() - sent)

    started = time.perf_counter()
    with ThreadPoolExecutor(senders) as threads:
        list(threads.map(sender, range(senders)))
    return time.perf_counter() - started, waits
