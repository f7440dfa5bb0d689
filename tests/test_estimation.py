import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse, stats

from skbayes_al.estimation import _mean_interval, estimate_mean


def repeated(y, y_pred, n, runs=1000, **options):
    """Estimate from many samples, a column each. Give the coverage and mean width."""
    rng = np.random.default_rng(0)
    rows = np.transpose([rng.choice(len(y), n, replace=False) for _ in range(runs)])
    pool = np.tile(y_pred[:, None], runs)
    _, low, high = estimate_mean(y[rows], y_pred[rows], pool, **options)
    return np.mean((low <= y.mean()) & (y.mean() <= high)), np.median(high - low)


def every_count(n, n_pool, **options):
    """Give the intervals for 0 to n ones in a sample, with no model."""
    y = np.arange(n)[:, None] < np.arange(n + 1)
    return estimate_mean(y, 0 * y, np.zeros((n_pool, n + 1)), **options)


@pytest.mark.parametrize(
    ("n", "n_pool"), [(1, 50), (10, 12), (10, 100), (30, 500), (100, 1000), (200, 303)]
)
def test_every_possible_share_is_covered(n, n_pool):
    _, low, high = every_count(n, n_pool)
    ones = np.arange(n_pool + 1)[:, None]
    chances = stats.hypergeom.pmf(np.arange(n + 1), n_pool, ones, n)
    inside = (low <= ones / n_pool) & (ones / n_pool <= high)
    assert (chances * inside).sum(axis=1).min() >= 0.93


@pytest.mark.parametrize("level", [0.8, 0.95, 0.99])
def test_with_no_model_a_share_lies_between_jeffreys_and_clopper_pearson(level):
    estimate, _, high = every_count(100, 50_000, confidence_level=level)
    k, q = np.arange(50), (1 + level) / 2
    assert estimate == pytest.approx(np.arange(101) / 100)
    assert (stats.beta.ppf(q, k + 0.5, 100.5 - k) < high[k]).all()
    assert (stats.beta.ppf(q, k + 1, 100 - k) > high[k]).all()


@pytest.mark.parametrize("is_share", [True, False])
def test_a_large_sample_gives_the_regression_estimator(is_share):
    rng = np.random.default_rng(0)
    f = rng.beta(0.5, 0.5, 40_000)
    y = rng.random(len(f)) < f if is_share else 3 * f + rng.normal(size=len(f))
    n, y = 20_000, y[:20_000].astype(float)
    slope, intercept = np.polyfit(f[:n], y, 1)
    half = 1.96 * np.std(y - slope * f[:n]) * math.sqrt(1 / n - 1 / len(f))
    estimate, low, high = estimate_mean(y, f[:n], f)
    assert estimate == pytest.approx(intercept + slope * f.mean(), abs=half / 100)
    assert (estimate - low, high - estimate) == pytest.approx((half, half), rel=0.02)


@pytest.mark.parametrize("n", [10, 100, 300])
@pytest.mark.parametrize("share", [0.02, 0.3])
@pytest.mark.parametrize("model", ["good", "noise", "backward", "blind spot"])
def test_a_share_is_covered_whatever_the_model(n, share, model):
    rng = np.random.default_rng(1)
    y = np.arange(2000) < 2000 * share
    f = {
        "good": stats.norm.cdf(3 * y - 2 + rng.normal(size=2000)),
        "noise": rng.random(2000) < share,
        "backward": ~y,
        "blind spot": np.roll(y, 15),
    }[model]
    assert repeated(y, f, n)[0] >= 0.93


@pytest.mark.parametrize("n", [10, 30, 200])
@pytest.mark.parametrize("model", ["good", "noise", "exact", "one wild row"])
def test_skewed_numbers_are_covered_whatever_the_model(n, model):
    z, noise = np.random.default_rng(2).normal(size=(2, 2000))
    y = np.exp(z)
    f = {
        "good": np.exp(0.9 * z + 0.4 * noise),
        "noise": np.exp(noise),
        "exact": y,
        "one wild row": np.r_[1e6, y[1:]],
    }[model]
    assert repeated(y, f, n, runs=2000)[0] >= 0.93


@pytest.mark.parametrize("is_share", [True, False])
def test_a_good_model_pays_and_a_useless_one_costs_nothing(is_share):
    z, noise = np.random.default_rng(3).normal(size=(2, 2000))
    y, good = (z > 0.5 if is_share else z), stats.norm.cdf(3 * z + noise - 1.5)
    plain = repeated(y, 0 * z, 200)[1]
    assert repeated(y, good, 200)[1] < 0.75 * plain
    assert repeated(y, noise, 200)[1] == pytest.approx(plain, rel=0.02)
    assert repeated(y, -good, 200)[1] == pytest.approx(plain)


def test_the_predictions_scale_does_not_matter():
    z, noise = np.random.default_rng(4).normal(size=(2, 500))
    y, f = np.c_[z > 0, z][:50], np.c_[z + noise, z + noise]
    found = estimate_mean(y, 100 * f[:50] + 7, 100 * f + 7)
    np.testing.assert_allclose(found, estimate_mean(y, f[:50], f))
    for i in range(2):
        alone = estimate_mean(y[:, i], f[:50, i], f[:, i])
        assert alone == pytest.approx(np.array(found)[:, i])
        assert all(type(value) is float for value in alone)


def test_a_whole_pool_is_known_and_equal_numbers_show_no_spread():
    assert estimate_mean([1, 0, 0, 0], [0.5] * 4, [0.5] * 4) == (0.25, 0.25, 0.25)
    assert estimate_mean([2, 6], [0, 1], [1, 0]) == (4, 4, 4)
    assert estimate_mean([5, 5, 5], [1, 2, 3], range(9)) == (5, -math.inf, math.inf)
    assert estimate_mean([5], [1], range(9)) == (5, -math.inf, math.inf)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        pd.DataFrame,
        lambda x: pd.DataFrame(x).astype("Float64"),
        lambda x: torch.tensor(x, requires_grad=True),
        sparse.csr_array,
    ],
)
def test_any_container_will_do(convert):
    f = np.random.default_rng(5).random((100, 2))
    arrays = f[:20].round(), f[:20], f
    found = estimate_mean(*map(convert, arrays))
    np.testing.assert_allclose(found, estimate_mean(*arrays))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [0, np.nan]}, "y has a missing or infinite value in row 1"),
        ({"y": pd.Series([True, None], dtype="boolean")}, "y has a missing"),
        ({"y_pred_pool": [0, 1, np.inf]}, "y_pred_pool has a missing .* row 2"),
        ({"y": ["cat", "dog"]}, "y must hold numbers"),
        ({"y": pd.Series(["1", "2"])}, "y must hold numbers"),
        ({"y": []}, "not be empty"),
        ({"y_pred": 0.5}, "y_pred must have shape"),
        ({"y_pred": [0, 1, 1]}, "the same shape"),
        ({"y_pred": np.eye(2)}, "take its column"),
        ({"y_pred_pool": [1]}, "the sampled rows included"),
        ({"confidence_level": 95}, "0.95 for 95%"),
        (
            {
                "y": pd.DataFrame(np.eye(2), columns=["a", "b"]),
                "y_pred": pd.DataFrame(np.eye(2), columns=["b", "a"]),
            },
            "another order",
        ),
    ],
)
def test_bad_input_is_explained(change, message):
    given = {"y": [0, 1], "y_pred": [0, 1], "y_pred_pool": [0, 1, 1]} | change
    with pytest.raises(ValueError, match=message):
        estimate_mean(**given)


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
