import unicodedata
from functools import cache
from typing import Any, Literal

import regex

from tracegrade.metrics import metric
from tracegrade.metrics.expectations import accepted_texts
from tracegrade.metrics.words import has_unspaced, prose

# sacrebleu's other tokenizers download models or need dictionaries.
Tokenizer = Literal["13a", "intl", "zh", "char", "none"]


@metric(score_range=(0, 1))
def bleu(
    output: Any, reference: Any, tokenize: Tokenizer | None = None, ignore_case: bool = False
) -> float:
    """Sentence BLEU against the reference, by sacrebleu, on a scale of 0 to 1."""
    found, *wanted = (
        unicodedata.normalize("NFC", text)
        for text in (prose(output), *accepted_texts(output, reference))
    )
    scorer = _scorer(tokenize or _tokenizer_for("".join(wanted)), ignore_case)
    # Its logarithms leave a perfect score a rounding error above 100.
    return min(scorer.sentence_score(found, wanted).score / 100, 1.0)


def _tokenizer_for(text: str) -> Tokenizer:
    if not has_unspaced(text):
        return "13a"
    return "char" if has_unspaced(regex.sub(r"\p{Han}+", "", text)) else "zh"


@cache
def _scorer(tokenize: str, lowercase: bool) -> Any:
    from sacrebleu.metrics.bleu import BLEU

    return BLEU(tokenize=tokenize, lowercase=lowercase, effective_order=True)
