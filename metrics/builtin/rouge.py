from typing import Any, Literal

from tracegrade.metrics import Score, metric
from tracegrade.metrics.expectations import accepted_texts
from tracegrade.metrics.words import prose, shared_count, words

Variant = Literal["rouge1", "rouge2", "rouge3", "rouge4", "rougeL"]


@metric(score_range=(0, 1))
def rouge(output: Any, reference: Any, variant: Variant = "rougeL") -> Score:
    """The ROUGE F-measure against the reference; by default, of the longest common subsequence."""
    found = _tokens(prose(output))
    f_measure, precision, recall = max(
        _measures(found, _tokens(accepted), variant)
        for accepted in accepted_texts(output, reference)
    )
    return Score(f_measure, details={"precision": precision, "recall": recall})


def _tokens(text: str) -> list[str]:
    # ROUGE splits numbers such as 3.5 and 1,000.
    return words(text.replace(".", " ").replace(",", " "))


def _measures(found: list[Any], wanted: list[Any], variant: Variant) -> tuple[float, float, float]:
    if variant == "rougeL":
        from rapidfuzz.distance import LCSseq

        shared = LCSseq.similarity(found, wanted)
    else:
        found, wanted = _grams(found, int(variant[-1])), _grams(wanted, int(variant[-1]))
        shared = shared_count(found, wanted)
    if not shared:
        return 0.0, 0.0, 0.0
    return 2 * shared / (len(found) + len(wanted)), shared / len(found), shared / len(wanted)


def _grams(tokens: list[str], size: int) -> list[tuple[str, ...]]:
    return list(zip(*(tokens[start:] for start in range(size)), strict=False))
