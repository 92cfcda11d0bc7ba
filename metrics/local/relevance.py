"""Whether an answer fits a question, by a passage ranker and a question-answering classifier."""

import math
import textwrap

from tracegrade import jsontext
from tracegrade.metrics.judging.asking import RowJudge
from tracegrade.metrics.local.assertions import admits_not_knowing, assertions
from tracegrade.metrics.local.classifiers import require_english
from tracegrade.metrics.local.evidence import short_sentences, stems
from tracegrade.metrics.scores import Score
from tracegrade.metrics.words import words

# A logistic regression on the two logits, fitted on the tuning groups of benchmarks/local_judge.py.
_RANKING_WEIGHT = 0.13
_ANSWERING_WEIGHT = 0.15
_INTERCEPT = -0.37

_CHARACTERS_READ_AT_ONCE = 1800
_MOST_WORDS_OF_A_BARE_ANSWER = 3


async def rate_relevance(judge: RowJudge, question: str, answer: str) -> Score:
    require_english(question, answer)
    if any(map(admits_not_knowing, short_sentences(answer))) and not assertions(answer):
        return Score(0.0, "The output says that it cannot answer.")
    if len(words(answer)) <= _MOST_WORDS_OF_A_BARE_ANSWER and not stems(answer) & stems(question):
        return Score(None, "The local judge cannot rate a bare answer, such as a name or a yes.")
    if words(answer) == words(question):
        return Score(0.0, "The output only repeats the input.")
    question, answer = (" ".join(short_sentences(text)) for text in (question, answer))
    pairs = [(question, part) for part in textwrap.wrap(answer, _CHARACTERS_READ_AT_ONCE) or [""]]
    classifiers = judge.run_judge.classifiers
    assert classifiers
    request = classifiers.request([classifiers.models.ranking, classifiers.models.answering], pairs)
    odds = max(
        _RANKING_WEIGHT * sum(ranking.values())
        + _ANSWERING_WEIGHT * sum(answering.values())
        + _INTERCEPT
        for ranking, answering in zip(*await judge.answer(request, jsontext.loads), strict=True)
    )
    chance = 1 / (1 + math.exp(-odds))
    return Score(chance, f"The output is {'' if odds >= 0 else 'un'}likely to answer the input.")
