from typing import Annotated, Any, Literal

from pydantic import BaseModel

from tracegrade.metrics import RowJudge, Score, metric
from tracegrade.metrics.judging.replies import ANY_CASE
from tracegrade.metrics.local.relevance import rate_relevance
from tracegrade.metrics.words import prose

PROMPT = """
Decide how well an answer addresses the question that was asked. Do not judge whether it is true, \
and give no credit for length or style.

Give your reason in a sentence, then one verdict:
- "full": it addresses all that was asked, and keeps to the point.
- "most": it addresses the main point, but leaves out a part or adds much that was not asked for.
- "little": it is on the topic, but misses the main point.
- "evasive": it refuses, says that it does not know, or commits to nothing.
- "unrelated": it is about something else.

Reply with JSON only: {"reason": "...", "verdict": "..."}
"""
SCORES = {"full": 1.0, "most": 0.75, "little": 0.25, "evasive": 0.0, "unrelated": 0.0}


class Relevancy(BaseModel):
    reason: str
    verdict: Annotated[Literal["full", "most", "little", "evasive", "unrelated"], ANY_CASE]


@metric(threshold=0.5, score_range=(0, 1), judged_by="local")
async def answer_relevancy(judge: RowJudge, input: Any, output: Any) -> Score:
    """How well the output addresses the input, whether or not it is true."""
    if not prose(output).strip():
        return Score(0.0, "The output is empty.")
    if judge.is_local:
        return await rate_relevance(judge, prose(input), prose(output))
    reply = await judge.ask(PROMPT, Relevancy, question=input, answer=output)
    return Score(SCORES[reply.verdict], reply.reason, details={"verdict": reply.verdict})
