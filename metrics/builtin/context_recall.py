from typing import Any

from tracegrade.metrics import RowJudge, Score, metric
from tracegrade.metrics.claims import HOW_TO_GIVE_VERDICTS, Claims, is_blank, supported_share

PROMPT = f"""
Check whether a search found all that is needed to give the reference answer to a question.

List every factual claim in the reference answer, leaving none out, and look for each in the \
context. Read a bare reference, such as a name or "yes", together with the question. If the \
reference states no fact, the list is empty.
{HOW_TO_GIVE_VERDICTS}"""


@metric(threshold=1.0, score_range=(0, 1))
async def context_recall(
    judge: RowJudge, context: list[Any], reference: Any, input: Any = None
) -> Score:
    """The share of the reference's claims that the context supports. It passes only if all are."""
    if is_blank(context):
        return Score(0.0, "The retrieval found nothing.")
    reply = await judge.ask(PROMPT, Claims, question=input, context=context, reference=reference)
    return supported_share(reply.claims, context, "reference")
