import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from tracegrade.evaluation import statistics
from tracegrade.evaluation.statistics import TAIL, UNIT


def passes(hits, total):
    return (np.arange(total) < hits).astype(float)


@pytest.mark.parametrize(
    "hits, total", [(0, 5), (5, 5), (1, 1), (3, 10), (190, 200), (9999, 10000)]
)
def test_a_pass_rate_has_the_exact_binomial_interval(hits, total):
    estimate = statistics.mean(passes(hits, total), UNIT)
    exact = stats.binomtest(hits, total).proportion_ci()
    assert (estimate.low, estimate.high) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("down, up", [(24, 4), (6, 0), (3, 5), (1, 0)])
def test_paired_passes_get_mcnemars_exact_test(down, up):
    base = np.array([1.0] * down + [0] * up + [1] * 50)
    new = np.array([0.0] * down + [1] * up + [1] * 50)
    exact = stats.binomtest(up, down + up, alternative="less").pvalue
    assert statistics.paired_drop(base, new) == pytest.approx(exact)


@pytest.mark.parametrize("base, new", [((74, 78), (54, 78)), ((5, 5), (0, 4)), ((9, 30), (8, 20))])
def test_unpaired_passes_get_fishers_exact_test(base, new):
    table = [[hits, total - hits] for hits, total in (base, new)]
    exact = stats.fisher_exact(table, alternative="greater").pvalue
    assert statistics.unpaired_drop(passes(*base), passes(*new)) == pytest.approx(exact, rel=0.01)


SOURCES = {
    "skewed": (lambda chance, n: chance.beta(8, 1, n), 8 / 9),
    "rare disasters": (
        lambda chance, n: chance.uniform(0.9, 1, n) * (chance.random(n) > 0.08),
        0.874,
    ),
}


@pytest.mark.parametrize("size", [3, 15, 60])
@pytest.mark.parametrize("source", SOURCES)
def test_intervals_cover_the_true_mean_of_few_skewed_scores(source, size):
    (draw, truth), chance = SOURCES[source], np.random.default_rng(size)
    estimates = [statistics.mean(draw(chance, size), UNIT) for _ in range(100)]
    assert np.mean([each.low <= truth <= each.high for each in estimates]) >= 0.95


@pytest.mark.parametrize("size", [8, 200])
@pytest.mark.parametrize("source", SOURCES)
def test_graded_scores_raise_few_false_alarms(source, size):
    draw, chance = SOURCES[source][0], np.random.default_rng(size)
    p_values = [statistics.paired_drop(draw(chance, size), draw(chance, size)) for _ in range(1000)]
    assert np.mean(np.array(p_values) <= TAIL) <= TAIL


def test_a_small_drop_in_every_case_is_seen():
    base = np.linspace(0.3, 0.9, 20)
    assert statistics.paired_drop(base, base - 0.05) < 0.001


def test_equal_amounts_get_no_interval_rather_than_one_of_no_width():
    estimate = statistics.mean([120.0, 120.0, 120.0])
    assert (estimate.value, estimate.low, estimate.high) == (120, None, None)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=30))
def test_an_interval_holds_its_mean_and_stays_in_range(scores):
    estimate = statistics.mean(scores, UNIT)
    assert 0 <= estimate.low <= estimate.value + 1e-9
    assert estimate.value - 1e-9 <= estimate.high <= 1
    assert estimate.low < estimate.high


def test_holm():
    assert statistics.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
