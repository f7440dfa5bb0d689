import math

import numpy as np
import pytest
from scipy import stats

from skbayes_al.estimation import _mean_interval


@pytest.mark.parametrize(("sigma", "n"), [(0.5, 30), (1, 30), (1, 300), (1.5, 100)])
def test_the_mean_of_skewed_values_is_covered(sigma, n):
    samples = np.random.default_rng(0).lognormal(0, sigma, (2000, n))
    _, low, high = np.transpose([_mean_interval(x) for x in samples])
    truth = math.exp(sigma**2 / 2)
    assert 0.93 <= np.mean((low <= truth) & (truth <= high)) <= 0.98


def test_many_values_give_students_interval():
    x = np.random.default_rng(0).uniform(size=100_000)
    mean, low, high = _mean_interval(x)
    half = stats.t.ppf(0.975, len(x) - 1) * stats.sem(x)
    assert (mean - low, high - mean) == pytest.approx((half, half), rel=0.01)


def test_copies_of_values_add_nothing_at_the_effective_size():
    x = np.random.default_rng(0).lognormal(size=50)
    found = _mean_interval(np.repeat(x, 4), n_effective=50)
    assert found == pytest.approx(_mean_interval(x), rel=0.01)


def test_too_few_values_give_no_upper_end():
    assert _mean_interval([3.0]) == (3, 0, math.inf)
    assert _mean_interval([2.0, 4.0], n_effective=1.5) == (3, 0, math.inf)
    assert _mean_interval([])[1:] == (0, math.inf)
    assert _mean_interval([0.0, 0.0, 0.0]) == (0, 0, 0)
