"""Mutate real requests and feed them to the decoders: `python -m tests.collector.fuzzing`.

Each must be refused as the sender's fault or else be stored, queried and exported unchanged.
Anything else, which a sender would see as a 5xx, is saved to a file and fails the run.
"""

import argparse
import gzip
import json
import random
import tempfile
import time
import traceback
from collections import Counter
from pathlib import Path

import pyarrow as pa

from tests.collector import samples
from tests.support.collector import CAPTURES, capture_files
from tracegrade import jsontext
from tracegrade.collector import Redaction, bodies, decode
from tracegrade.collector.encoding import as_request
from tracegrade.collector.ingestion import as_protobuf, ingest_batch
from tracegrade.collector.refusals import RefusalError
from tracegrade.collector.signals import ALL_SIGNALS, LOGS, METRICS, TRACES
from tracegrade.store import Store, connect

SLOW_SECONDS = 5
REDACTIONS = [Redaction(), Redaction(), Redaction(keys=["*name"], patterns=[r"\d{3}"])]
ODD_BYTES = [
    b"\xff" * 9 + b"\x01",
    b"\x00",
    b"\xff\xfe",
    b"\x80",
    b"\\ud83d",
    b'"',
    b"\\",
    b"token=",
]
ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 2**31, 2**63, 2**64, -(2**63), 10**400, 1e308, float("nan")),
    *("", "NaN", "-Infinity", "1e999", "0" * 32, "AAAA", "\ud83d", "\x00", "9" * 5000, "é"),
    *([], {}, [None], [[]], {"values": [{}]}, {"arrayValue": {}}, {"bytesValue": "="}),
    *('{"api_key": [1]}', "{'password': 'x", "?key=", '"\\"{', "SPAN_KIND_SERVER"),
]


def seeds(encoding):
    """Small requests by signal: one record of each capture's requests, and every field there is."""
    found = {signal: [] for signal in ALL_SIGNALS}
    for path in (
        path for name in CAPTURES for path in capture_files(name) if path.suffix != ".json"
    ):
        signal = LOGS if ".logs." in path.name else TRACES
        request = signal.message.FromString(path.read_bytes())
        for resource in getattr(request, signal.resources):
            for scope in getattr(resource, signal.scopes):
                del getattr(scope, signal.records)[1:]
        found[signal].append(request)
    found[TRACES] += [samples.full_traces()] * len(found[TRACES])
    found[LOGS] += [samples.full_logs()] * len(found[LOGS])
    found[METRICS].append(samples.metrics())
    encode = samples.as_json if encoding == "json" else lambda request: request.SerializeToString()
    return {signal: [*map(encode, requests)] for signal, requests in found.items()}


def mutate_bytes(body, chance):
    body = bytearray(body)
    for _ in range(chance.choice([1, 1, 2, 4])):
        at, length = chance.randrange(len(body) or 1), chance.randint(1, 16)
        odd, elsewhere = chance.choice(ODD_BYTES), chance.randrange(len(body) or 1)
        match chance.randrange(8):  # Most keep the length, or little would parse.
            case 0:
                del body[at : at + length]
            case 1:
                body[at:at] = body[elsewhere : elsewhere + length]
            case 2:
                body[at : at + length] = body[elsewhere : elsewhere + length]
            case 3 | 4:
                body[at : at + len(odd)] = odd
            case _:
                body[at : at + 1] = chance.randbytes(1)
    return bytes(body)


def mutate_json(body, chance):
    if chance.random() < 0.25:
        return mutate_bytes(body, chance)
    document = json.loads(body)
    places, containers = [], [document]
    for container in containers:
        for key in list(container) if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    for container, key in chance.choices(places, k=chance.choice([1, 1, 3])):
        other, other_key = chance.choice(places)
        borrowed = json.loads(json.dumps(other[other_key]))
        container[key] = chance.choice(ODD_VALUES) if chance.random() < 0.7 else borrowed
    return json.dumps(document).encode()


def try_one(store, body, signal, encoding, chance):
    """What became of a request. Raises if it is anything that a sender may not be told."""
    try:
        if chance.random() < 0.05:
            with bodies.InFlight(2**26).claim(2**26) as claim:
                codec = chance.choice(["gzip", "zstd"])
                packed = gzip.compress(body) if codec == "gzip" else pa.compress(body, codec)
                body = bodies.inflate(mutate_bytes(packed, chance), codec, claim)
        body = as_protobuf(body, signal, encoding)
        if signal is METRICS or chance.random() < 0.2:
            result = ingest_batch(store, [body], signal, chance.choice(REDACTIONS), imported=False)
            for failure in result.failures.values():
                raise failure
            return "stored"
        table = decode([body], signal=signal.name, imported=False)
    except RefusalError as refusal:
        assert 400 <= refusal.http_status < 500
        return "refused"
    table.validate(full=True)
    exported = jsontext.dumps(as_request(table, signal)).encode()
    again = decode([exported], signal=signal.name, encoding="json", imported=False)
    steady = [name for name in table.column_names if name != "position"]
    assert again.select(steady).equals(table.select(steady)), "the export differs"
    return "decoded"


def fuzz(folder, encoding, *, seed, go_on):
    """Outcomes by kind. Failing bodies are left in `folder`."""
    chance, outcomes, requests = random.Random(seed), Counter(), seeds(encoding)
    store = Store.open(folder / f"store-{encoding}", create=True)
    while go_on(outcomes.total()):
        (signal,) = chance.choices(ALL_SIGNALS, [12, 7, 1])
        mutate = mutate_json if encoding == "json" else mutate_bytes
        body = mutate(chance.choice(requests[signal]), chance)
        started = time.thread_time()
        try:
            outcome = try_one(store, body, signal, encoding, chance)
            assert time.thread_time() - started < SLOW_SECONDS, "it took too long"
        except (KeyboardInterrupt, SystemExit):
            raise
        except BaseException:  # A panic in ptars is no Exception.
            outcome, name = "failed", f"{outcomes.total()}.{signal.name}.{encoding}"
            (folder / name).write_bytes(body)
            print(folder / name, traceback.format_exc(), flush=True)
        outcomes[outcome] += 1
    with connect(store) as connection:
        for view in ("spans", "traces", "model_calls", "logs"):
            connection.sql(f"FROM {view}").to_arrow_table().validate(full=True)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("encodings", nargs="*", default=["protobuf", "json"])
    parser.add_argument("--minutes", type=float, default=10, help="for each encoding")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    arguments = parser.parse_args()
    folder, failed = Path(tempfile.mkdtemp(prefix="tracegrade-fuzz-")), 0
    for encoding in arguments.encodings:
        end = time.monotonic() + arguments.minutes * 60
        outcomes = fuzz(
            folder, encoding, seed=arguments.seed, go_on=lambda _, end=end: time.monotonic() < end
        )
        print(f"{encoding}, seed {arguments.seed}, in {folder}: {dict(outcomes)}", flush=True)
        failed += outcomes["failed"]
    raise SystemExit(1 if failed else 0)


if __name__ == "__main__":
    main()
