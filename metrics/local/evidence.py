"""Pick the few sentences of a context that bear on a claim. The classifier reads only those."""

import math
import textwrap
from collections import defaultdict

from tracegrade.metrics.stopwords import STOPWORDS
from tracegrade.metrics.words import sentences, words

_STEM_LENGTH = 5
_MOST_SENTENCES = 3
_LONGEST_SENTENCE = 400
_READ_WHOLE = 500
_WORTH_ONCE_COVERED = 0.2


def stems(text: str) -> set[str]:
    """Content words, cut short so that `evolved` meets `evolves`. Numbers stay whole."""
    return {
        word if word[0].isdigit() else word.removesuffix("s")[:_STEM_LENGTH]
        for word in words(text)
        if word not in STOPWORDS
    }


def short_sentences(text: str) -> list[str]:
    """Sentences, with run-on ones wrapped so that the classifier cuts nothing off."""
    text = text.encode(errors="replace").decode()  # Tokenizers refuse half a surrogate pair.
    return [
        part for sentence in sentences(text) for part in textwrap.wrap(sentence, _LONGEST_SENTENCE)
    ]


class Evidence:
    def __init__(self, passages: list[str]) -> None:
        found = (sentence for passage in passages for sentence in short_sentences(passage))
        self._sentences = list(dict.fromkeys(found))
        self._is_short = sum(map(len, self._sentences)) <= _READ_WHOLE
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, sentence in enumerate(self._sentences):
            for stem in stems(sentence):
                self._places[stem].append(place)

    def overlap(self, claim: str) -> float:
        """The share of the claim's content words that the context has."""
        said = stems(claim)
        return sum(stem in self._places for stem in said) / len(said) if said else 0.0

    def premise(self, claim: str) -> str:
        places = range(len(self._sentences)) if self._is_short else sorted(self._covering(claim))
        return " ".join(self._sentences[place] for place in places)

    def _covering(self, claim: str) -> list[int]:
        """Sentences that together cover the claim's words, the rare ones above all."""
        weights = {
            stem: math.log(1 + len(self._sentences) / len(self._places[stem]))
            for stem in sorted(stems(claim))
            if stem in self._places
        }
        chosen: list[int] = []
        while len(chosen) < _MOST_SENTENCES:
            gains: dict[int, float] = defaultdict(float)
            for stem, weight in weights.items():
                for place in self._places[stem]:
                    if place not in chosen:
                        gains[place] += weight
            if not gains:
                break
            chosen.append(max(gains, key=gains.__getitem__))
            for stem in stems(self._sentences[chosen[-1]]) & weights.keys():
                weights[stem] *= _WORTH_ONCE_COVERED
        return chosen or [0]
