from itertools import groupby, pairwise
from typing import Any

from tracegrade.documents import context_text
from tracegrade.metrics import Score, metric
from tracegrade.metrics.stopwords import STOPWORDS
from tracegrade.metrics.words import has_unspaced, prose, words

_WORDS_SHOWN = 8


@metric(threshold=0.65, score_range=(0, 1))
def context_overlap(output: Any, context: list[Any]) -> Score | float:
    """The share of the output's content words that the context has too. Blind to meaning."""
    text = prose(output)
    said = words(text)
    known = words("\n".join(map(context_text, context)))
    if has_unspaced(text):
        # Any long text holds most single characters. Pairs of them are nearer to words.
        known += list(map("".join, pairwise(known)))
        said = _in_pairs(said)
    content = set(said) - STOPWORDS
    if not content:
        return Score(None, "The output has no content words.")
    missing = content.difference(known)
    if not missing:
        return 1.0
    shown = ", ".join(sorted(missing)[:_WORDS_SHOWN])
    more = f" and {len(missing) - _WORDS_SHOWN} more" if len(missing) > _WORDS_SHOWN else ""
    return Score(
        (len(content) - len(missing)) / len(content), f"Not in the context: {shown}{more}."
    )


def _in_pairs(said: list[str]) -> list[str]:
    units: list[str] = []
    for unspaced, group in groupby(said, has_unspaced):
        run = list(group)
        units += map("".join, pairwise(run)) if unspaced and len(run) > 1 else run
    return units
