import json
from pathlib import Path

import pytest

from tests.support.collector import load_traces
from tests.support.commands import tracegrade
from tests.support.runs import graded, query, rows_file, run_of
from tracegrade import evaluation
from tracegrade.errors import UsageError
from tracegrade.rows import Row


def ids(page):
    return [int(result.row.test_case_id.removeprefix("case-")) for result in page.results]


def test_the_views_show_each_row_and_each_outcome():
    rows = [
        Row("a", {"q": 1}, "x", ["one", {"text": "two"}], "x", trace_ids=["t1", "t2"]),
        Row("b", "q", "x", None, "(x"),
        Row("c", "q", "x", []),
    ]
    run = run_of(rows, "mine", evaluators=["regex"]).run
    assert query("select run_id, name, state, rows_done from runs") == [
        (run.run_id, "mine", "finished", 3)
    ]
    assert query("select trace_id, input, output, context from run_rows order by position") == [
        ("t1", '{"q":1}', "x", ["one", '{"text":"two"}']),
        (None, "q", "x", None),
        (None, "q", "x", []),
    ]
    assert query("select outcome, score, status, error is null from scores order by position") == [
        ("scored", 1.0, "PASS", True),
        ("error", None, None, False),
        ("skipped", None, None, True),
    ]


def test_repeats_of_a_case_count_once():
    repeats = [Row("hard", "q", "no", None, "yes", trace_ids=[f"t{n}"]) for n in range(50)]
    summary = run_of([*graded("ppp"), *repeats]).summary
    metric = summary.metrics["exact_match"]
    assert (summary.rows, summary.cases, metric.scored) == (53, 4, 53)
    assert metric.mean == metric.pass_rate == run_of("pppf").summary.metrics["exact_match"].mean


def test_labels_numbers_and_errors_of_an_apps_metrics_are_summarised():
    Path("app.py").write_text(
        "from tracegrade.metrics import metric\n"
        "@metric\ndef tone(output): return output.upper()\n"
        "@metric(higher_is_better=False, threshold=3)\n"
        "def length(output): return len(output) / (output != 'bad')\n"
    )
    rows = [{"input": n, "output": text} for n, text in enumerate(["no", "no", "bad", "longest"])]
    tracegrade("eval:run", rows_file(rows), "--app", "app.py", "--name", "own")
    shown = json.loads(tracegrade("eval:show", "own", "--format", "json").stdout)
    tone, length = (shown["summary"]["metrics"][name] for name in ("tone", "length"))
    assert (tone["labels"], tone["mean"]) == ({"NO": 2, "BAD": 1, "LONGEST": 1}, None)
    assert (length["scored"], length["errors"], length["passed"]) == (3, 1, 2)
    assert length["mean"]["value"] == pytest.approx(11 / 3)
    assert "ZeroDivisionError" in length["commonest_error"]
    assert sum(count for _, _, count in length["histogram"]) == 3
    assert [result["row"]["output"] for result in shown["worst"]] == ["longest", "bad"]


def test_a_run_may_have_no_metric():
    summary = run_of("pfx", evaluators=[], output="out.csv").summary
    assert (summary.rows, summary.failed_rows, summary.metrics) == (3, 1, {})
    assert query("select count(*) from run_rows") == [(3,)]


def test_pages():
    run = run_of("pfpsxfp").run.run_id
    page = evaluation.result_page(None, run, offset=2, limit=3)
    assert (ids(page), page.total) == ([2, 3, 4], 7)
    failing = evaluation.result_page(None, run, metric="exact_match", only="FAIL", limit=1)
    assert (ids(failing), failing.total) == ([1], 2)
    assert ids(evaluation.result_page(None, run, only="crashed")) == [4]
    assert ids(evaluation.result_page(None, run, worst_first=True))[:3] == [4, 1, 5]
    assert evaluation.result_page(None, run, offset=99).results == []
    for wrong in ({"only": "FAILED"}, {"metric": "regex"}, {"offset": -1}):
        with pytest.raises(UsageError):
            evaluation.result_page(None, run, **wrong)


def test_a_run_is_found_by_id_by_its_start_or_as_the_latest_of_its_name():
    old, new = run_of("p", "main").run, run_of("f", "main").run
    assert evaluation.find_run(None, "main").run_id == new.run_id
    assert evaluation.find_run(None, old.run_id[:8]).run_id == old.run_id
    with pytest.raises(UsageError, match="Did you mean 'main'"):
        evaluation.find_run(None, "mian")
    listed = tracegrade("eval:list").stdout
    assert listed.index(new.run_id) < listed.index(old.run_id)
    tracegrade("eval:delete", "main")
    assert query("select distinct run_id from run_rows") == [(old.run_id,)]


def test_marks_are_scores_and_a_later_one_replaces_an_earlier():
    load_traces(".tracegrade", "genkit-js")
    ((trace_id,),) = query("select min(trace_id) from traces")
    run = run_of("pf", "mine").run
    evaluation.mark_trace(None, trace_id, True)
    evaluation.mark_trace(None, trace_id.upper(), False, "Rude")
    tracegrade("eval:mark", "pass", "--run", "mine", "--case", "case-1", "--metric", "exact_match")
    marks = "select metric, run_id, test_case_id, trace_id, score, status, rationale from scores"
    assert query(f"{marks} where metric like 'human%' order by 1") == [
        ("human", None, None, trace_id, 0.0, "FAIL", "Rude"),
        ("human:exact_match", run.run_id, "case-1", None, 1.0, "PASS", None),
    ]
    (mark,) = evaluation.list_marks(trace_id=trace_id)
    evaluation.remove_mark(None, mark.mark_id)
    assert [mark.position for mark in evaluation.list_marks()] == [1]
    with pytest.raises(UsageError, match="no trace"):
        evaluation.mark_trace(None, "f" * 32, True)
    with pytest.raises(UsageError, match="no row"):
        evaluation.mark_result(None, "mine", 2, True)
