"""eval:extractData and eval:run, as commands."""

import json
from pathlib import Path

import pytest

from tests.support.collector import TRACES, load_traces
from tests.support.commands import tracegrade
from tests.support.runs import query, rows_file
from tracegrade.errors import UsageError
from tracegrade.evaluation import ScoringOptions, eval_run, extract_data, list_runs
from tracegrade.extractors import Selection

GENKIT = TRACES / "genkit-js"
LABELLED = Selection("qaFlow", "firstRunSimple")


@pytest.fixture
def traces():
    return load_traces(".tracegrade", "genkit-js")


def golden(name):
    return json.loads((GENKIT / "golden" / name).read_text())


def test_extracted_rows_are_genkits_with_their_context_kept(traces):
    rows = json.loads(tracegrade("eval:extractData", "qaFlow", "--label", "firstRunSimple").stdout)
    theirs = golden("extractData.default.qaFlow.firstRunSimple.json")
    by_trace = {row["traceIds"][0]: row for row in rows}
    assert len(rows) == len(theirs)
    for their in theirs:
        ours = by_trace[their["traceIds"][0]]
        assert ours.keys() >= their.keys()
        assert ours["input"] == their["input"]
        assert ours["output"] == (their["output"] or ours["output"]) != ""
    assert sum(bool(row["context"]) for row in rows) == len(rows) - 1


def test_a_file_of_extracted_rows_scores_as_the_traces_do(traces):
    extract_data(LABELLED, "rows.json")
    eval_run("rows.json", ScoringOptions(output="from-file.json"))
    eval_run(LABELLED, ScoringOptions(output="from-traces.json"))
    assert Path("from-file.json").read_text() == Path("from-traces.json").read_text()
    assert list_runs()[0].source == "traces with flow qaFlow, label firstRunSimple"
    joined = "select count(distinct trace_id) from scores join traces using (trace_id)"
    assert query(joined) == [(len(json.loads(Path("rows.json").read_text())),)]


def test_the_config_is_read_and_what_the_app_prints_stays_out_of_the_data(traces):
    Path("project").mkdir()
    Path("project/app.py").write_text(
        "from tracegrade.metrics import metric\n"
        "print('loading')\n"
        "@metric\n"
        "def documents(context):\n"
        "    print('scoring')\n"
        "    return len(context)\n"
    )
    Path("project/evals.yaml").write_text(
        "app: app.py\nmetrics:\nevaluators:\n"
        "  - actionRef: /flow/qaFlow\n    extractors: {context: {outputOf: factModified}}\n"
    )
    flags = ["--flow", "qaFlow", "--maxRows", 2, "--config", "project/evals.yaml"]
    done = tracegrade("eval:run", *flags, "--output-format", "json")
    for row in json.loads(done.stdout):
        scores = {entry["evaluator"]: entry.get("score") for entry in row["metrics"]}
        assert scores["/evaluator/documents"] == len(row["context"])
        assert all(isinstance(entry, dict) for entry in row["context"])
    assert "newest 2 rows" in done.stderr


def test_a_file_is_scored_in_an_empty_folder_with_genkits_flags():
    flags = ["--evaluators=genkitEval/exact_match", "--batchSize", 2, "--force"]
    done = tracegrade("eval:run", rows_file("pppfsx"), *flags)
    (run,) = list_runs()
    line = next(line for line in done.stdout.splitlines() if line.startswith("exact_match "))
    assert "0.750 [0.194, 0.994]" in line
    assert line.split()[-3:] == ["4", "0", "2"]
    assert "The app failed on 1 of 6 rows" in done.stdout
    worst = done.stdout.split("Worst rows")[1]
    assert [line.split()[0] for line in worst.splitlines()[3:]] == ["case-5", "case-3"]
    assert f"http://localhost:4000/evaluate/{run.run_id}" in done.stderr


def test_a_named_metric_that_scores_no_row_exits_with_1_and_still_writes():
    done = tracegrade("eval:run", rows_file("ss"), "-e", "regex", "-o", "out.json", expect=1)
    assert "no reference" in done.stderr
    assert len(json.loads(Path("out.json").read_text())) == 2
    assert eval_run("rows.jsonl").exit_code == 0


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["rows.jsonl", "-e", "regex,deep_equl"], "'deep_equal'"),
        (["rows.jsonl", "--label", "x"], "cannot go with a file"),
        (["rows.jsonl", "--", "npm", "start"], "--app"),
        ([], "Name a file"),
        (["--flow", "qaFlow"], "store"),
    ],
)
def test_bad_usage_exits_with_2_and_makes_no_store(arguments, message):
    rows_file("p")
    assert message in tracegrade("eval:run", *arguments, expect=2).stderr
    assert not Path(".tracegrade").exists()


@pytest.mark.parametrize(
    "rows, config, message",
    [
        (Selection("qaFlw"), "", "'qaFlow'"),
        (Selection(label="secondrun"), "", "'secondRun'"),
        (Selection("qaFlow", since="2999-01-01"), "", "no rows"),
        (LABELLED, "metrcs: [regex]", "'metrics'"),
        (
            LABELLED,
            "evaluators: [{actionRef: /flow/qaFlow, extractors: {context: factModifed}}]",
            "'factModified'",
        ),
        ("missing.json", "", "does not exist"),
        ("broken.jsonl", "", "line 2"),
    ],
)
def test_bad_input_leaves_the_output_file_and_no_run(traces, rows, config, message):
    Path("evals.yaml").write_text(config)
    Path("broken.jsonl").write_text('{"input": 1, "output": 2}\n{"input": 1, "outp\n')
    Path("out.json").write_text("precious")
    with pytest.raises(UsageError, match=message):
        eval_run(rows, ScoringOptions(output="out.json"))
    if isinstance(rows, Selection) and not rows.since:
        with pytest.raises(UsageError, match=message):
            extract_data(rows, "out.json")
    assert Path("out.json").read_text() == "precious"
    assert list_runs() == []
    assert not list(Path().glob(".*.part"))


def test_an_output_that_cannot_be_written_is_refused_before_any_scoring():
    rows_file("p")
    for output in (".", "rows.jsonl/out.json", "out.xlsx"):
        with pytest.raises(UsageError, match="Cannot write"):
            eval_run("rows.jsonl", ScoringOptions(output=output))
    assert not Path(".tracegrade").exists()


def test_references_join_by_id_and_else_by_input():
    rows = [{"testCaseId": i, "input": f"q{i}", "output": f"a{i}"} for i in (1, 2, 3)]
    Path("references.csv").write_text("testCaseId;Input;Reference\n1;q2;a1\n; q2 ;a1\n")
    notes, options = [], ScoringOptions(evaluators=["exact_match"])
    eval_run(rows_file(rows), options, references="references.csv", on_note=notes.append)
    statuses = query("select status from scores order by position")
    assert statuses == [("PASS",), ("FAIL",), (None,)]
    assert notes == ["references.csv has no reference for 1 of 3 rows."]


@pytest.mark.parametrize(
    "references, message",
    [
        ([{"input": "other", "reference": "a"}], "No reference in"),
        ([{"input": "question 0", "reference": text} for text in "ab"], "line 1 and line 2"),
        ([{"testCaseId": "c", "reference": text} for text in "ab"], "line 1 and line 2"),
        ([{"input": "question 0"}], "no row with a `reference`"),
    ],
)
def test_references_that_fit_nothing_or_disagree_are_refused(references, message):
    with pytest.raises(UsageError, match=message):
        eval_run(rows_file("s"), references=rows_file(references, "references.jsonl"))
    assert not Path(".tracegrade").exists() or list_runs() == []
