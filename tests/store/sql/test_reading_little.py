"""What a query reads, counted on the file system through which S3 stores are read."""

import pytest

from benchmarks import load
from tests.support.calls import ask
from tracegrade.collector import ingest
from tracegrade.store import Store, connect
from tracegrade.store.sql.connection import open_views
from tracegrade.store.sql.files import StoreFiles


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("loaded") / "store", create=True)
    for seed in range(8):
        ingest(store, load.requests(4000, seed=seed))
    return store


def share_read(store, query):
    files = StoreFiles(store)
    assert ask(open_views(store, files, {"threads": 4}), query) == ask(connect(store), query) != []
    return files.bytes_read / sum(file.size for file in store.spans.snapshot().files)


@pytest.mark.parametrize(
    ("query", "most"),
    [
        ("SELECT name, count(*) FROM spans GROUP BY ALL ORDER BY ALL", 0.04),
        ("SELECT model, sum(input_tokens) FROM model_calls GROUP BY ALL ORDER BY ALL", 0.3),
        ("SELECT sum(hash(attributes)) FROM spans", 1.05),
    ],
)
def test_only_the_needed_columns_are_read(loaded, query, most):
    assert share_read(loaded, query) < most


@pytest.mark.parametrize("view", ["spans", "model_calls", "traces"])
def test_a_trace_id_reaches_every_scan(loaded, view):
    connection = connect(loaded)
    [(trace,)] = ask(connection, "SELECT min(trace_id) FROM spans")
    query = f"FROM {view} WHERE trace_id = '{trace}' ORDER BY ALL"
    assert share_read(loaded, query) < 0.3
    [(_, plan)] = ask(connection, f"EXPLAIN (FORMAT JSON) {query}")
    # The one other scan looks for a twin in another trace, and stops unless this is a lone call.
    assert plan.count(f"trace_id = '{trace}'") == plan.count('"Function": "READ_PARQUET"') - 1
