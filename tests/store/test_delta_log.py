import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import polars
import pyarrow as pa
import pytest
from deltalake import DeltaTable, QueryBuilder, TableFeatures

from tests.support.collector import load_traces
from tests.support.stores import trace_numbers, traces
from tracegrade.errors import UsageError
from tracegrade.store import Store, TableSpec, compact, delete_traces, delta_log
from tracegrade.store.delta_log import DamagedStoreError
from tracegrade.store.folder import Folder

COUNTS = TableSpec("counts", pa.schema({"n": pa.int64()}), key=("n",), ranged=("n",))
WIDER = replace(COUNTS, schema=COUNTS.schema.append(pa.field("word", pa.string())))
LOG = Path("store/spans/_delta_log")


@pytest.fixture(autouse=True)
def _frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(delta_log, "CHECKPOINT_EVERY", 5)


def fill(store, numbers):
    for number in numbers:
        store.add_spans(traces([number]))


def ask_deltalake(table, query):
    builder = QueryBuilder().register("t", DeltaTable(table.folder.url()))
    return pa.table(builder.execute(query).read_all()).to_pylist()


def test_deltalake_and_polars_read_the_same_rows_through_a_tables_whole_life(store):
    def check():
        for table in (store.spans, store.logs):
            theirs = ask_deltalake(table, "select trace_id, attributes from t")
            ours = table.scan(["trace_id", "attributes"]).to_pylist()
            assert sorted(map(str, theirs)) == sorted(map(str, ours)) != []
            in_polars = polars.read_delta(table.folder.url())["trace_id"]
            assert sorted(in_polars) == sorted(row["trace_id"] for row in ours)

    load_traces(store, "otel-openai-logs")
    check()
    fill(store, range(1, 24))
    store.seal()
    check()
    delete_traces("store", trace_ids=[f"{3:032x}"])
    check()
    compact(store, grace=timedelta(0))
    assert not (LOG / f"{0:020d}.json").exists()
    check()


def test_deltalake_skips_no_file_wrongly_by_our_statistics(store):
    store.add_spans(traces([1], ms=0.123))
    (end,) = store.spans.scan(["end_time"])["end_time"].to_pylist()
    query = f"select count(*) n from t where end_time = timestamp '{end.isoformat()}'"
    assert ask_deltalake(store.spans, query) == [{"n": 1}]


def test_a_checkpoint_by_another_engine_is_read(store):
    fill(store, [1, 2])
    sealed = store.seal()
    DeltaTable("store/spans").create_checkpoint()
    store.spans.log.clean(0)
    reopened = Store.open("store")
    assert (trace_numbers(reopened.spans), reopened.seal()) == ([1, 2], sealed)


@pytest.mark.parametrize("feature", [TableFeatures.DeletionVectors, TableFeatures.ChangeDataFeed])
def test_a_table_whose_protocol_another_engine_raised_is_refused(store, feature):
    fill(store, [1])
    DeltaTable("store/spans").alter.add_feature(feature, allow_protocol_versions_increase=True)
    for attempt in (lambda: fill(store, [2]), Store.open("store").spans.scan):
        with pytest.raises(UsageError, match="switched on Delta Lake features"):
            attempt()
    assert len(list(LOG.parent.glob("*.parquet"))) == 1


def test_a_writer_that_slept_through_a_clean_up_catches_up(store):
    fill(store, [1])
    other = Store.open("store")
    fill(other, range(2, 14))
    assert other.spans.log.clean(0)
    assert store.add_spans(traces([5, 14])) == (1, 1)
    assert trace_numbers(Store.open("store").spans) == [*range(1, 15)]


@pytest.mark.parametrize("earlier", [[], [100]])
def test_a_commit_into_a_cleaned_gap_is_not_acknowledged(store, monkeypatch, earlier):
    fill(store, earlier)
    create = Folder.create

    def stall_then_create(folder, name, content):
        monkeypatch.setattr(Folder, "create", create)
        other = Store.open("store")
        fill(other, range(2, 14))
        other.spans.log.clean(0)
        return create(folder, name, content)

    monkeypatch.setattr(Folder, "create", stall_then_create)
    with pytest.raises(OSError, match="stalled"):
        store.add_spans(traces([1]))
    assert store.add_spans(traces([1])) == (1, 0)
    assert trace_numbers(Store.open("store").spans) == [*range(1, 14), *earlier]


def test_a_commit_whose_reply_was_lost_is_recognised(store, monkeypatch):
    fill(store, [1])
    create = Folder.create
    monkeypatch.setattr(Folder, "create", lambda *args: create(*args) and create(*args))
    assert store.add_spans(traces([2])) == (1, 0)
    assert trace_numbers(store.spans) == [1, 2]


def test_a_later_release_adds_a_column_and_an_earlier_one_keeps_it(store):
    store.table(COUNTS).append([{"n": 1}])
    wider = Store.open("store").table(WIDER)
    wider.append([{"n": 2, "word": "two"}])
    store.table(COUNTS).append([{"n": 3}])
    compact(store)
    expected = [{"n": 1, "word": None}, {"n": 2, "word": "two"}, {"n": 3, "word": None}]
    assert len(wider.files()) == 1
    assert wider.scan().sort_by("n").to_pylist() == expected
    assert ask_deltalake(wider, "select * from t order by n") == expected


@pytest.mark.parametrize(
    "damage",
    [
        lambda: (LOG / f"{6:020d}.json").unlink(),
        lambda: (LOG / f"{7:020d}.json").write_text('{"add": {"pa'),
        lambda: (LOG / f"{7:020d}.json").write_text(""),
        lambda: (LOG / f"{5:020d}.checkpoint.parquet").write_text("junk"),
        lambda: shutil.rmtree(LOG),
    ],
)
def test_a_damaged_log_is_an_error_and_never_a_shorter_table(store, damage):
    fill(store, range(1, 8))
    damage()
    with pytest.raises(DamagedStoreError, match="is damaged"):
        Store.open("store").spans.scan()
    with pytest.raises(DamagedStoreError):
        compact("store", grace=timedelta(0))
    assert len(list(LOG.parent.glob("*.parquet"))) == 7
