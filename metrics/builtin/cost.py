from typing import Any

from tracegrade.metrics import metric
from tracegrade.metrics.expectations import used


@metric(higher_is_better=False)
def cost(usage: dict[str, Any]) -> float:
    """What the run's model calls cost, in US dollars. Its threshold is the limit."""
    return used(usage, "costUsd")
