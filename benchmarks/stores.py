"""Compacted stores of the standard load, built once for all the benchmarks that read them."""

import fcntl
import shutil
import zlib
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import load
from tracegrade.collector import decode
from tracegrade.store import Store, compact, trace_tables
from tracegrade.store.spec import with_columns

#: Generating text is slow, so larger stores repeat this many spans with other ids and times.
_GENERATED_SPANS = 100_000


def standard_store(scratch: Path, spans: int) -> Path:
    """The folder of a store with this many spans. It is shared: copy it before writing to it."""
    spec = trace_tables.SPANS
    layout = zlib.crc32(f"{spec.schema}{spec.revision}".encode())
    path = scratch / f"standard-{spans}-{layout:08x}"
    with (scratch / f"standard-{spans}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            for outdated in scratch.glob(f"standard-{spans}-*"):
                shutil.rmtree(outdated)
            draft = path.with_suffix(".draft")
            _fill(Store.open(draft, create=True), spans)
            compact(draft, grace=timedelta(0))
            draft.rename(path)
    return path


def wire_tables(spans: int) -> Iterator[pa.Table]:
    """`spans` decoded spans of the standard load, oldest first."""
    generated = decode(load.requests(min(spans, _GENERATED_SPANS))).combine_chunks()
    times = pc.min_max(generated["start_time"].cast(pa.int64())).as_py()
    copies = -(-spans // len(generated))
    for copy in range(copies):
        earlier_us = (copies - 1 - copy) * (times["max"] - times["min"])
        yield _copy(generated.slice(0, spans - copy * len(generated)), copy, earlier_us)


def _fill(store: Store, spans: int) -> None:
    for table in wire_tables(spans):
        store.add_spans(table)


def _copy(spans: pa.Table, number: int, earlier_us: int) -> pa.Table:
    attributes = spans["attributes"].combine_chunks()
    sessions = pc.replace_substring(attributes.items, "s-0-", f"s-{number}-")
    changed = {
        "trace_id": pc.utf8_replace_slice(spans["trace_id"], 28, 32, f"{number:04x}"),
        "attributes": pa.MapArray.from_arrays(attributes.offsets, attributes.keys, sessions),
    }
    for name in ("start_time", "end_time"):
        changed[name] = pc.subtract(spans[name], pa.scalar(earlier_us, pa.duration("us")))
        changed[f"{name}_ns"] = pc.subtract(spans[f"{name}_ns"], earlier_us * 1000)
    return with_columns(spans, pa.table(changed))
