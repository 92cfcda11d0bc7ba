"""Claims with verdicts, and the score that is the supported share of them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from tracegrade.documents import context_text
from tracegrade.metrics.judging.replies import ANY_CASE
from tracegrade.metrics.scores import Score

#: The end of a prompt that asks for `Claims`.
HOW_TO_GIVE_VERDICTS = """
For each claim give:
- "claim": one fact, worded so that it can be understood alone.
- "evidence": the shortest quotation from the context that decides it, or "" if there is none.
- "verdict": "supported" if the context states it or it follows directly; "contradicted" if the \
context says otherwise; "unsupported" if the context does not settle it. What you know yourself \
does not count, however true. Numbers, names, dates and negations must agree.

Reply with JSON only: {"claims": [{"claim": "...", "evidence": "...", "verdict": "..."}]}
"""
_CLAIMS_SHOWN = 3


class Claim(BaseModel):
    claim: str = Field(min_length=1)
    evidence: str
    verdict: Annotated[Literal["supported", "contradicted", "unsupported"], ANY_CASE]


class Claims(BaseModel):
    claims: list[Claim]


def is_blank(context: list[Any]) -> bool:
    return not any(context_text(entry).strip() for entry in context)


def supported_share(claims: list[Claim], context: list[Any], whose: str) -> Score:
    if not claims:
        return Score(None, f"The {whose} makes no claim to check.", details={"claims": []})
    if is_blank(context):
        # Whatever the judge says: it can only have gone by its own knowledge.
        claims = [Claim(claim=each.claim, evidence="", verdict="unsupported") for each in claims]
    failed = [each for each in claims if each.verdict != "supported"]
    supported = len(claims) - len(failed)
    reasons = [f"{each.verdict.capitalize()}: {each.claim}" for each in failed[:_CLAIMS_SHOWN]]
    return Score(
        supported / len(claims),
        " ".join([f"{supported} of {len(claims)} claims supported.", *reasons]),
        details={"claims": [each.model_dump() for each in claims]},
    )
