"""How often --fail-on-regression fires on 200 rows, with and without a real regression."""

from collections import Counter

import numpy as np
import pytest

from tests.support.runs import run_of
from tracegrade.evaluation import Config
from tracegrade.evaluation.runs.grid import FAIL, PASS, Grid, MetricColumn
from tracegrade.evaluation.verdicts.compare import measure_quality
from tracegrade.evaluation.verdicts.pairing import pair
from tracegrade.rows import Row

ROWS, TRIALS = 200, 150
CASES = [(str(number), None) for number in range(ROWS)]


def versions(chance, metrics, broken_share):
    """Passes by metric and row. 2% of rows flip each way by chance; the first metric may break."""
    base = chance.random((metrics, ROWS)) < 0.8
    odds = np.where(base, 0.02 / 0.8, 0.02 / 0.2)
    odds[0] += base[0] * broken_share / 0.8
    return base, base ^ (chance.random(base.shape) < odds)


def grid(passes):
    described = {"higherIsBetter": True, "scoreRange": None, "needs": [], "threshold": None}
    none = np.zeros(ROWS, bool)
    columns = {
        f"m{index}": MetricColumn(
            described | {"key": f"m{index}"},
            row.astype(float),
            np.where(row, PASS, FAIL),
            none,
            *(Counter() for _ in range(3)),
        )
        for index, row in enumerate(passes)
    }
    return Grid(None, np.arange(ROWS), None, np.arange(ROWS), none, none, None, None, columns)


def fires(base, new):
    metrics, errors = measure_quality(pair(CASES, CASES), grid(base), grid(new))
    return any(change.verdict == "worse" for change in [*metrics.values(), errors])


@pytest.mark.parametrize("metrics", [1, 5])
def test_unchanged_versions_seldom_fail(metrics):
    chance = np.random.default_rng(metrics)
    assert np.mean([fires(*versions(chance, metrics, 0)) for _ in range(TRIALS)]) <= 0.05


@pytest.mark.parametrize("metrics", [1, 5])
def test_a_tenth_of_the_rows_turning_to_fail_is_caught(metrics):
    chance = np.random.default_rng(metrics)
    assert np.mean([fires(*versions(chance, metrics, 0.1)) for _ in range(TRIALS)]) >= 0.8


def test_stored_runs_get_the_verdicts_that_the_simulation_does():
    entries = [{"name": f"m{n}", "metric": "regex", "pattern": f"<{n}>"} for n in range(5)]
    config, chance, seen = (
        Config.model_validate({"metrics": entries}),
        np.random.default_rng(0),
        set(),
    )

    def rows(passes):
        outputs = ("".join(f"<{n}>" for n in np.flatnonzero(row)) for row in passes.T)
        return [Row(str(number), number, output) for number, output in enumerate(outputs)]

    for share in (0, 0.04, 0.05, 0.06, 0.1):
        base, new = versions(chance, 5, share)
        run_of(rows(base), "base", config=config)
        result = run_of(rows(new), config=config, baseline="base", fail_on_regression=True)
        assert result.passed != fires(base, new)
        seen.add(result.passed)
    assert seen == {True, False}
