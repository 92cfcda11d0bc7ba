"""Which rows of two runs are the same case."""

from dataclasses import dataclass

import numpy as np

from tracegrade import jsontext
from tracegrade.evaluation.files import input_key
from tracegrade.evaluation.runs.grid import Grid, Indices, group_means
from tracegrade.evaluation.runs.results import of_run
from tracegrade.evaluation.statistics import Values
from tracegrade.store import Store
from tracegrade.store.run_tables import RESULTS


@dataclass(frozen=True)
class Pairing:
    #: For each row of either run, the number of its case. Shared cases have the same number.
    base: Indices
    new: Indices
    #: The numbers of the cases that both runs have.
    shared: Indices
    base_cases: int
    new_cases: int
    #: Shared cases that have one id but another input.
    edited: int

    @property
    def is_paired(self) -> bool:
        """With fewer than half the cases in common, all rows say more than the pairs."""
        return 0 < len(self.shared) >= min(self.base_cases, self.new_cases) / 2

    def case_means(self, base: Values, new: Values) -> tuple[Values, Values]:
        """Values by row as values by case number, NaN where a run has none."""
        size = int(max(self.base.max(initial=0), self.new.max(initial=0))) + 1
        return group_means(self.base, base, size), group_means(self.new, new, size)

    def samples(self, base: Values, new: Values) -> tuple[Values, Values]:
        """The cases to compare: those with a value in both runs or, unpaired, in either."""
        before, after = self.case_means(base, new)
        if self.is_paired:
            both = ~np.isnan(before + after)
            return before[both], after[both]
        return before[~np.isnan(before)], after[~np.isnan(after)]


def pair(base: list[tuple[str, str | None]], new: list[tuple[str, str | None]]) -> Pairing:
    """Pair rows, given as (testCaseId, input key): by both, else by input, else by id alone.

    Harvested traces have ids of their own, so that two labels can only pair by input.
    """
    keys: dict[tuple[str, str | None], object] = {}
    same = {case for case, _ in set(base) & set(new)}
    left = [{row for row in rows if row[0] not in same} for rows in (base, new)]
    inputs = {key for _, key in left[0] if key} & {key for _, key in left[1]}
    for row in left[0] | left[1]:
        if row[1] in inputs:
            keys[row] = ("input", row[1])
    ids = [{row[0] for row in rows if row not in keys} for rows in left]
    numbers: dict[object, int] = {}
    before, after = (
        np.array([numbers.setdefault(keys.get(row, row[0]), len(numbers)) for row in rows], int)
        for rows in (base, new)
    )
    sizes = len(np.unique(before)), len(np.unique(after))
    return Pairing(before, after, np.intersect1d(before, after), *sizes, len(ids[0] & ids[1]))


def identities(store: Store, grid: Grid) -> tuple[list[tuple[str, str | None]], list[int]]:
    """Each row's id and input key, and a hash of its reference."""
    found = {}
    columns = ["position", "input", "reference"]
    for batch in store.table(RESULTS).batches(columns, of_run(grid.run.run_id)):
        for position, text, reference in zip(*batch.to_pydict().values(), strict=True):
            found[position] = text and input_key(jsontext.loads(text)), hash(reference)
    rows = [found.get(position, (None, 0)) for position in grid.positions.tolist()]
    keys = zip(grid.case_ids.to_pylist(), (key for key, _ in rows), strict=True)
    return list(keys), [reference for _, reference in rows]
