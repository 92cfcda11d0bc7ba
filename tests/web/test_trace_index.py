import random
from datetime import timedelta

import pytest

from tests.support import otlp
from tests.support.stores import wire
from tests.web import sample
from tracegrade.prices import Price
from tracegrade.store import Store, compact, delete_traces
from tracegrade.store.price_table import set_price
from tracegrade.web.data import trace_index
from tracegrade.web.data.trace_index import TraceIndex


def assert_current(index):
    with index.cursor() as cursor:
        kept, true = (
            cursor.execute(f"FROM {name} ORDER BY trace_id").fetchall()
            for name in ("indexed", "all_traces")
        )
    assert kept == true
    return len(kept)


@pytest.mark.parametrize("settling", [timedelta(0), timedelta(hours=1), timedelta(hours=-1)])
def test_it_equals_the_view_however_spans_arrive(tmp_path, monkeypatch, settling):
    monkeypatch.setattr(trace_index, "_SETTLING", settling)
    store = Store.open(tmp_path / "store", create=True)
    index = TraceIndex(store)
    assert assert_current(index) == 0
    spans = [s for n in range(1, 7) for s in sample.rag_trace(n, "q", "a", at_ms=n * 5000)]
    spans.append(otlp.span(3, 1, "qaFlow", at_ms=15_000, ms=None))
    random.Random(4).shuffle(spans)
    for start in range(0, len(spans), 5):
        store.add_spans(wire(*spans[start : start + 5]))
        assert_current(index)
    assert assert_current(index) == 6


def test_it_follows_compaction_prices_and_deletion(tmp_path):
    store = Store.open(tmp_path / "store", create=True)
    index = TraceIndex(store)
    for number in (1, 2, 3):
        store.add_spans(wire(*sample.rag_trace(number, "q", "a", model="own")))
    assert_current(index)
    compact(store)
    assert_current(index)
    set_price(store, Price("own", input=1, output=2))
    assert_current(index)
    delete_traces(store, trace_ids=[otlp.trace_hex(2)])
    assert assert_current(index) == 2
