"""Whether a context supports each sentence of an answer, by entailment and shared words."""

import math
import re
from typing import Any

from tracegrade import jsontext
from tracegrade.documents import context_text
from tracegrade.metrics.claims import Claim, is_blank
from tracegrade.metrics.judging.asking import RowJudge
from tracegrade.metrics.local.assertions import assertions
from tracegrade.metrics.local.classifiers import require_english
from tracegrade.metrics.local.evidence import Evidence, stems
from tracegrade.metrics.stopwords import STOPWORDS
from tracegrade.metrics.words import words

# Chosen on the tuning groups of benchmarks/local_judge.py.
_LEAST_SUPPORT = 0.4
_CONTRADICTED_FROM = 0.7
_ENTAILED_BEYOND_DOUBT = 0.95

_NEGATION = re.compile(
    r"\b(?:not|no(?!,)|never|cannot|none|neither|nor|without)\b|n['’]t\b", re.IGNORECASE
)
_WORDS_A_NEGATION_REACHES = 8


async def check_claims(judge: RowJudge, answer: str, context: list[Any]) -> list[Claim]:
    passages = [context_text(entry) for entry in context]
    require_english(answer, "".join(passages))
    claims = assertions(answer)
    if not claims or is_blank(context):
        return [Claim(claim=claim, evidence="", verdict="unsupported") for claim in claims]
    evidence = Evidence(passages)
    pairs = [(evidence.premise(claim), claim) for claim in claims]
    classifiers = judge.run_judge.classifiers
    assert classifiers
    request = classifiers.request([classifiers.models.entailment], pairs)
    (rated,) = await judge.answer(request, jsontext.loads)
    return [
        _judged(claim, premise, logits, evidence.overlap(claim))
        for (premise, claim), logits in zip(pairs, rated, strict=True)
    ]


def _judged(claim: str, premise: str, logits: dict[str, float], overlap: float) -> Claim:
    total = sum(map(math.exp, logits.values()))
    entailed = math.exp(logits["entailment"]) / total
    if math.exp(logits["contradiction"]) / total >= _CONTRADICTED_FROM:
        return Claim(claim=claim, evidence=premise, verdict="contradicted")
    # The model misses paraphrases that shared words catch, and shared words miss a "not".
    is_supported = (entailed + overlap) / 2 >= _LEAST_SUPPORT and (
        entailed >= _ENTAILED_BEYOND_DOUBT or not _adds_a_denial(claim, premise)
    )
    return Claim(
        claim=claim, evidence=premise, verdict="supported" if is_supported else "unsupported"
    )


def _adds_a_denial(claim: str, premise: str) -> bool:
    """Whether the claim negates a word that the premise nowhere negates."""
    denied_there = stems(
        " ".join(
            word for rest in _after_negations(premise) for word in rest[:_WORDS_A_NEGATION_REACHES]
        )
    )
    denied_here = (
        next((word for word in rest if word not in STOPWORDS), "")
        for rest in _after_negations(claim)
    )
    return bool(stems(" ".join(denied_here)) - denied_there)


def _after_negations(text: str) -> list[list[str]]:
    return [words(text[negation.end() :]) for negation in _NEGATION.finditer(text)]
