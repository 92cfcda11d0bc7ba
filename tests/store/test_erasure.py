import threading
import time
from datetime import UTC, datetime

import pyarrow as pa
import pytest

from tests.support import otlp
from tests.support.stores import data_files, everything_in, records, trace_numbers, traces, wire
from tracegrade.errors import UsageError
from tracegrade.store import Store, Upkeep, compact, delete_traces, erasure, verify

SECRET, KEPT = "diagnosis-of-ada", "weather-in-oslo"
ADA = {"session.id": "session-ada", "tracegrade.label": "label-ada"}
FIRST = otlp.trace_hex(0xADA1ADA1ADA1)
LATER_MS = 3_600_000


@pytest.fixture(autouse=True)
def _no_wait(monkeypatch):
    monkeypatch.setattr(erasure, "QUERY_SECONDS", 0)


def copy_into_every_linked_table(store, trace_id, text):
    """A row in each table that can hold content of traces, with `text` wherever content goes."""
    traces_own = (store.spans, store.open_spans, store.logs)
    linked = [t for t in store.tables() if t.spec.trace_column and t not in traces_own]
    assert {"results", "judge_replies", "datasets"} <= {table.spec.name for table in linked}
    for table in linked:
        spec = table.spec
        row = {f.name: text for f in spec.schema if f.type == pa.string()}
        row |= {name: "id" for name in spec.ranged if name in row}
        is_list = pa.types.is_list(spec.schema.field(spec.trace_column).type)
        row[spec.trace_column] = [otlp.trace_hex(999), trace_id] if is_list else trace_id
        table.append([row])
    return linked


def fill(store):
    """Ada's trace and another, in live files, replaced files and an orphan."""
    ada = int(FIRST, 16)
    store.add_spans(
        wire(
            otlp.span(ada, 2, SECRET, {"prompt": SECRET}, parent=1, error=SECRET),
            otlp.span(2, 1, KEPT, {"session.id": "other"}, at_ms=LATER_MS),
            otlp.span(ada, 3, SECRET, parent=1, ms=None),
        )
    )
    store.add_spans(wire(otlp.span(ada, 1, "root", ADA)))
    store.add_logs(records(SECRET, trace=ada))
    copy_into_every_linked_table(store, FIRST.upper(), SECRET)
    linked = copy_into_every_linked_table(store, otlp.trace_hex(2), KEPT)
    compact(store)
    orphan = data_files("store")[0].with_name(f"{time.time_ns() // 1000}-dead.parquet")
    orphan.write_text(SECRET)
    return linked


@pytest.mark.parametrize(
    "selection",
    [
        {"trace_ids": [FIRST.upper()]},
        {"session": "session-ada"},
        {"label": "label-ada"},
        {"older_than": datetime.fromtimestamp(otlp.EPOCH_NS / 10**9 + 60, UTC)},
    ],
    ids=lambda selection: next(iter(selection)),
)
def test_no_byte_of_a_deleted_trace_is_left(store, selection):
    linked = fill(store)
    assert everything_in("store").count(SECRET.encode()) > 10
    deletion = delete_traces("store", **selection)
    assert (deletion.traces, deletion.rows["spans"], deletion.rows["results"]) == (1, 2, 1)
    left = everything_in("store").lower()
    assert [text for text in (SECRET, FIRST, *ADA.values()) if text.encode() in left] == []
    assert trace_numbers(store.spans) == [2]
    assert [len(table.scan()) for table in linked] == [1] * len(linked)
    assert verify(store).problems == []


def test_a_dry_run_counts_the_same_and_changes_nothing(store):
    fill(store)
    before = everything_in("store")
    counted = delete_traces(store, label="label-ada", dry_run=True)
    assert everything_in("store") == before
    assert delete_traces(store, label="label-ada") == counted


def test_deleting_beside_a_busy_writer_and_its_upkeep_loses_nothing_else(store, monkeypatch):
    monkeypatch.setattr(erasure, "QUERY_SECONDS", 0.3)
    written, stopping, upkeep = [], threading.Event(), Upkeep(store, tick=0.01)

    def write():
        while not stopping.is_set():
            store.add_spans(traces([1000 + len(written)]))
            written.append(1000 + len(written))

    writer = threading.Thread(target=write)
    upkeep.start()
    writer.start()
    try:
        for number in range(1, 4):
            store.add_spans(traces([number], name=SECRET, attributes=ADA))
            assert delete_traces(Store.open("store"), session="session-ada").traces == 1
            assert SECRET.encode() not in everything_in("store")
    finally:
        stopping.set()
        writer.join()
        upkeep.stop()
    assert trace_numbers(store.spans) == written


def test_a_resources_label_counts_only_where_the_trace_has_none(store):
    spans = otlp.span(1, 1), otlp.span(2, 1), otlp.span(2, 2, attributes={"tracegrade.label": "b"})
    store.add_spans(wire(*spans, resource={"tracegrade.label": "a"}))
    delete_traces(store, label="a")
    assert trace_numbers(store.spans) == [2, 2]


def test_conditions_narrow_each_other(store):
    store.add_spans(traces([1, 100], attributes=ADA))
    store.add_spans(traces([2]))
    cutoff = datetime.fromtimestamp(otlp.EPOCH_NS / 10**9 + 50, UTC)
    delete_traces(store, label="label-ada", older_than=cutoff)
    assert trace_numbers(store.spans) == [2, 100]


def test_a_sessions_log_records_go_even_without_spans(store):
    store.add_logs(records(SECRET, attributes=ADA))
    store.add_logs(records(SECRET, trace=5, attributes=ADA))
    store.add_logs(records(KEPT))
    assert delete_traces(store, session="session-ada").rows == {"logs": 2}
    assert store.logs.scan()["body"].to_pylist() == [KEPT]


def test_an_evaluators_trace_goes_with_the_trace_that_it_graded(store):
    def grading(trace, graded, text):
        about = {"tracegrade.origin": "evaluator", "input": f'{{"traceIds": ["{graded}"]}}'}
        return otlp.span(trace, 1, attributes=about), otlp.span(trace, 2, text, parent=1)

    store.add_spans(traces([1], name=SECRET))
    store.add_spans(wire(*grading(7, otlp.trace_hex(1), SECRET), *grading(8, FIRST, KEPT)))
    delete_traces(store, trace_ids=[otlp.trace_hex(1)])
    assert trace_numbers(store.spans) == [8, 8]


def test_reruns_of_a_trace_go_with_it_and_so_do_their_scored_rows(store):
    store.add_spans(traces([1, 2], name=SECRET))
    for rerun, source in [(11, 1), (12, 2), (21, 11)]:
        made_from = {"tracegrade.source_traces": f"{FIRST} {otlp.trace_hex(source)}"}
        store.add_spans(traces([rerun], attributes=made_from))
    copy_into_every_linked_table(store, otlp.trace_hex(21), SECRET)
    assert delete_traces(store, trace_ids=[otlp.trace_hex(1)]).rows["results"] == 1
    assert trace_numbers(store.spans) == [2, 12]


def test_copies_go_even_after_retention_has_taken_the_spans(store):
    copy_into_every_linked_table(store, FIRST, SECRET)
    delete_traces(store, trace_ids=[FIRST])
    assert SECRET.encode() not in everything_in("store")


def test_an_interrupted_deletion_is_finished_by_running_it_again(store, monkeypatch):
    fill(store)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(erasure.vacuum, "sweep", lambda *args: 1 / 0)
        delete_traces(store, label="label-ada")
    with pytest.raises(UsageError, match="Unknown label"):
        delete_traces(store, label="label-ada")
    assert SECRET.encode() not in everything_in("store")


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({}, "Say what to delete"),
        ({"label": "label-adda"}, "Did you mean 'label-ada'"),
        ({"session": ""}, "Unknown session"),
        ({"trace_ids": ["abc"]}, "not a trace id"),
        ({"trace_ids": [FIRST]}, "holds nothing of trace"),
        ({"older_than": "30"}, "not a time"),
    ],
)
def test_a_mistake_deletes_nothing(store, selection, message):
    store.add_spans(traces([1], attributes=ADA))
    with pytest.raises(UsageError, match=message):
        delete_traces(store, **selection)
    assert trace_numbers(store.spans) == [1]
