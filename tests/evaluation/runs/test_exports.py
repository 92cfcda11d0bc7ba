import csv
import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tests.support.collector import TRACES
from tests.support.runs import query, run_of
from tracegrade.evaluation import Result, ScoringOptions, eval_run, export_run
from tracegrade.evaluation.runs.results import as_result, as_table
from tracegrade.metrics import Outcome
from tracegrade.rows import Row

GENKIT = TRACES / "genkit-js"
METRICS = ["genkitEval/regex", "genkitEval/deep_equal", "genkitEval/jsonata"]


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_exports_have_genkits_shapes_order_and_scores():
    options = ScoringOptions(evaluators=METRICS, output="out.json")
    run = eval_run(GENKIT / "inputs/scoring.json", options).run
    ours = json.loads(Path("out.json").read_text())
    theirs = json.loads((GENKIT / "golden/evalRun.scoring.json").read_text())
    for our, their in zip(ours, theirs, strict=True):
        assert all(our[key] == value for key, value in their.items() if key != "metrics")
        for our_score, their_score in zip(our["metrics"], their["metrics"], strict=True):
            assert our_score["evaluator"] == their_score["evaluator"]
            # Genkit lets an empty list pass.
            if "score" in their_score and their["testCaseId"] != "ja-empty-list":
                assert our_score["score"] is their_score["score"]
                assert our_score["status"] == their_score["status"]

    export_run(None, run.run_id, "out.csv")
    ours, theirs = read_csv("out.csv"), read_csv(GENKIT / "golden/evalRun.scoring.csv")
    assert [name for name in ours[0] if name in theirs[0]] == list(theirs[0])
    same = ["testCaseId", "input", "output", "traceIds", "error"]
    assert [[row[name] for name in same] for row in ours] == [
        [row[name] for name in same] for row in theirs
    ]
    assert [row["/evaluator/genkitEval/regex_status"] for row in ours[:2]] == ["PASS", "FAIL"]
    assert query("select distinct metric from scores order by 1") == [
        ("deep_equal",),
        ("jsonata",),
        ("regex",),
    ]


def test_a_csv_export_keeps_formulas_as_text_and_scores_the_same_again():
    rows = [
        Row("=1", "@q", "=SUM(A1)", ["+c"], "=SUM(A1)", extra={"topic": "-x"}),
        Row("007", "q", "a", None, "b"),
    ]
    run_of(rows, output="first.csv", evaluators=["exact_match", "context_overlap"])
    first = read_csv("first.csv")[0]
    assert (first["testCaseId"], first["output"], first["topic"]) == ("'=1", "'=SUM(A1)", "'-x")

    options = ScoringOptions(evaluators=["exact_match", "context_overlap"], output="second.csv")
    eval_run("first.csv", options)
    assert read_csv("second.csv") == read_csv("first.csv")


def test_old_scores_in_a_file_do_not_pass_for_new_ones():
    run_of("pf", output="first.json")
    eval_run("first.json", ScoringOptions(evaluators=["token_f1"], output="first.json"))
    for row in json.loads(Path("first.json").read_text()):
        assert [entry["evaluator"] for entry in row["metrics"]] == ["/evaluator/token_f1"]
    assert query("select count(other_fields) from run_rows") == [(0,)]


def test_odd_values_give_valid_json_with_every_digit():
    run_of([Row("a\ud83d", [2**70, float("nan")], "cut \ud83d", reference=0)], output="out.jsonl")
    row = json.loads(Path("out.jsonl").read_text())
    assert (row["input"], row["output"], row["reference"]) == ([2**70, "NaN"], "cut \ufffd", 0)


VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
SCORES = st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text()


@given(VALUES, st.none() | st.lists(VALUES, max_size=2), SCORES)
def test_a_result_comes_back_as_it_was_stored(value, context, score):
    row = Row("id", value, value, context, value, None, ["t"], [], extra={"own": value})
    outcome = Outcome("m", "scored", score, "UNKNOWN", "why", None, {"kept": value})
    result = Result(7, row, [outcome])
    back = as_result(as_table("run", ["m"], [result]).to_pylist()[0])
    assert back == result
    assert type(back.outcomes[0].score) is type(score)
