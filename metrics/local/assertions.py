"""Tell the sentences of an English answer that assert something from its chatter."""

import re

from tracegrade.metrics.local.evidence import short_sentences, stems

_SOURCES = r"(?:passages?|context|documents?|sources?|articles?|texts?|information)"
_NOT = r"(?:\s+not|n['’]t)"
_NOT_KNOWING = re.compile(
    "|".join(
        [
            rf"\bI\s+(?:do|did){_NOT}\s+(?:know|have\s+(?:\w+\s+){{0,2}}(?:information|access))",
            r"\bI(?:['’]m| am)\s+(?:not\s+(?:sure|able|certain)|unable)\b",
            r"\bI\s+(?:can['’]t|can\s?not|couldn['’]t|could not)\s+"
            r"(?:answer|find|help|provide|say|tell|determine)\b",
            r"\bI have no (?:idea|information)\b",
            r"\b(?:unable|not possible|impossible) to (?:answer|say|tell|determine)\b",
            rf"\b{_SOURCES}\b.*\b(?:do|does|did){_NOT}\s+(?:\w+ly\s+)?"
            r"(?:say|mention|provide|specify|contain|state|explain|address)\b",
            rf"\b(?:no|not enough)\s+(?:\w+\s+)?(?:information|mention)\b.*\b{_SOURCES}\b",
        ]
    ),
    re.IGNORECASE,
)
_QUESTION_LEAD_IN_OR_OFFER = re.compile(
    r"\?\W*$|\bhere(?:['’]s| is| are)\b.*:\W*$"
    r"|\b(?:let me know|feel free to|hope (?:this|that) helps)\b",
    re.IGNORECASE,
)
# So that the second half of "I don't know, but it is in Rome" is still checked.
_BUT = re.compile(r"[,;]\s+(?:but|however,?|though|although)\s+", re.IGNORECASE)
# A model's way of starting a claim, which no context would hold.
_CITATION = re.compile(
    rf"^(?:based on|according to)\s+(?:\w+\s+){{0,2}}{_SOURCES}(?:\s+\w+)?,\s*"
    rf"|\s*\({_SOURCES}\s+\d[\d\s,&and]*\)|\s*\[\d+(?:,\s*\d+)*\]",
    re.IGNORECASE,
)
_COURTESY = stems(
    "sure certainly definitely absolutely course okay ok hello hi thanks thank sorry apologize "
    "welcome great good question answer summary yes no"
)


def assertions(answer: str) -> list[str]:
    """Sentences that are not greetings, lead-ins, questions or admissions of not knowing."""
    found = []
    for sentence in short_sentences(answer):
        bare = _CITATION.sub("", sentence)
        found += [
            part
            for part in (_BUT.split(bare) if admits_not_knowing(bare) else [bare])
            if stems(part) - _COURTESY
            and not admits_not_knowing(part)
            and not _QUESTION_LEAD_IN_OR_OFFER.search(part)
        ]
    return list(dict.fromkeys(found))


def admits_not_knowing(text: str) -> bool:
    return _NOT_KNOWING.search(text) is not None
