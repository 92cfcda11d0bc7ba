"""How one measure changed between two runs, and whether that is more than noise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tracegrade.evaluation import statistics
from tracegrade.evaluation.runs.grid import FAIL, PASS, UNKNOWN, MetricColumn
from tracegrade.evaluation.statistics import TAIL, UNIT, Bounds, Estimate, Values
from tracegrade.evaluation.verdicts.pairing import Pairing

Verdict = Literal["worse", "better", "no clear change", "too few rows", "not comparable"]


@dataclass
class Change:
    name: str
    higher_is_better: bool
    #: Means over the cases that were compared.
    base: float | None
    new: float | None
    #: New less base.
    difference: Estimate | None
    #: Cases that moved either way. None when the runs are not paired.
    worsened: int | None
    improved: int | None
    #: One-sided p-values; `decide` corrects them for the other measures.
    p_worse: float
    p_better: float
    #: The p-value if every case had gone from best to worst.
    p_least: float
    #: Whether any case differs at all, or could for all that unpaired runs tell.
    moved: bool
    verdict: Verdict = "not comparable"
    #: For a metric with verdicts, the change of its pass rate, in which an error is no pass.
    pass_rate: "Change | None" = None


def measure(
    name: str, pairing: Pairing, base: Values, new: Values, sign: int, bounds: Bounds | None
) -> Change:
    before, after = pairing.samples(base, new)
    if not len(before) or not len(after):
        return Change(name, sign > 0, None, None, None, None, None, 1, 1, 1, moved=False)
    worsened = improved = None
    if pairing.is_paired:
        difference, drop = statistics.paired_difference, statistics.paired_drop
        gains = np.round(sign * (after - before), 12)
        worsened, improved = int((gains < 0).sum()), int((gains > 0).sum())
    else:
        difference, drop = statistics.unpaired_difference, statistics.unpaired_drop
    return Change(
        name=name,
        higher_is_better=sign > 0,
        base=float(before.mean()),
        new=float(after.mean()),
        difference=difference(before, after, bounds),
        worsened=worsened,
        improved=improved,
        p_worse=drop(sign * before, sign * after),
        p_better=drop(sign * after, sign * before),
        p_least=drop(np.ones_like(before), np.zeros_like(after)),
        moved=bool(np.ptp(np.append(before, after)) if worsened is None else worsened or improved),
    )


def measure_metric(pairing: Pairing, base: MetricColumn, new: MetricColumn) -> Change:
    """The change of the mean score. The metric is also worse if fewer of its rows pass."""
    bounds = new.bounds if base.bounds == new.bounds else None
    change = measure(new.key, pairing, base.scores, new.scores, new.sign, bounds)
    # Under another threshold, the same answers would have another pass rate.
    is_same_bar = base.described["threshold"] == new.described["threshold"]
    if not (is_same_bar and (base.has_verdicts or new.has_verdicts)):
        return change
    before, after = (column.passes(counting_broken=True) for column in (base, new))
    rate = measure(f"{new.key}.pass_rate", pairing, before, after, 1, UNIT)
    if change.difference is None:
        return rate
    if not all(map(_only_passes_or_fails, (base, new))):
        # Two looks at one metric are two chances of a false alarm, so each gets half the level.
        change.pass_rate = rate
        change.p_worse = min(1.0, 2 * min(change.p_worse, rate.p_worse))
        change.p_better = min(1.0, 2 * min(change.p_better, rate.p_better))
        change.p_least = min(1.0, 2 * min(change.p_least, rate.p_least))
    return change


def _only_passes_or_fails(column: MetricColumn) -> bool:
    """Whether the pass rate would say just what the mean score does."""
    if column.broken.any() or (column.endings == UNKNOWN).any():
        return False
    return all(len(np.unique(column.scores[column.endings == end])) <= 1 for end in (PASS, FAIL))


def decide(changes: Sequence[Change]) -> None:
    """Give each its verdict, with Holm's correction over all of them."""
    tested = [change for change in changes if change.difference]
    worse = statistics.holm([change.p_worse for change in tested])
    better = statistics.holm([change.p_better for change in tested])
    for change, p_worse, p_better in zip(tested, worse, better, strict=True):
        change.p_worse, change.p_better = p_worse, p_better
        if p_worse <= TAIL:
            change.verdict = "worse"
        elif p_better <= TAIL:
            change.verdict = "better"
        elif change.p_least * len(tested) > TAIL:
            change.verdict = "too few rows"
        else:
            change.verdict = "no clear change"
