"""Score a row: the built-in metrics, your own, and the judges that they ask."""

from tracegrade.metrics.definition import Metric
from tracegrade.metrics.judging.asking import BlockingRowJudge, RowJudge
from tracegrade.metrics.judging.cache import ReplyCache
from tracegrade.metrics.judging.judge import Judge
from tracegrade.metrics.judging.settings import JudgeSettings
from tracegrade.metrics.judging.spending import Tally
from tracegrade.metrics.registry import available_metrics, metric
from tracegrade.metrics.resolution import MetricEntry, list_metrics, metric_key, resolve_metrics
from tracegrade.metrics.scores import (
    CostCapReached,
    JudgeStopped,
    MetricError,
    Outcome,
    Score,
    Skip,
)

__all__ = [
    "BlockingRowJudge",
    "CostCapReached",
    "Judge",
    "JudgeSettings",
    "JudgeStopped",
    "Metric",
    "MetricEntry",
    "MetricError",
    "Outcome",
    "ReplyCache",
    "RowJudge",
    "Score",
    "Skip",
    "Tally",
    "available_metrics",
    "list_metrics",
    "metric",
    "metric_key",
    "resolve_metrics",
]
