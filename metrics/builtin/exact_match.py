from typing import Any

from tracegrade.metrics import Score, metric
from tracegrade.metrics.expectations import alternatives, brief, comparable, first_difference


@metric
def exact_match(output: Any, reference: Any, ignore_case: bool = False) -> Score | bool:
    """Whether the output is the reference's text, apart from space at either end."""
    found = comparable(output, ignore_case).strip()
    for accepted in alternatives(output, reference):
        if found == comparable(accepted, ignore_case).strip():
            return True
        if not isinstance(output, str) and first_difference(output, accepted) is None:
            return True
    return Score(False, f"Expected {brief(reference)}.")
