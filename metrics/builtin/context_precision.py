from typing import Any

from pydantic import BaseModel

from tracegrade.metrics import RowJudge, Score, metric
from tracegrade.metrics.claims import is_blank

PROMPT = """
A search returned numbered passages of context for a question. Decide for each whether it is \
useful: whether it holds information that helps to answer that very question. Being on the same \
topic is not enough. If a reference answer is given, a useful passage supports some part of it. \
Judge each passage alone, whatever its place in the list.

Reply with JSON only, with one entry for every passage and a reason of a few words:
{"passages": [{"passage": 1, "reason": "...", "useful": true or false}]}
"""


class Passage(BaseModel):
    passage: int
    reason: str
    useful: bool


class Passages(BaseModel):
    passages: list[Passage]


@metric(threshold=0.5, score_range=(0, 1))
async def context_precision(
    judge: RowJudge, input: Any, context: list[Any], reference: Any = None
) -> Score:
    """The share of the context's passages that help to answer the input."""
    if is_blank(context):
        return Score(0.0, "The retrieval found nothing.")

    def covers_each_once(reply: Passages) -> None:
        numbers = sorted(each.passage for each in reply.passages)
        if numbers != list(range(1, len(context) + 1)):
            raise ValueError(f"it has verdicts on passages {numbers}, not on 1 to {len(context)}.")

    reply = await judge.ask(
        PROMPT,
        Passages,
        check=covers_each_once,
        question=input,
        reference=reference,
        context=context,
    )
    passages = sorted(reply.passages, key=lambda each: each.passage)
    ranks = [each.passage for each in passages if each.useful]
    precisions = [found / rank for found, rank in enumerate(ranks, 1)]
    return Score(
        len(ranks) / len(context),
        f"Useful passages: {', '.join(map(str, ranks)) or 'none'}, of {len(context)}.",
        details={
            "passages": [each.model_dump() for each in passages],
            "averagePrecision": sum(precisions) / len(ranks) if ranks else 0.0,
        },
    )
