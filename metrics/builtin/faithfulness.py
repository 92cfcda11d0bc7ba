from typing import Any

from tracegrade.metrics import RowJudge, Score, metric
from tracegrade.metrics.claims import HOW_TO_GIVE_VERDICTS, Claims, supported_share
from tracegrade.metrics.local.support import check_claims
from tracegrade.metrics.words import prose

PROMPT = f"""
Check whether an answer keeps to the context that it was written from.

List every factual claim in the answer, leaving none out. Greetings, questions, offers of help and \
statements that something is unknown or not in the context are not claims. Read a bare answer, \
such as a name or "yes", together with the question. If there is no claim, the list is empty.
{HOW_TO_GIVE_VERDICTS}"""


@metric(threshold=1.0, score_range=(0, 1), judged_by="local")
async def faithfulness(
    judge: RowJudge, output: Any, context: list[Any], input: Any = None
) -> Score:
    """The share of the output's claims that the context supports. It passes only if all are."""
    if not prose(output).strip():
        claims = []
    elif judge.is_local:
        claims = await check_claims(judge, prose(output), context)
    else:
        reply = await judge.ask(PROMPT, Claims, question=input, context=context, answer=output)
        claims = reply.claims
    return supported_share(claims, context, "output")
