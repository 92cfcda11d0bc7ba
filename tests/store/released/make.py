"""Write a small store with every table filled, for all later versions to open.

    python -m tests.store.released.make NAME

Run it once for each release that changes what is stored. A store that is here is never made again.
"""

import shutil
import sys
import tempfile
from contextlib import chdir
from datetime import timedelta
from pathlib import Path
from unittest import mock

from tests.store.released.contents import (
    FLOW_TRACE,
    JUDGE,
    LATE_SPANS,
    ROWS,
    SPANS,
    UNFINISHED,
    WATCH,
    judging,
    rows,
)
from tests.support import otlp
from tests.support.commands import REPOSITORY
from tests.support.stores import everything_in, records
from tracegrade import evaluation
from tracegrade.collector import ingest
from tracegrade.evaluation.runs import records as run_records
from tracegrade.prices import Price
from tracegrade.store import Store, compact
from tracegrade.store.price_table import set_price


def fill(store):
    for span in [*SPANS, UNFINISHED]:
        ingest(store, [otlp.request([span], resource={"service.name": "bakery"})], imported=True)
    store.add_logs(records("The oven is hot.", trace=1))
    set_price(store, Price("house-model", input=1000, output=2000))

    evaluation.create_dataset("questions", ROWS[:1], target="qaFlow", store=store)
    evaluation.add_examples("questions", ROWS[1:], store=store)
    with judging():
        metrics = ["exact_match", "answer_accuracy"]
        options = evaluation.ScoringOptions(evaluators=metrics, judge=JUDGE, name="main")
        evaluation.eval_run(rows(), options, store=store)
    evaluation.mark_case(store, "main", "rye", False, "Too hot")
    evaluation.mark_trace(store, FLOW_TRACE, True)
    evaluation.eval_watch(**WATCH, store=store)

    # So that the spans' log has a checkpoint, and an entry after it.
    compact(store, grace=timedelta(0))
    ingest(store, [otlp.request(LATE_SPANS)], imported=True)


def main(name):
    target = Path(__file__).parent / name
    # A run records where it ran.
    anywhere = mock.patch.object(run_records, "_this_host", lambda: "somewhere")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), anywhere:
        store = Store.open("store", create=True)
        fill(store)
        assert [table.spec.name for table in store.tables() if not table.snapshot().rows] == []
        written = everything_in("store")
        for private in (scratch, str(REPOSITORY), str(Path.home())):
            assert private.encode() not in written, private
        # The store's own .gitignore would hide it from git.
        shutil.copytree("store", target, ignore=shutil.ignore_patterns(".*"))


if __name__ == "__main__":
    main(sys.argv[1])
