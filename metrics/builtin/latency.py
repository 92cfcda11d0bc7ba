from typing import Any

from tracegrade.metrics import metric
from tracegrade.metrics.expectations import used


@metric(higher_is_better=False)
def latency(usage: dict[str, Any]) -> float:
    """The run's duration in milliseconds. Its threshold is the limit."""
    return used(usage, "durationMs")
