from typing import Any

from tracegrade.metrics import Score, metric
from tracegrade.metrics.expectations import first_difference


@metric
def deep_equal(output: Any, reference: Any) -> Score | bool:
    """Whether the output is the same JSON value as the reference, types included."""
    difference = first_difference(output, reference)
    return difference is None or Score(False, difference)
