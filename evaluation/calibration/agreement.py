"""Agreement between verdicts and labels, and the threshold that would make it best."""

from dataclasses import dataclass

import numpy as np

from tracegrade.evaluation.runs.grid import Indices, Mask
from tracegrade.evaluation.statistics import TAIL, Estimate, Values

_DRAWS = 4000
_FOLDS = 5


@dataclass(frozen=True)
class Agreement:
    #: Rows labelled pass that the metric passes and fails, then the same of those labelled fail.
    true_passes: int
    false_fails: int
    false_passes: int
    true_fails: int
    #: None unless both labels occur.
    balanced_accuracy: Estimate | None
    kappa: Estimate | None


@dataclass(frozen=True)
class Suggestion:
    threshold: float
    #: Each fifth of the groups is judged by the threshold that the others suggest.
    held_out: Agreement


def agreement(labels: Mask, verdicts: Mask, groups: Indices) -> Agreement:
    """Intervals come from weighing whole groups at random, with a few unseen adverse rows."""
    cells = np.zeros((groups.max(initial=0) + 1, 4))
    np.add.at(cells, (groups, 2 * ~labels + ~verdicts), 1)
    totals = cells.sum(axis=0)
    counts = [int(total) for total in totals]
    if labels.all() or not labels.any():
        return Agreement(counts[0], counts[1], counts[2], counts[3], None, None)

    chance = np.random.default_rng(0)
    kinds, alike = np.unique(cells[cells.any(axis=1)], axis=0, return_counts=True)
    weighed = chance.gamma(alike, size=(_DRAWS, len(kinds))) @ kinds
    # An unseen group is as large as the usual one, and is wholly wrong or wholly right.
    unseen = chance.exponential(len(labels) / alike.sum(), (_DRAWS, 4))
    worse, better = weighed + unseen * [0, 1, 1, 0], weighed + unseen * [1, 0, 0, 1]
    balanced_accuracy, kappa = (
        Estimate(
            float(measure(totals)),
            float(np.quantile(measure(worse), TAIL)),
            float(np.quantile(measure(better), 1 - TAIL)),
            int(alike.sum()),
        )
        for measure in (_balanced_accuracy, _kappa)
    )
    return Agreement(counts[0], counts[1], counts[2], counts[3], balanced_accuracy, kappa)


def _balanced_accuracy(cells: Values) -> Values:
    true_passes, false_fails, false_passes, true_fails = cells.T
    return (
        true_passes / (true_passes + false_fails) + true_fails / (true_fails + false_passes)
    ) / 2


def _kappa(cells: Values) -> Values:
    a, b, c, d = cells.T
    return 2 * (a * d - b * c) / ((a + b) * (b + d) + (a + c) * (c + d))


def suggest(labels: Mask, scores: Values, groups: Indices, sign: int) -> Suggestion | None:
    """`sign` is 1 where higher is better. None if the rows are too few or too alike to say."""
    merits = sign * scores
    best = _best_cut(labels, merits)
    if best is None:
        return None
    numbers = np.unique(groups, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(numbers.max() + 1)[numbers] % _FOLDS
    verdicts = np.zeros(len(labels), bool)
    for fold in np.unique(folds):
        held = folds == fold
        if (cut := _best_cut(labels[~held], merits[~held])) is None:
            return None
        verdicts[held] = merits[held] >= cut
    return Suggestion(sign * best, agreement(labels, verdicts, groups))


def _best_cut(labels: Mask, merits: Values) -> float | None:
    """The cut of best balanced accuracy, in the fewest digits that keep it between two scores."""
    levels = np.unique(merits)
    if len(levels) < 2 or labels.all() or not labels.any():
        return None
    good, bad = np.sort(merits[labels]), np.sort(merits[~labels])
    gains = bad.searchsorted(levels[1:]) / len(bad) - good.searchsorted(levels[1:]) / len(good)
    below, above = levels[gains.argmax() :][:2].tolist()
    shortened = (round((below + above) / 2, digits) for digits in range(1, 16))
    return next((cut for cut in shortened if below < cut < above), above)
