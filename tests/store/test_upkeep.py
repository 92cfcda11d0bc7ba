import logging
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from tests.support import otlp
from tests.support.collector import load_traces
from tests.support.stores import data_files, eventually, records, trace_numbers, traces, wire
from tracegrade.store import (
    Store,
    TableSpec,
    Upkeep,
    compact,
    compaction,
    connect,
    expiry,
    info,
    parquet,
    tidying,
    vacuum,
)
from tracegrade.store.spec import Derived

NUMBERS = TableSpec("numbers", pa.schema({"n": pa.int64(), "times": pa.int64()}), ranged=("n",))
START = datetime.fromtimestamp(otlp.EPOCH_NS // 10**9, UTC)


def multiplied(factor, version):
    def compute(rows):
        return pa.table({"times": pc.multiply(rows["n"], factor)})

    return replace(NUMBERS, derived=Derived(compute, version))


@contextmanager
def upkeep(store, **settings):
    running = Upkeep(store, tick=0.01, **settings)
    running.start()
    try:
        yield
    finally:
        running.stop()


def fill(store, numbers):
    for number in numbers:
        store.add_spans(traces([number]))


def test_compaction_changes_no_value(store):
    load_traces(store, "genkit-js")
    load_traces(store, "openllmetry")
    order = [("trace_id", "ascending"), ("span_id", "ascending")]
    before = store.spans.scan().sort_by(order)
    assert len(store.spans.files()) > 1
    compact(store)
    assert len(store.spans.files()) == 1
    assert store.spans.scan().sort_by(order).equals(before)


def test_row_groups_are_bounded_in_rows_and_in_bytes(store, monkeypatch):
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 10)
    monkeypatch.setattr(parquet, "ROW_GROUP_BYTES", 100_000)
    store.add_spans(traces(range(1, 26)))
    store.add_spans(traces(range(26, 46), attributes={"image": "x" * 30_000}))
    compact(store)
    (path,) = store.spans.files()
    layout = pq.read_metadata(path)
    groups = [layout.row_group(index) for index in range(layout.num_row_groups)]
    assert max(group.num_rows for group in groups) == 10
    assert max(group.total_byte_size for group in groups) < 160_000
    assert trace_numbers(store.spans) == [*range(1, 46)]


def test_writers_keep_a_store_tidy_with_no_collector(store, monkeypatch):
    monkeypatch.setattr(tidying, "_CLEAR_EVERY_SECONDS", 0)
    monkeypatch.setattr(tidying, "LOG_SECONDS", 0)
    monkeypatch.setattr(vacuum, "GRACE_SECONDS", 0)
    for number in range(250):
        Store.open("store").table(NUMBERS).append([{"n": number}])
    assert sorted(store.table(NUMBERS).scan()["n"].to_pylist()) == [*range(250)]
    assert len(data_files("store", "numbers")) <= compaction.FAN_IN
    assert len(list(Path("store/numbers/_delta_log").iterdir())) < 125


def test_a_row_is_copied_only_a_few_times_in_a_long_life():
    def file(number, size):
        ranges = {"n": (number, number)}
        return compaction.DataFile(f"{number}-{size}", size, 1, ranges, {}, 0, 2, {})

    files, copied, most_files = {}, 0, 0
    for number in range(20_000):
        files[number] = file(number, 100_000)
        for group in compaction.due(compaction.Snapshot(by_name=files), NUMBERS):
            size = sum(files.pop(old.ranges["n"][0]).size for old in group)
            files[group[0].ranges["n"][0]] = file(group[0].ranges["n"][0], size)
            copied += size
        most_files = max(most_files, len(files))
    assert copied <= 3 * 20_000 * 100_000
    assert most_files < 70


def test_a_merge_of_files_that_were_replaced_meanwhile_is_dropped(store):
    fill(store, [1, 2])
    other = Store.open("store")
    deleting = [lambda: other.spans.delete(pc.field("trace_id") == otlp.trace_hex(1))]
    files = store.spans.snapshot().files
    assert not compaction.merge(store.spans, files, on_part=lambda: deleting and deleting.pop()())
    assert trace_numbers(store.spans) == [2]
    assert len(data_files("store")) == 2


def test_replaced_and_orphaned_files_wait_out_the_grace_period(store, monkeypatch):
    fill(store, [1, 2])
    orphan = Path("store/spans", f"{time.time_ns() // 1000}-dead.parquet")
    orphan.write_bytes(b"half a file")
    Path("store/spans/notes.parquet").write_text("not ours")
    compact(store)
    started = vacuum.now_us()
    for minutes, files in [(60, 5), (69, 5), (71, 2)]:
        # An hour old already, but only now seen to be unused.
        monkeypatch.setattr(vacuum, "now_us", lambda at=started + minutes * 60 * 10**6: at)
        vacuum.vacuum(store.spans)
        assert len(data_files("store")) == files
    assert trace_numbers(store.spans) == [1, 2]


def test_a_new_version_of_derived_columns_is_refilled(store):
    store.table(multiplied(2, version=1)).append([{"n": 1}, {"n": 2}])
    upgraded = Store.open("store")
    table = upgraded.table(multiplied(3, version=2))
    assert info(upgraded).tables[0].outdated_files == 1
    with upkeep(upgraded):
        eventually(lambda: table.scan()["times"].to_pylist() == [3, 6])
    assert info(upgraded).tables[0].outdated_files == 0


def test_a_refill_can_be_forced(store):
    store.table(multiplied(2, version=1)).append([{"n": 1}])
    with_dialect = Store.open("store")
    table = with_dialect.table(multiplied(5, version=1))
    compact(with_dialect)
    assert table.scan()["times"].to_pylist() == [2]
    compact(with_dialect, refill=True)
    assert table.scan()["times"].to_pylist() == [5]


def test_nothing_is_deleted_by_age_unless_asked(store):
    with upkeep(store):
        fill(store, range(1, 21))
        eventually(lambda: len(store.spans.files()) < compaction.FAN_IN)
    assert trace_numbers(store.spans) == [*range(1, 21)]


def test_retention_removes_old_traces_and_their_files(store):
    now_ms = time.time() * 1000 - otlp.EPOCH_NS / 10**6
    day_ms = 86_400_000
    store.add_spans(wire(otlp.span(1, 1, at_ms=now_ms - 2 * day_ms), otlp.span(2, 1, at_ms=now_ms)))
    with upkeep(store, retention=timedelta(days=1), grace=timedelta(0)):
        eventually(lambda: trace_numbers(store.spans) == [2] and len(data_files("store")) == 1)


def test_retention_keeps_a_trace_whole_and_ignores_a_missing_clock(store):
    clockless = otlp.span(3, 1)
    clockless.start_time_unix_nano, clockless.end_time_unix_nano = 1000, 2000
    straddling = [otlp.span(2, 1, ms=5000), otlp.span(2, 2, parent=1)]
    store.add_spans(wire(otlp.span(1, 1), *straddling, clockless, otlp.span(4, 1, ms=None)))
    for trace in (1, 2, None):
        store.add_logs(records("said", trace=trace))
    expiry.expire(store, START + timedelta(seconds=1), lambda: None)
    assert trace_numbers(store.spans) == [2, 2, 3]
    assert (trace_numbers(store.logs), trace_numbers(store.open_spans)) == ([2], [])
    expiry.expire(store, datetime.now(UTC), lambda: None)
    assert trace_numbers(store.spans) == []


def test_a_corrupt_file_holds_up_no_other_table(store, caplog):
    store.has_upkeep = True
    fill(store, range(1, 21))
    data_files("store")[0].write_text("junk")
    with caplog.at_level(logging.WARNING), upkeep(store):
        for number in range(20):
            store.table(NUMBERS).append([{"n": number}])
        eventually(lambda: len(store.table(NUMBERS).files()) < compaction.FAN_IN)
        eventually(lambda: "Upkeep could not merge spans" in caplog.text)


@pytest.mark.parametrize("count", ["sql", "scan"])
def test_readers_see_each_commit_once_while_two_upkeeps_run(store, count):
    other, reader = Store.open("store"), Store.open("store")
    connection = connect(reader)

    def numbers():
        if count == "scan":
            return trace_numbers(reader.spans)
        found = connection.execute("select trace_id from spans").fetchall()
        return sorted(int(trace_id, 16) for (trace_id,) in found)

    with upkeep(store), upkeep(other), ThreadPoolExecutor() as pool:
        writing = pool.submit(fill, store, range(1, 121))
        while not writing.done():
            seen = numbers()
            assert seen == [*range(1, len(seen) + 1)]
        writing.result()
        eventually(lambda: len(store.spans.files()) < compaction.FAN_IN)
    assert numbers() == [*range(1, 121)]
