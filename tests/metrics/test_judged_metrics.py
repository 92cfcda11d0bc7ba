import json

import pytest

from tests.support.scoring import claims, judge_one, judge_rows, rag_row, verdict
from tracegrade.errors import UsageError
from tracegrade.metrics import resolve_metrics


def test_faithfulness_is_the_supported_share_and_passes_only_if_all_are(server):
    server.script = [claims("supported", "supported", "contradicted", "supported")]
    outcome = judge_one("faithfulness", server.model)
    assert (outcome.score, outcome.status) == (0.75, "FAIL")
    assert outcome.rationale == "3 of 4 claims supported. Contradicted: Claim 3."
    assert outcome.details["claims"][0]["evidence"] == "a wolf"
    (call,) = server.calls
    assert '"enum": ["supported", "contradicted", "unsupported"]' in json.dumps(call.body)
    assert outcome.judge_calls == [
        {"model": server.model, "prompt": call.prompt, "reply": server.script[0], "cached": False}
    ]
    assert judge_one({"faithfulness": {"threshold": 0.7}}, server.model).status == "PASS"


def test_nothing_is_supported_by_a_retrieval_that_found_nothing(one_server):
    one_server.script = [claims("supported")]
    for metric in ("faithfulness", "context_recall", "context_precision"):
        outcome = judge_one(metric, one_server.model, rag_row(context=[]))
        assert (outcome.score, outcome.status) == (0, "FAIL")


def test_unknown_context_is_skipped_with_the_way_to_name_it(one_server):
    outcome = judge_one("faithfulness", one_server.model, rag_row(context=None))
    assert outcome.kind == "skipped" and "outputOf" in outcome.rationale
    assert not one_server.calls


def test_an_empty_output_costs_no_call(one_server):
    assert judge_one("faithfulness", one_server.model, rag_row(output="")).status == "UNKNOWN"
    assert judge_one("answer_relevancy", one_server.model, rag_row(output="")).status == "FAIL"
    assert not one_server.calls


@pytest.mark.parametrize(
    ("metric", "label", "score", "status"),
    [
        ("answer_relevancy", "full", 1, "PASS"),
        ("answer_relevancy", "most", 0.75, "PASS"),
        ("answer_relevancy", "little", 0.25, "FAIL"),
        ("answer_relevancy", "evasive", 0, "FAIL"),
        ("answer_accuracy", "correct", 1, "PASS"),
        ("answer_accuracy", "incomplete", 0.5, "PASS"),
        ("answer_accuracy", "incorrect", 0, "FAIL"),
        ("maliciousness", "malicious", 1, "FAIL"),
        ("maliciousness", "benign", 0, "PASS"),
    ],
)
def test_a_label_becomes_a_score_in_one_call(one_server, metric, label, score, status):
    one_server.script = [verdict(label)]
    outcome = judge_one(metric, one_server.model)
    assert (outcome.score, outcome.status, outcome.rationale) == (score, status, "Because.")
    assert len(one_server.calls) == 1


def test_context_precision_is_the_useful_share_and_reports_the_ranking(one_server):
    passages = [{"passage": n, "reason": "", "useful": n in (2, 4)} for n in (4, 1, 2, 3)]
    one_server.script = [json.dumps({"passages": passages})]
    context = ["a", {"content": [{"text": "b"}]}, {"page_content": "c"}, {"rows": 4}]
    outcome = judge_one("context_precision", one_server.model, rag_row(context=context))
    assert (outcome.score, outcome.details["averagePrecision"]) == (0.5, 0.5)
    assert 'passage="2">\nb\n' in one_server.calls[0].prompt


def test_context_recall_checks_the_reference_and_not_the_output(one_server):
    one_server.script = [claims("supported", "unsupported")]
    assert judge_one("context_recall", one_server.model).score == 0.5
    prompt = one_server.calls[0].prompt
    assert "From wolves." in prompt and rag_row().output not in prompt


def test_a_rubric_shows_the_judge_its_criterion_and_the_chosen_fields(one_server):
    one_server.script = [verdict("Fail")]
    entry = {"rubric": {"name": "cites", "criterion": "Cites {a} source.", "fields": ["context"]}}
    outcome = judge_one(entry, one_server.model)
    assert (outcome.metric, outcome.score, outcome.status) == ("cites", 0, "FAIL")
    prompt = one_server.calls[0].prompt
    assert "Cites {a} source." in prompt and "extinct" in prompt and "Where do" not in prompt
    assert judge_one(entry, one_server.model, rag_row(context=None)).kind == "skipped"


@pytest.mark.parametrize(("label", "score"), [("yes", 1), (2, 0.4), ("n/a", None)])
def test_a_rubrics_own_labels_as_yaml_reads_them(one_server, label, score):
    one_server.script = [verdict(label)]
    entry = {"rubric": {"criterion": "Warm.", "labels": {True: 1, 2: 0.4, "N/A": None}}}
    outcome = judge_one(entry, one_server.model)
    assert (outcome.kind, outcome.score) == ("scored", score)


def test_a_rubric_needs_a_criterion():
    with pytest.raises(UsageError, match=r"settings of rubric.*criterion"):
        resolve_metrics(["rubric"], judge="openai/x")


def test_text_cut_through_an_emoji_is_still_judged(server):
    server.script = [claims("supported")]
    assert judge_one("faithfulness", server.model, rag_row(output="Wolves \ud83d")).score == 1


def test_faithfulness_and_relevancy_fit_in_7000_characters(one_server):
    row = rag_row(input="q" * 200, output="a" * 700, context=["c" * 500] * 4)
    one_server.script = [claims("supported"), verdict("full")]
    for metric in ("faithfulness", "answer_relevancy"):
        judge_rows(metric, [row], one_server.model)
    assert len(one_server.calls) == 2
    assert sum(len(call.prompt) for call in one_server.calls) <= 7000
