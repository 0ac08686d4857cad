import numpy as np
import pytest
from scipy import stats

from mlcore.analysis import Estimate, intervals


def test_a_proportion_has_the_exact_interval():
    assert intervals.proportion(0, 10) == Estimate(0, 0, pytest.approx(1 - 0.025**0.1))
    assert f"{intervals.proportion(81, 263):.4f}" == "0.3080 (0.2527 to 0.3676)"  # Newcombe's example


def test_a_proportion_is_covered_at_every_rate():
    found = [intervals.proportion(count, 60) for count in range(61)]
    for rate in np.linspace(0.001, 0.999, 200):
        assert stats.binom.pmf(range(61), 60, rate) @ [one.low <= rate <= one.high for one in found] >= 0.95


@pytest.mark.parametrize("sizes", [(40, 40), (15, 150), (150, 15)])
def test_equal_rates_seldom_give_a_rise(sizes):
    first, second = ([intervals.proportion(count, n) for count in range(n + 1)] for n in sizes)
    rises = np.array([[(b - a).low > 0 for b in second] for a in first])
    for rate in (0.01, 0.05, 0.2, 0.5, 0.9):
        a, b = (stats.binom.pmf(range(n + 1), n, rate) for n in sizes)
        assert a @ rises @ b <= 0.025


def test_a_difference_adds_the_reaches_in_squares():
    assert Estimate(10, 7, 15) - Estimate(2, -10, 6) == Estimate(8, 3, 21)


def test_the_mean_of_skewed_losses_is_covered(rng):
    found = [intervals.ratio(rng.standard_normal(40) ** 2) for _ in range(300)]
    covered = sum(one.low <= 1 <= one.high for one in found)
    assert stats.binomtest(covered, 300, 0.95).pvalue > 0.01


def test_with_many_rows_the_intervals_are_students(rng):
    losses = rng.uniform(0, 1, 2000)
    low, high = stats.ttest_1samp(losses, 0).confidence_interval()
    for found in intervals.ratio(losses), intervals.bootstrap(lambda rows: losses[rows].mean(), 2000):
        assert (found.low, found.high) == pytest.approx((low, high), abs=0.1 * (high - low))


@pytest.mark.filterwarnings("error")
def test_losses_that_say_little():
    assert intervals.ratio(np.zeros(5)) == Estimate(0, 0, 0)
    assert intervals.ratio(np.array([3.0])) == Estimate(3, 0, np.inf)
    assert intervals.ratio(np.array([0, 0, 0, 4.0])).high == np.inf
