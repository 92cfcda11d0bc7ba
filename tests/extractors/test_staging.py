import random

import pytest

from benchmarks import load
from tracegrade.collector import decode
from tracegrade.extractors import extract_rows, planning, staging
from tracegrade.store import Store, compact, parquet


@pytest.mark.parametrize("is_compacted", [False, True])
def test_spans_in_no_order_are_read_in_few_passes_and_give_the_same_rows(monkeypatch, is_compacted):
    monkeypatch.setattr(planning, "CHUNK_BYTES", 400_000)
    monkeypatch.setattr(parquet, "ROW_GROUP_ROWS", 160)
    passes, stage = [], staging._stage
    monkeypatch.setattr(staging, "_stage", lambda *given: passes.append(1) or stage(*given))
    spans = decode(load.requests(3200))
    rows = {}
    for name, order in (
        ("tidy", range(3200)),
        ("mixed", random.Random(1).sample(range(3200), 3200)),
    ):
        store = Store.open(name, create=True)
        for start in range(0, 3200, 160):
            store.add_spans(spans.take(list(order[start : start + 160])))
        if is_compacted:
            compact(store)
        rows[name] = list(extract_rows(store).rows())
        assert bool(passes) == (name == "mixed")
    assert len(rows["tidy"]) == 800
    assert rows["mixed"] == rows["tidy"]
    assert len(passes) == 1
