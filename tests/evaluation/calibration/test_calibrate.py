import json
from pathlib import Path

import numpy as np
import pytest

from tests.support.collector import load_traces
from tests.support.commands import tracegrade
from tests.support.runs import graded, query, rows_file, run_of
from tracegrade.errors import UsageError
from tracegrade.evaluation import ScoringOptions, eval_calibrate, mark_result, mark_trace
from tracegrade.evaluation.calibration.agreement import agreement, suggest

EXACT = ScoringOptions(evaluators=["exact_match"])


def counts(found):
    return found.true_passes, found.false_fails, found.false_passes, found.true_fails


def from_counts(*cells):
    return np.repeat([True, True, False, False], cells), np.repeat(
        [True, False, True, False], cells
    )


def test_the_figures_are_the_textbook_ones():
    found = agreement(*from_counts(20, 5, 10, 15), np.arange(50))
    assert (found.balanced_accuracy.value, found.kappa.value) == pytest.approx((0.7, 0.4))
    assert 0.5 < found.balanced_accuracy.low < 0.6 and 0.8 < found.balanced_accuracy.high < 0.86


def test_few_rows_or_few_groups_give_wide_intervals_even_when_all_agree():
    labels, verdicts = from_counts(50, 0, 0, 50)
    apart, grouped = (agreement(labels, verdicts, np.arange(100) // size) for size in (1, 25))
    assert grouped.balanced_accuracy.low < 0.5 < 0.9 < apart.balanced_accuracy.low < 1


def test_a_threshold_is_judged_on_rows_that_did_not_choose_it():
    chance, groups = np.random.default_rng(0), np.arange(40)
    labels = groups % 2 == 0
    noise = [suggest(labels, chance.random(40), groups, 1) for _ in range(30)]
    assert np.mean([each.held_out.balanced_accuracy.value for each in noise]) < 0.55
    lower_is_better = suggest(labels, np.where(labels, 0.11, 0.47) + groups / 1000, groups, -1)
    assert lower_is_better.threshold == 0.3
    assert lower_is_better.held_out.balanced_accuracy.value == 1


def test_a_file_with_labels_in_its_references():
    words = [f"word{letter}" for letter in "abcdefghij"]
    rows = [
        {
            "input": f"{source} {known}",
            "output": " ".join(words),
            "context": [" ".join(words[:known])],
            "reference": {"label": int(known >= 3)},
            "source": source,
        }
        for source in ("news", "chat")
        for known in (1, 2, 2, 3, 3, 9, 10)
    ]
    flags = [rows_file(rows), "-e", "context_overlap"]
    shown = tracegrade("eval:calibrate", *flags).stdout
    assert "Suggested threshold: 0.25" in shown and "Worst disagreements" in shown
    found = json.loads(tracegrade("eval:calibrate", *flags, "--format", "json").stdout)
    found = found["metrics"]["context_overlap"]
    assert found["overall"]["balanced_accuracy"]["value"] == 0.75
    assert found["by_source"]["news"]["false_fails"] == 2
    assert [each["should_pass"] for each in found["disagreements"]] == [True] * 4
    assert query("select count(reference) from run_rows") == [(0,)]


def test_labels_as_people_type_them_and_rows_that_are_left_out():
    Path("labels.csv").write_text(
        "Input,Output,Reference,Label\n"
        "1,a,a,Yes\n2,a,b, PASS\n3,a,b,0\n4,a,a,FALSE\n5,a,a,\n6,a,,1\n"
    )
    found = eval_calibrate("labels.csv", EXACT).metrics["exact_match"]
    assert (counts(found.overall), found.unlabelled, found.undecided) == ((1, 1, 1, 1), 1, 1)


@pytest.mark.parametrize(
    "label, options, message",
    [(3, EXACT, "has the label '3'"), (None, EXACT, "no labels"), (1, None, "Name the metric")],
)
def test_bad_input(label, options, message):
    with pytest.raises(UsageError, match=message):
        eval_calibrate(rows_file([{"input": 1, "output": 2, "label": label}]), options)


def test_marks_are_labels_and_one_for_the_metric_outweighs_a_general_one():
    load_traces(".tracegrade", "genkit-js")
    with pytest.raises(UsageError, match="eval:mark"):
        eval_calibrate(None, EXACT)
    run = run_of(graded("ppff")).run
    for position, passed in enumerate([True, True, False, False]):
        mark_result(None, run, position, passed)
    mark_result(None, run, 3, True, metric="exact_match")
    mark_result(None, run, 0, False, metric="faithfulness")
    mark_trace(None, query("select min(trace_id) from traces where name = 'qaFlow'")[0][0], True)
    found = eval_calibrate(None, EXACT).metrics["exact_match"]
    assert (counts(found.overall), found.undecided) == ((2, 1, 0, 1), 1)
