import gc
import json
from pathlib import Path

import pytest

from tests.support import otlp
from tests.support.collector import post, serving
from tests.support.commands import tracegrade
from tests.support.stores import data_files, everything_in, trace_numbers, traces
from tracegrade.store import Store


@pytest.mark.parametrize("command", ["info", "compact", "verify", "delete --label x"])
def test_a_missing_store_is_refused(command):
    assert "no store at .tracegrade" in tracegrade(*f"store:{command}".split(), expect=2).stderr
    assert not Path(".tracegrade").exists()


def test_compact_frees_space_only_when_nobody_else_has_the_store_open():
    for number in (1, 2):
        Path(f"{number}.binpb").write_bytes(otlp.request([otlp.span(number, 1)]))
        tracegrade("import", f"{number}.binpb", "--store", "store")
    reader = Store.open("store")
    assert "kept for running queries" in tracegrade("store:compact", "--store", "store").stderr
    assert len(data_files("store")) == 3
    del reader
    gc.collect()
    tracegrade("store:compact", "--store", "store")
    (spans,) = json.loads(tracegrade("store:info", "--store=store", "--format=json").stdout)[
        "tables"
    ]
    (file,) = data_files("store")
    assert (spans["rows"], spans["bytes"], spans["unused_bytes"]) == (2, file.stat().st_size, 0)


def test_verify_exits_with_1_on_damage(store):
    store.add_spans(traces([1]))
    assert "no problems" in tracegrade("store:verify", "--store", "store").stdout
    data_files("store")[0].unlink()
    assert "is missing" in tracegrade("store:verify", "--store", "store", expect=1).stdout


def test_delete_leaves_no_copy_while_a_collector_runs(store):
    def send(*spans):
        assert post(collector.url, otlp.request(spans)).status == 200

    with serving(store.location) as collector:
        for number in range(1, 41):
            private = {"session.id": "ada", "prompt": "diagnosis-of-ada"}
            send(otlp.span(number, 1, attributes=private), otlp.span(100 + number, 1))
        done = tracegrade("store:delete", "--store", "store", "--session", "ada")
        assert done.stdout == "Deleted 40 traces (rows: spans 40).\n"
        assert b"diagnosis-of-ada" not in everything_in("store")
        send(otlp.span(101, 1), otlp.span(141, 1))
    assert trace_numbers(store.spans) == [*range(101, 142)]
