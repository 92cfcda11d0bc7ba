"""Kill the collector again and again under load: `python -m tests.collector.soak`.

Senders retry over HTTP and gRPC, upkeep compacts, and readers query all the while. Each query
must succeed and see every span acknowledged before it began, once. So must the last.
"""

import argparse
import http.client
import itertools
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import grpc

from tests.collector import samples
from tests.collector.running import JSON, call, wait_until
from tests.support import otlp
from tests.support.collector import post, serving
from tracegrade.store import Store, connect, verify

SENDERS = ("protobuf", "protobuf", "json", "grpc", "grpc", "logs")
READERS = 2
HASTY = [sys.executable, Path(__file__).with_name("hasty_upkeep.py")]


@dataclass
class Outcome:
    spans: int = 0
    logs: int = 0
    retries: int = 0
    queries: int = 0
    merges: int = 0
    problems: list = field(default_factory=list)


class Soak:
    def __init__(self, store, served):
        self.store, self.url, self.grpc = store, served.url, served.grpc
        self.stopping = threading.Event()
        self.merges, self._spans = set(), Store.open(store).spans
        #: Each sender's requests are traces 1, 2, ... of its own; these are their sizes.
        self.acknowledged = [[] for _ in SENDERS]
        self.problems, self.retries, self.queries = [], itertools.count(), itertools.count()

    def sees_new_merge(self):
        merged = {file.name for file in self._spans.snapshot().files if file.replaces}
        is_new = bool(merged - self.merges)
        self.merges |= merged
        return is_new

    def send(self, sender, chance):
        kind, sizes = SENDERS[sender], self.acknowledged[sender]
        while not self.stopping.is_set():
            trace, size = sender << 64 | len(sizes) + 1, chance.choice([1, 4, 40])
            body = self._body(kind, trace, size, chance)
            for _ in range(2 if chance.random() < 0.1 else 1):  # As if an answer had been lost.
                while not self._is_acknowledged(kind, body):
                    next(self.retries)
                    time.sleep(0.1)
            sizes.append(size)
            time.sleep(chance.random() * 0.02)

    def _body(self, kind, trace, size, chance):
        if kind == "logs":
            return samples.logs(*["the same chunk"] * size, trace_id=trace.to_bytes(16))
        at_ms, text = (trace % 2**64) * 10, {"text": chance.randbytes(100).hex()}
        body = otlp.request(
            [otlp.span(trace, n + 1, "soak", text, at_ms=at_ms) for n in range(size)]
        )
        return samples.as_json(samples.TracesData.FromString(body)) if kind == "json" else body

    def _is_acknowledged(self, kind, body):
        try:
            if kind == "grpc":
                return call(self.grpc, body) == b""
            path = "/v1/logs" if kind == "logs" else "/v1/traces"
            reply = post(self.url, body, JSON if kind == "json" else None, path=path)
        except (OSError, http.client.HTTPException, grpc.RpcError):
            return False
        if reply.status != 200:
            self.problems.append(f"Status {reply.status}: {reply.body}")
        return reply.status == 200

    def read(self, keeps_connection):
        connection = connect(self.store)
        while not self.stopping.wait(0.3):
            try:
                self.check(connection if keeps_connection else connect(self.store))
            except Exception as error:
                self.problems.append(f"A query failed: {error!r}")

    def check(self, connection, *, is_last=False):
        expected = {
            otlp.trace_hex(sender << 64 | number): size
            for sender, sizes in enumerate(self.acknowledged)
            for number, size in enumerate(list(sizes), 1)
        }
        rows = connection.execute(
            "SELECT trace_id, count(*), count(DISTINCT span_id) FROM spans GROUP BY ALL "
            "UNION ALL SELECT trace_id, count(*), count(*) FROM logs GROUP BY ALL"
        ).fetchall()
        next(self.queries)
        found = {trace: count for trace, count, _ in rows}
        wrong = [trace for trace, size in expected.items() if found.get(trace) != size]
        wrong += [trace for trace, count, distinct in rows if count != distinct]
        if is_last:
            wrong += found.keys() - expected.keys()
        if wrong:
            self.problems.append(f"{len(wrong)} traces are missing or doubled, such as {wrong[0]}")


def run(folder, *, kills, seed, report=lambda kills: None):
    chance, store = random.Random(seed), folder / "store"
    with serving(store) as first:
        soak = Soak(store, first)
    addresses = {"http": first.http, "grpc": first.grpc}
    with ThreadPoolExecutor(len(SENDERS) + READERS) as threads:
        work = [
            threads.submit(soak.send, n, random.Random(f"{seed}/{n}")) for n in range(len(SENDERS))
        ]
        work += [threads.submit(soak.read, n % 2) for n in range(READERS)]
        try:
            for done in range(kills):
                with serving(store, program=HASTY, **addresses) as served:
                    if done % 3 == 2:  # However slow the machine, merges are among what is tested.
                        wait_until(soak.sees_new_merge, seconds=120)
                    time.sleep(chance.uniform(0, 2))
                    served.process.kill()
                    soak.sees_new_merge()
                    soak.problems += served.log.splitlines()[1:]
                report(done + 1)
        finally:
            soak.stopping.set()
            with serving(store, **addresses):  # For the senders' last retries.
                for each in work:
                    each.result()
    soak.check(connect(store), is_last=True)
    return Outcome(
        spans=sum(map(sum, soak.acknowledged[:-1])),
        logs=sum(soak.acknowledged[-1]),
        retries=next(soak.retries),
        queries=next(soak.queries),
        merges=len(soak.merges),
        problems=soak.problems + verify(store).problems,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        outcome = run(
            Path(folder),
            kills=arguments.kills,
            seed=arguments.seed,
            report=lambda kills: kills % 10 or print(f"{kills} kills", flush=True),
        )
    print(f"Seed {arguments.seed}: {outcome}")
    raise SystemExit(1 if outcome.problems else 0)


if __name__ == "__main__":
    main()
