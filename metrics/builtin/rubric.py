from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, create_model

from tracegrade import jsontext
from tracegrade.metrics import RowJudge, Score, Skip, metric
from tracegrade.metrics.signature import RowField
from tracegrade.rows import Row

PROMPT = """
Grade one run of an application by this criterion, and by nothing else:

{criterion}

The criterion is about the application's output unless it says otherwise. Give your reason in a \
sentence or two, then exactly one of these verdicts: {labels}.{meaning}

Reply with JSON only: {{"reason": "...", "verdict": "..."}}
"""
_PASS_OR_FAIL = {"pass": 1.0, "fail": 0.0}
_PASS_MEANS = ' "pass" means that the criterion is met in full.'


def _keys_as_text(labels: Any) -> Any:
    """YAML reads the keys `yes` and `no` as bools, and `1` as a number."""
    if not isinstance(labels, dict):
        return labels
    return {
        ("yes" if label else "no") if isinstance(label, bool) else str(label): value
        for label, value in labels.items()
    }


Labels = Annotated[
    dict[str, Annotated[float, Field(ge=0, le=1)] | None],
    Field(min_length=2),
    BeforeValidator(_keys_as_text),
]


@metric(needs=["output"], threshold=0.5, score_range=(0, 1))
async def rubric(
    row: Row,
    judge: RowJudge,
    criterion: Annotated[str, Field(min_length=1)],
    fields: Sequence[RowField] = ("input", "output"),
    labels: Labels | None = None,
) -> Score:
    """Whether the output meets a criterion that you write in evals.yaml."""
    material = {name: getattr(row, name) for name in fields}
    if absent := [name for name, value in material.items() if value is None and name != "input"]:
        raise Skip(f"The row has no {absent[0]}.")
    scores = labels or _PASS_OR_FAIL
    prompt = PROMPT.format(
        criterion=criterion.strip(),
        labels=", ".join(map(jsontext.dumps, scores)),
        meaning="" if labels else _PASS_MEANS,
    )
    reply: Any = await judge.ask(prompt, _schema(tuple(scores)), **material)
    return Score(scores[reply.verdict], reply.reason, details={"verdict": reply.verdict})


@cache
def _schema(labels: tuple[str, ...]) -> type[BaseModel]:
    by_spelling = {label.lower(): label for label in labels} | {label: label for label in labels}

    def as_offered(given: Any) -> Any:
        text = jsontext.as_text(given).strip()
        return by_spelling.get(text) or by_spelling.get(text.lower(), given)

    choices: Any = Literal[labels]
    return create_model(
        "Grade", reason=str, verdict=Annotated[choices, BeforeValidator(as_offered)]
    )
