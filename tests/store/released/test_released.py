"""A store that any release wrote opens whole, and can be written to."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from tests.store.released import contents
from tests.store.released.contents import ANSWER, FLOW_TRACE, PASSAGE, QUESTION
from tests.support import otlp
from tests.support.calls import ask
from tests.support.otlp_receiver import Inbox
from tracegrade import evaluation
from tracegrade.collector import export, ingest
from tracegrade.extractors import Selection, extract_rows, load_trace
from tracegrade.store import Store, compact, connect, delete_traces, info, verify

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/tracegrade.json"))
TABLE_ROWS = {
    "spans": 4,
    "open_spans": 1,
    "logs": 1,
    "prices": 1,
    "datasets": 4,
    "runs": 2,
    "results": 3,
    "marks": 2,
    "judge_replies": 2,
    "watches": 1,
}


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def store(request):
    return Store.open(shutil.copytree(request.param, "store"))


def test_the_first_release_is_here_with_its_checkpoints():
    assert RELEASES[0].name == "0.1.0"
    assert list(RELEASES[0].glob("spans/_delta_log/*.checkpoint.parquet"))


def test_every_table_is_whole(store):
    assert verify(store).problems == []
    assert {table.name: table.rows for table in info(store).tables} == TABLE_ROWS


def test_traces_read_as_they_were_sent(store):
    db = connect(store)
    columns = "flow, service, label, session_id, status, input_tokens, round(cost_usd, 6)"
    assert ask(db, f"SELECT {columns} FROM traces WHERE trace_id = ?", FLOW_TRACE) == [
        ("qaFlow", "bakery", "canary", "s-1", "unset", 30, 0.04)
    ]
    assert ask(db, "SELECT body FROM logs") == [("The oven is hot.",)]
    assert load_trace(store, otlp.trace_hex(3)).name == "proving"

    answered, failed = extract_rows(store, Selection("qaFlow")).rows()
    assert (answered.input, answered.output, answered.context) == (QUESTION, ANSWER, [PASSAGE])
    assert "No notes" in failed.error

    export(store, "all.binpb")
    exported = Inbox()
    exported("traces", Path("all.binpb").read_bytes())
    for sent in [*contents.SPANS, *contents.LATE_SPANS]:
        assert sent in [span.raw for span in exported.spans]


def test_runs_marks_and_datasets_read_as_they_were_saved(store):
    assert {(run.name, run.state) for run in evaluation.list_runs(store)} == {
        ("main", "finished"),
        ("watched", "finished"),
    }
    summary = evaluation.summarize_run(store, "main")
    means = {name: metric.mean.value for name, metric in summary.metrics.items()}
    assert means == {"exact_match": 0.5, "answer_accuracy": 1}
    assert evaluation.get_result(store, "main", 1).row.input == {"grain": "wheat"}
    marks = "SELECT status, rationale FROM scores WHERE metric = 'human' ORDER BY 1"
    assert ask(connect(store), marks) == [("FAIL", "Too hot"), ("PASS", None)]

    for name, given in {"questions@1": contents.ROWS[:1], "questions": contents.ROWS}.items():
        examples = evaluation.load_dataset(name, store=store).examples
        assert [example.to_dict() for example in examples] == given


def test_work_goes_on_where_it_stopped(store):
    ingest(store, [otlp.request([*contents.SPANS, otlp.span(3, 1, "proving")])])
    assert ask(connect(store), "SELECT count(*) FROM spans") == [(5,)]
    evaluation.add_examples("questions", ["And oats?"], store=store)
    assert len(evaluation.load_dataset("questions@3", store=store).examples) == 3

    evaluation.eval_watch(**contents.WATCH, store=store)
    watched = "SELECT count(*), count(DISTINCT trace_id) FROM run_rows WHERE trace_id IS NOT NULL"
    assert ask(connect(store), watched) == [(2, 2)]

    options = evaluation.ScoringOptions(evaluators=["exact_match"], baseline="main")
    assert evaluation.eval_run(contents.rows(), options, store=store).comparison

    delete_traces(store, trace_ids=[FLOW_TRACE])
    compact(store, grace=timedelta(0))
    assert ask(connect(store), "SELECT count(*) FROM spans") == [(2,)]
    assert verify(store).problems == []
