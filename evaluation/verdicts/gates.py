"""Gates: the conditions under which a command exits with 1."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tracegrade.evaluation import statistics
from tracegrade.evaluation.runs.grid import SKIPPED, UNKNOWN, Grid, MetricColumn
from tracegrade.evaluation.statistics import TAIL, UNIT, Values
from tracegrade.evaluation.verdicts.changes import Change
from tracegrade.evaluation.verdicts.compare import Comparison
from tracegrade.evaluation.verdicts.limits import Limit
from tracegrade.evaluation.wording import interval, number, p_value
from tracegrade.phrases import counted


@dataclass(frozen=True)
class Gate:
    name: str
    #: An `inconclusive` gate has too few rows to show anything. It does not fail the command.
    outcome: Literal["passed", "failed", "inconclusive"]
    message: str


def completeness_gate(grid: Grid, role: str = "run") -> Iterator[Gate]:
    """The rows that an unfinished run did not reach may be the ones that fail."""
    run = grid.run
    if run.state != "finished" and not run.is_watch:
        message = f"The {role} is incomplete ({run.state}) after {counted(len(grid), 'row')}."
        yield Gate(f"the {role} finished", "failed", message)


def unscored_gate(column: MetricColumn) -> Iterator[Gate]:
    if not column.has_scores:
        yield Gate(f"{column.key} scores a row", "failed", _why_unscored(column))


def _why_unscored(column: MetricColumn) -> str:
    reasons = (column.errors + column.skips).most_common(1)
    cause = reasons[0][0] if reasons else "Every row failed." if len(column.endings) else ""
    return f"It scored no row. {cause}".strip()


def limit_gate(grid: Grid, limit: Limit) -> Gate:
    column, name = grid.metric(limit.metric), str(limit)
    if not column.has_scores:
        return Gate(name, "failed", _why_unscored(column))
    if limit.on_pass_rate and not column.has_verdicts:
        return Gate(name, "failed", "No row passed or failed. Give the metric a `threshold`.")
    if not limit.on_pass_rate and np.isnan(column.scores).all():
        return Gate(name, "failed", "No row has a score that is a number.")

    broken = int(column.broken.sum())
    sign, worst_score = 1 if limit.is_floor else -1, column.worst_score
    # A count that happened to stay within 0 to 1 is no share if its limit lies beyond them.
    has_worst = worst_score is not None and sign * (limit.value - worst_score) >= 0
    if broken and not limit.on_pass_rate and not has_worst:
        message = f"{counted(broken, 'error')}, and no worst score to count in their place."
        return Gate(name, "failed", f"{message} Gate {limit.metric}.pass_rate to allow some.")
    bounds = UNIT if limit.on_pass_rate else column.bounds
    estimate = statistics.mean(grid.by_case(_gated_values(column, limit)), bounds)
    assert estimate
    holds = sign * (estimate.value - limit.value) >= -1e-12

    message = f"{interval(estimate)} over {counted(estimate.cases, 'case')}"
    if broken:
        worst = "not passing" if limit.on_pass_rate else number(worst_score)
        message += f", counting {counted(broken, 'error')} as {worst}"
    ungraded = 0 if limit.on_pass_rate else np.isnan(column.scores) & (column.endings <= UNKNOWN)
    left_out = {"skipped": (column.endings == SKIPPED) & ~column.broken, "ungraded": ungraded}
    for word, mask in left_out.items():
        if count := int(np.sum(mask)):
            message += f", leaving out {counted(count, f'{word} row')}"
    message += "."
    if not holds and number(estimate.value) == number(limit.value):
        message += f" Before rounding it is {estimate.value:.9g}."
    if estimate.low is None or estimate.high is None or estimate.low < limit.value < estimate.high:
        message += " Too few rows to be sure: the interval reaches both sides of the limit."
    if holds and np.sum(ungraded) > np.sum(~np.isnan(column.scores)):
        # As when the app answers "" or "I don't know" to all but its easy rows.
        advice = f"Most answers had nothing to grade: gate {limit.metric}.pass_rate too."
        return Gate(name, "inconclusive", f"{message} {advice}")
    return Gate(name, "passed" if holds else "failed", message)


def _gated_values(column: MetricColumn, limit: Limit) -> Values:
    if limit.on_pass_rate:
        return column.passes(counting_broken=True)
    return np.where(column.broken, column.worst_score or 0.0, column.scores)


def regression_gates(comparison: Comparison, base: Grid, new: Grid) -> Iterator[Gate]:
    compared = sum(bool(change.difference) for change in comparison.metrics.values())
    tests, is_paired = compared + comparison.errors.moved, comparison.is_paired
    yield from completeness_gate(base, "baseline")
    for key, change in comparison.metrics.items():
        name = f"{key} has not regressed"
        before, after = base.metrics[key], new.metrics[key]
        if change.difference:
            yield _regression_gate(name, change, tests, is_paired)
        elif after.has_scores:
            yield Gate(name, "inconclusive", "The runs have no numbers or verdicts to compare.")
        elif before.has_scores:
            yield Gate(name, "failed", _why_unscored(after))
    for key, column in base.metrics.items():
        if key not in new.metrics and column.has_scores:
            yield Gate(f"{key} has not regressed", "inconclusive", "The new run lacks the metric.")
    if comparison.errors.moved:
        yield _regression_gate("errors have not grown", comparison.errors, tests, is_paired)
    if not compared:
        yield Gate("the runs compare", "failed", "No metric has scores to compare in both runs.")
    if is_paired and (missing := comparison.base_cases - comparison.shared_cases):
        message = f"The new run lacks {counted(missing, 'case')}, on which it may be worse."
        yield Gate("the baseline's cases are all there", "inconclusive", message)


def _regression_gate(name: str, change: Change, tests: int, is_paired: bool) -> Gate:
    assert change.difference
    message = f"{number(change.base)} to {number(change.new)}: "
    message += interval(change.difference, signed=True)
    if rate := change.pass_rate:
        message += f"; pass rate {number(rate.base)} to {number(rate.new)}"
    if change.verdict == "too few rows":
        looks = 2 * tests if change.pass_rate else tests
        needed = f" It takes {math.ceil(math.log2(looks / TAIL))} or more." if is_paired else ""
        cases = counted(change.difference.cases, "case")
        message += f". Too few rows: with {cases}, no drop could be told from chance.{needed}"
        return Gate(name, "inconclusive", message)
    message += f"; {p_value(change.p_worse)}."
    return Gate(name, "failed" if change.verdict == "worse" else "passed", message)
