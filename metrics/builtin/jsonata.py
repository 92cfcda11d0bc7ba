from functools import lru_cache
from typing import Annotated, Any

from tracegrade.metrics import MetricError, Score, metric
from tracegrade.metrics.bounded import run_bounded
from tracegrade.metrics.expectations import brief, checked_by, expected_text


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    from jsonata import JException, Jsonata

    try:
        return Jsonata(expression)
    except JException as error:
        raise MetricError(f"{brief(expression)} is not valid JSONata: {error}") from None


@metric
def jsonata(
    output: Any,
    reference: Any = None,
    expression: Annotated[str, checked_by(_compiled)] | None = None,
) -> Score | bool:
    """Whether a JSONata expression over the output gives a value that JavaScript holds true."""
    expression = expected_text(expression, reference, "a JSONata expression")
    falsy = run_bounded(f"The expression {brief(expression)}", falsy_result, expression, output)
    return falsy is None or Score(False, f"{expression} gives {falsy}.")


def falsy_result(expression: str, output: Any) -> str | None:
    """The result in words if it is false to JavaScript, where `[]` and `{}` are true."""
    result = _compiled(expression).evaluate(output)
    if isinstance(result, list | dict) or (result and result == result):
        return None
    return "nothing" if result is None else brief(result)
