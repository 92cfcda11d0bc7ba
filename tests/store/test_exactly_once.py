import errno
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pyarrow.compute as pc
import pytest

from tests.support import otlp
from tests.support.commands import REPOSITORY
from tests.support.stores import data_files, records, trace_numbers, traces, wire
from tracegrade.store import Store, compact, keys, parquet, verify
from tracegrade.store.folder import Folder


@pytest.fixture
def as_if_large(monkeypatch):
    """Only files whose times overlap are searched, and few keys fit in the cache."""
    monkeypatch.setattr(keys, "_SMALL_TABLE_ROWS", 0)
    monkeypatch.setattr(keys, "CACHED_KEYS", 50)


def while_writing(monkeypatch, interfere):
    """Call `interfere` once, between the writing of a file and its commit."""
    write_file = parquet.write_file

    def write_then_interfere(*args, **kwargs):
        monkeypatch.setattr(parquet, "write_file", write_file)
        file = write_file(*args, **kwargs)
        interfere()
        return file

    monkeypatch.setattr(parquet, "write_file", write_then_interfere)


def test_a_copy_with_another_end_time_is_known_after_a_restart(store, as_if_large):
    store.add_spans(traces([1, 2]))
    assert Store.open("store").add_spans(traces([2, 3], ms=60_000)) == (1, 1)
    assert trace_numbers(store.spans) == [1, 2, 3]


def test_a_resent_span_is_stored_once(store):
    assert store.add_spans(traces([1, 2, 2])) == (2, 1)
    assert store.add_spans(traces([2, 3])) == (1, 1)
    assert Store.open("store").add_spans(traces([1, 2, 3])) == (0, 3)
    assert trace_numbers(store.spans) == [1, 2, 3]


def test_identity_is_both_ids_and_not_the_time(store):
    store.add_spans(wire(otlp.span(1, 7)))
    again = wire(otlp.span(2, 7), otlp.span(1, 8), otlp.span(1, 7, at_ms=10**7))
    assert Store.open("store").add_spans(again) == (2, 1)


def test_resent_log_records_add_nothing_but_equal_chunks_stay(store):
    assert store.add_logs(records("la", "la", trace=1)) == (2, 0)
    assert Store.open("store").add_logs(records("la", "la", trace=1)) == (0, 2)


def test_an_unfinished_span_waits_in_its_own_table_until_it_finishes(store):
    assert store.add_spans(wire(otlp.span(1, 1, ms=None), otlp.span(2, 1, ms=None))) == (2, 0)
    assert store.add_spans(wire(otlp.span(1, 1), otlp.span(2, 1, ms=None))) == (1, 1)
    compact(store)
    assert (trace_numbers(store.spans), trace_numbers(store.open_spans)) == ([1], [2])


def test_the_cache_stays_bounded_and_misses_nothing(store, as_if_large):
    chance, sent = random.Random(1), set()
    for _ in range(60):
        first = chance.randrange(1, 400)
        batch = {*range(first, first + 12), chance.randrange(1, 400)}
        assert store.add_spans(traces(batch)).new == len(batch - sent)
        sent |= batch
        assert store.spans._appender._keys._size() <= 50 + len(batch)
    assert trace_numbers(store.spans) == sorted(sent)


def test_files_from_other_times_are_not_opened(store, as_if_large):
    store.add_spans(traces([1, 2]))
    data_files("store")[0].unlink()
    assert Store.open("store").add_spans(traces([100])) == (1, 0)


def test_a_writer_that_loses_the_race_leaves_out_what_the_winner_stored(store, monkeypatch):
    while_writing(monkeypatch, lambda: Store.open("store").add_spans(traces([2, 3])))
    assert store.add_spans(traces([1, 2])) == (1, 1)
    assert trace_numbers(store.spans) == [1, 2, 3]
    assert len(data_files("store")) == 2


def test_no_span_is_added_behind_a_seal(store, monkeypatch):
    other, seals = Store.open("store"), []
    assert other.seal() is None

    def overtake():
        other.add_spans(traces([2]))
        seals.append(other.seal())

    while_writing(monkeypatch, overtake)
    store.add_spans(traces([1]))
    later = store.spans.scan(["trace_id"], pc.field("received_at") > seals[0])
    assert later["trace_id"].to_pylist() == [otlp.trace_hex(1)]
    assert other.seal() > seals[0]


def test_a_file_swept_before_its_commit_is_written_again(store, monkeypatch):
    while_writing(monkeypatch, lambda: compact("store", grace=timedelta(0)))
    assert store.add_spans(traces([1])) == (1, 0)
    assert trace_numbers(store.spans) == [1]


def test_a_file_swept_before_it_is_finished_is_written_again(store, monkeypatch):
    store.add_spans(traces([1]))
    sync = Folder.sync

    def sweep_then_sync(folder, name=""):
        monkeypatch.setattr(Folder, "sync", sync)
        compact("store", grace=timedelta(0))
        sync(folder, name)

    monkeypatch.setattr(Folder, "sync", sweep_then_sync)
    assert store.add_spans(traces([2])) == (1, 0)
    assert trace_numbers(store.spans) == [1, 2]


def test_threads_with_overlapping_batches_count_each_span_as_new_once(store):
    batches = [traces(range(start, start + 20)) for start in range(1, 200, 5)]
    with ThreadPoolExecutor(6) as pool:
        assert sum(added.new for added in pool.map(store.add_spans, batches)) == 215
    assert trace_numbers(store.spans) == [*range(1, 216)]


WRITER = """
import sys
from tests.support.stores import traces
from tracegrade.store import Store, keys
keys._SMALL_TABLE_ROWS = 0
store = Store.open(sys.argv[1])
print("ready", flush=True)
input()
for first in range(1, 600, 5):
    store.add_spans(traces(range(first, first + int(sys.argv[2]))))
    print(first, flush=True)
"""


def test_processes_that_race_and_die_store_each_span_once(store):
    writers = [
        subprocess.Popen(
            [sys.executable, "-c", WRITER, store.location, str(size)],
            cwd=REPOSITORY,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for size in (5, 7, 10)
    ]
    assert [writer.stdout.readline() for writer in writers] == ["ready\n"] * 3
    for writer in writers:
        print(file=writer.stdin, flush=True)
    acknowledged = [int(writers[2].stdout.readline()) for _ in range(40)]
    writers[2].kill()
    assert set(trace_numbers(store.spans)) >= set(range(1, acknowledged[-1] + 10))
    for writer in writers:
        writer.communicate()
    assert [writer.returncode for writer in writers[:2]] == [0, 0]
    assert trace_numbers(store.spans) == [*range(1, 603)]
    assert verify(store).problems == []


def test_the_file_and_its_name_are_synced_before_the_commit_and_that_after(store, monkeypatch):
    store.add_spans(traces([1]))
    steps, fsync, link = [], os.fsync, os.link

    def name_of(descriptor):
        inode = os.fstat(descriptor).st_ino
        return next(p.name for p in Path("store").rglob("*") if p.stat().st_ino == inode)

    monkeypatch.setattr(os, "fsync", lambda fd: (steps.append(name_of(fd)), fsync(fd)))
    monkeypatch.setattr(os, "link", lambda *paths: (steps.append("commit"), link(*paths)))
    store.add_spans(traces([2]))
    assert steps[0] == data_files("store")[1].name
    assert [steps[1], steps[2][:6], *steps[3:]] == ["spans", ".draft", "commit", "_delta_log"]


@pytest.mark.parametrize("failing", range(4))
def test_a_failed_sync_is_never_acknowledged_and_a_retry_stores_once(store, monkeypatch, failing):
    store.add_spans(traces([1]))
    calls, fsync = iter(range(100)), os.fsync

    def sometimes_full(descriptor):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", sometimes_full)
    with pytest.raises(OSError, match="No space"):
        store.add_spans(traces([2]))
    store.add_spans(traces([2]))
    assert trace_numbers(store.spans) == [1, 2]
    assert len(data_files("store")) == 2
