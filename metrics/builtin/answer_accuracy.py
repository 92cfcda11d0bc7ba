from typing import Annotated, Any, Literal

from pydantic import BaseModel

from tracegrade.metrics import RowJudge, Score, metric
from tracegrade.metrics.judging.replies import ANY_CASE

PROMPT = """
Compare an answer with a reference answer, which you must take to be right. Compare meaning: \
wording, order, language and equivalent units do not matter, nor does extra detail that agrees \
with the reference. If the reference lists alternative answers, any one of them will do.

Give your reason in a sentence, then one verdict:
- "correct": it says all that matters in the reference, and nothing against it.
- "incomplete": it gives the main point and says nothing against the reference, but leaves out \
a part that matters.
- "incorrect": it differs from the reference in a fact, misses the main point, wavers between \
answers, or gives no answer where the reference has one.

Reply with JSON only: {"reason": "...", "verdict": "..."}
"""
SCORES = {"correct": 1.0, "incomplete": 0.5, "incorrect": 0.0}


class Accuracy(BaseModel):
    reason: str
    verdict: Annotated[Literal["correct", "incomplete", "incorrect"], ANY_CASE]


@metric(threshold=0.5, score_range=(0, 1))
async def answer_accuracy(judge: RowJudge, output: Any, reference: Any, input: Any = None) -> Score:
    """Whether the output means the same as the reference: 1, 0.5 if incomplete, or 0."""
    reply = await judge.ask(PROMPT, Accuracy, question=input, reference=reference, answer=output)
    return Score(SCORES[reply.verdict], reply.reason, details={"verdict": reply.verdict})
