from typing import Any, Literal

from tracegrade.metrics import metric
from tracegrade.metrics.expectations import used


@metric(higher_is_better=False)
def tokens(usage: dict[str, Any], count: Literal["total", "input", "output"] = "total") -> float:
    """The tokens of the run's model calls. Its threshold is the limit."""
    sides = ("input", "output") if count == "total" else (count,)
    return sum(used(usage, f"{side}Tokens") for side in sides)
