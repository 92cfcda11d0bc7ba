import json
from dataclasses import replace

import pytest

from tests.support.commands import tracegrade
from tests.support.runs import graded, relevancy_judge, run_of
from tracegrade.errors import UsageError
from tracegrade.evaluation import (
    Config,
    RunSource,
    ScoringOptions,
    compare_runs,
    evaluate_rows,
    plan_scoring,
)
from tracegrade.evaluation.verdicts.pairing import pair


def compared(base, new, **options):
    return compare_runs(None, run_of(base, **options).run, run_of(new, **options).run)


def test_rows_pair_in_any_order_and_flips_for_the_worse_come_first():
    comparison = compared("f" + "p" * 39, graded("p" * 30 + "f" * 10)[::-1])
    change = comparison.metrics["exact_match"]
    assert (change.worsened, change.improved, change.verdict) == (10, 1, "worse")
    assert change.difference.low < change.difference.value == -9 / 40 < change.difference.high < 0
    assert [flip.is_worse for flip in comparison.flips] == [True] * 10 + [False]
    flip = comparison.flips[0]
    assert flip.base.row.test_case_id == flip.new.row.test_case_id
    assert (flip.base.row.output, flip.new.row.output) == ("right", "wrong")
    assert comparison.notes == []


def test_harvested_rows_pair_by_input():
    new = [replace(row, test_case_id=f"trace-{n}") for n, row in enumerate(graded("pfpp"))]
    comparison = compared("pppp", new)
    assert comparison.is_paired
    assert [flip.new.row.input for flip in comparison.flips] == ["question 1"]


def test_ids_that_are_only_row_numbers_give_way_to_inputs():
    pairing = pair([("1", "a"), ("2", "b")], [("1", "new"), ("2", "a"), ("3", "b")])
    assert pairing.new.tolist()[1:] == pairing.base.tolist()
    assert (len(pairing.shared), pairing.new_cases, pairing.edited) == (2, 3, 0)


def test_different_inputs_compare_unpaired():
    comparison = compared("p" * 38 + "ff", graded("pf" * 15, first=100))
    change = comparison.metrics["exact_match"]
    assert (comparison.is_paired, comparison.flips, change.verdict) == (False, [], "worse")
    assert change.difference.value == pytest.approx(-0.45)
    assert "unpaired" in comparison.notes[0]


def test_repeats_of_one_row_are_not_evidence_many_times_over():
    def repeated(letter):
        return [replace(graded(letter)[0], trace_ids=[f"t{n}"]) for n in range(40)]

    others = graded("p" * 20, first=1)
    change = compared(repeated("p") + others, repeated("f") + others).metrics["exact_match"]
    assert (change.worsened, change.verdict) == (1, "no clear change")


def test_latency_and_cost_are_compared_and_lower_is_better():
    def taking(ms, usd):
        rows = enumerate(graded("p" * 20))
        return [replace(row, usage={"durationMs": ms + n, "costUsd": usd}) for n, row in rows]

    config = Config.model_validate({"metrics": [{"latency": {"threshold": 500}}]})
    comparison = compared(taking(100, 0.02), taking(900, 0.01), config=config)
    assert comparison.usage["duration_ms"].difference.value == 800
    assert [change.verdict for change in comparison.usage.values()] == ["worse", "better"]
    assert comparison.metrics["latency"].verdict == "worse"


def test_it_says_what_else_differs(monkeypatch):
    def run(judge, threshold, version, rows):
        metrics = [{"answer_relevancy": {"threshold": threshold}}, *["token_f1"][: version - 1]]
        plan = plan_scoring(
            Config.model_validate({"metrics": metrics}), ScoringOptions(judge=judge)
        )
        source = RunSource("eval:flow", dataset_id="dogs", dataset_version=version)
        return evaluate_rows(None, [graded(rows)], plan, source).run

    with relevancy_judge(monkeypatch):
        comparison = compare_runs(
            None, run("openai/a", 0.5, 1, "ppp"), run("openai/b", 0.9, 2, "spp" + "p")
        )
    notes = "\n".join(comparison.notes)
    assert "judge differs: openai/a, then openai/b" in notes
    assert "threshold of answer_relevancy differs: 0.5, then 0.9" in notes
    assert "dogs version 1, then dogs version 2" in notes
    assert "has token_f1" in notes
    assert "only the new run has them: 1" in notes
    assert "another reference: 1" in notes


def test_a_run_is_not_compared_with_itself():
    run_of("p", "main")
    with pytest.raises(UsageError, match="two different runs"):
        compare_runs(None, "main", "main")


def test_the_command_exits_with_1_only_when_asked_to_gate():
    run_of("p" * 30, "main"), run_of("p" * 20 + "f" * 10, "branch")
    shown = tracegrade("eval:compare", "main", "branch").stdout
    assert "-0.333 [" in shown and "exact_match PASS to FAIL" in shown
    flags = ["--fail-on-regression", "--format", "json"]
    data = json.loads(tracegrade("eval:compare", "main", "branch", *flags, expect=1).stdout)
    assert [gate["outcome"] for gate in data["gates"]] == ["failed"]
    tracegrade("eval:compare", "branch", "main", "--fail-on-regression")
