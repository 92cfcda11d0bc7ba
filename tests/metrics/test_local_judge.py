"""The local judge. Tests that run its real models are skipped without the `local` extra."""

import asyncio
from importlib.util import find_spec

import pytest

from tests.support.scoring import MemoryCache, judge_one, rag_row
from tracegrade.errors import UsageError
from tracegrade.metrics import Judge, resolve_metrics
from tracegrade.metrics.local import classifiers
from tracegrade.metrics.local.assertions import assertions
from tracegrade.metrics.local.evidence import Evidence

needs_models = pytest.mark.skipif(
    not (find_spec("torch") and find_spec("transformers")), reason="needs the `local` extra"
)
FILLER = [f"Shelf {number} of the depot holds spare parts for pumps." for number in range(300)]
CONTEXT = [
    *FILLER,
    "The Harbour Museum opened in 1987. It is closed on Mondays. Entry is not free.",
]


@pytest.fixture(scope="module")
def local():
    """One judge for the module, so that each model is loaded once."""
    with asyncio.Runner() as runner:
        judge = Judge("local", cache=MemoryCache())

        def score(name, **fields):
            (metric,) = resolve_metrics([name], judge="local")
            return runner.run(metric.ascore(rag_row(**fields), judge))

        yield score
        runner.run(judge.aclose())


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("Sure! Here are the hours:\n1. It opens at 9 [2].\nAnything else?", ["It opens at 9."]),
        ("Based on the given passages, it opens at 9 (Passage 1).", ["it opens at 9."]),
        ("I don't know. The context does not mention it.", []),
        ("I'm not sure, but it is in Rome.", ["it is in Rome."]),
        ("The museum does not provide lockers.", ["The museum does not provide lockers."]),
    ],
)
def test_assertions_leave_out_chatter(answer, expected):
    assert assertions(answer) == expected


def test_evidence_is_found_anywhere_in_a_long_context():
    premise = Evidence(CONTEXT).premise("The museum, opened in 1987, closes on Monday.")
    assert premise == "The Harbour Museum opened in 1987. It is closed on Mondays."


def test_without_the_extra_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(classifiers, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"tracegrade\[local\]"):
        Judge("local")


@needs_models
@pytest.mark.parametrize(
    ("output", "score", "status"),
    [
        ("The Harbour Museum has been open since 1987. It is closed on Mondays.", 1, "PASS"),
        ("The Harbour Museum opened in 1987. It has a rooftop cinema.", 0.5, "FAIL"),
        ("The Harbour Museum opened in 1978.", 0, "FAIL"),
        ("It is not closed on Mondays.", 0, "FAIL"),
        ("Entry is free.", 0, "FAIL"),
        ("Entry is not free.", 1, "PASS"),
        ("I don't know.", None, "UNKNOWN"),
    ],
)
def test_faithfulness(local, output, score, status):
    outcome = local("faithfulness", output=output, context=CONTEXT)
    assert (outcome.kind, outcome.score, outcome.status) == ("scored", score, status)


@needs_models
@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("The Harbour Museum opened its doors in 1987.", "PASS"),
        ("Shelf nine holds spare parts for pumps.", "FAIL"),
        ("I don't know when the Harbour Museum opened.", "FAIL"),
        ("When did the Harbour Museum open?", "FAIL"),
        ("In 1987.", "UNKNOWN"),
    ],
)
def test_relevancy(local, output, status):
    question = "When did the Harbour Museum open?"
    assert local("answer_relevancy", input=question, output=output).status == status


@needs_models
def test_its_replies_are_shown_and_cached(local):
    first, second = (local("faithfulness").judge_calls[0] for _ in range(2))
    assert "extinct wolf" in first["prompt"] and "entailment" in first["reply"]
    assert second == {**first, "cached": True}


@needs_models
def test_an_empty_context_supports_nothing_and_other_scripts_are_skipped(local):
    assert local("faithfulness", context=[]).score == 0
    assert local("faithfulness", context=["..."]).score == 0
    assert local("faithfulness", context=["-"]).score == 0
    assert "only English" in local("faithfulness", output="狗是由灰狼驯化的。").rationale


@needs_models
def test_a_model_that_cannot_be_loaded_stops_the_run(tmp_path):
    stop = judge_one("faithfulness", "local", config={"entailment": str(tmp_path)})
    assert "cannot load the model" in stop.reason
