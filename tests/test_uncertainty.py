from decimal import Decimal, localcontext

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import entropy, mode

from skbayes_al.uncertainty import (
    bald,
    expected_entropy,
    mean_std,
    predictive_entropy,
    variation_ratios,
)


def vote_ratios(draws):
    return variation_ratios(draws, votes=True)


FORMULAS = {
    predictive_entropy: lambda p: entropy(p.mean(0), axis=1),
    expected_entropy: lambda p: entropy(p, axis=2).mean(0),
    bald: lambda p: entropy(p.mean(0), axis=1) - entropy(p, axis=2).mean(0),
    variation_ratios: lambda p: 1 - p.mean(0).max(1),
    vote_ratios: lambda p: 1 - mode(p.argmax(2), axis=0).count / len(p),
    mean_std: lambda p: p.std(0).mean(1),
}
every_score = pytest.mark.parametrize("score", FORMULAS)
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@st.composite
def random_draws(draw):
    shape = [draw(st.integers(1, high)) for high in (30, 6, 12)]
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    scale = draw(st.sampled_from([0.01, 1, 10, 1000]))  # the last gives exact 0 and 1
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    return softmax(scale * rng.normal(size=shape), axis=2).astype(dtype)


def exact_bald(draws):
    """BALD of one row of two classes, in 60-digit arithmetic."""

    def plogp(p):
        return p * p.ln() if p else 0

    with localcontext(prec=60):
        columns = [[Decimal(float(p)) for p in column] for column in draws[:, 0].T]
        n = len(draws)
        return float(sum(sum(map(plogp, c)) / n - plogp(sum(c) / n) for c in columns))


@every_score
@quick
@given(draws=random_draws())
def test_scores_match_their_formulas(score, draws):
    before = draws.copy()
    result = score(draws)
    assert result.dtype == np.float64
    assert result.shape == (draws.shape[1],)
    expected = FORMULAS[score](draws.astype(float))
    assert_allclose(result, expected, rtol=0, atol=20 * np.finfo(draws.dtype).eps)
    assert not np.signbit(result).any()
    assert_array_equal(draws, before)


@quick
@given(draws=random_draws())
def test_bald_never_exceeds_the_entropy(draws):
    assert (bald(draws) <= predictive_entropy(draws)).all()


@every_score
def test_a_row_scores_the_same_bits_in_any_company(score):
    draws = np.random.default_rng(0).dirichlet(np.ones(10), size=(100, 150))
    alone = [score(draws[:, [i]])[0] for i in range(150)]
    assert_array_equal(score(draws), alone)
    assert_array_equal(score(np.asfortranarray(draws)), alone)


def test_draws_certain_of_different_classes():
    draws = [[[1, 0, 0]], [[0, 1, 0]]]
    assert_allclose([bald(draws), predictive_entropy(draws)], np.log(2), rtol=1e-15)
    assert expected_entropy(draws) == 0
    assert variation_ratios(draws) == vote_ratios(draws) == 0.5


@every_score
def test_certainty_scores_zero_even_when_it_rounds_below_one(score):
    assert score(np.tile(np.float32([0.99999994, 0]), (7, 1, 1))) == 0


@pytest.mark.parametrize("score", [bald, mean_std])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("n_samples", [1, 50, 3000])
def test_equal_draws_score_exactly_zero(score, dtype, n_samples):
    proba = np.random.default_rng(0).dirichlet(np.full(10, 0.2), size=30).astype(dtype)
    assert_array_equal(score(np.tile(proba, (n_samples, 1, 1))), 0)


@pytest.mark.parametrize("score", [bald, mean_std])
@pytest.mark.parametrize("scale", [1, 10, 40])
def test_draws_that_differ_by_the_rounding_of_their_logits_score_zero(score, scale):
    rng = np.random.default_rng(0)
    logits = scale * rng.normal(size=(200, 10))
    logits -= logits.max(axis=1, keepdims=True)
    logits = (logits * (1 + 2e-7 * rng.normal(size=(50, 200, 10)))).astype(np.float32)
    draws = softmax(logits, axis=2)
    assert draws.dtype == np.float32
    assert (draws != draws[0]).any()
    assert_array_equal(score(draws), 0)


@pytest.mark.parametrize(
    ("first", "second", "dtype"),
    [
        (0.5, 0.5001, np.float32),
        (0.5, 0.5 + 1e-9, np.float64),
        (1e-12, 3e-12, np.float32),
        (1e-30, 2e-30, np.float32),
    ],
)
def test_real_small_scores_keep_their_digits(first, second, dtype):
    draws = np.array([[[first, 1 - first]], [[second, 1 - second]]], dtype=dtype)
    assert_allclose(bald(draws), exact_bald(draws), rtol=1e-5)
    assert_allclose(mean_std(draws), draws.astype(float).std(0).mean(), rtol=1e-5)
    assert_allclose(variation_ratios(draws), draws.mean(0).min(), rtol=1e-5)


@every_score
@pytest.mark.parametrize(
    "bad", [[np.nan, 1], [np.inf, -np.inf], [-0.5, 1.5], [2.0, 3.0]]
)
def test_a_row_that_is_not_probabilities_is_named(score, bad):
    draws = np.full((10, 9000, 2), 0.5)
    draws[3, 8001] = bad
    with pytest.raises(ValueError, match=r"row 8001 .* not probabilities"):
        score(draws)


@every_score
def test_each_draw_must_sum_to_one_and_not_only_their_mean(score):
    draws = np.full((2, 3, 2), 0.5)
    draws[:, 1] = [[0.9, 0.9], [0.1, 0.1]]
    with pytest.raises(ValueError, match=r"row 1 .* not probabilities"):
        score(draws)


@every_score
@pytest.mark.parametrize("shape", [(5, 2), (0, 5, 2), (0, 2, 2, 2)])
def test_wrong_shapes_are_refused(score, shape):
    with pytest.raises(ValueError, match="n_samples, n_rows, n_classes"):
        score(np.full(shape, 0.5))


@every_score
def test_tensors_and_no_rows(score):
    draws = torch.linspace(-3, 3, 24, requires_grad=True).pow(2).view(4, 2, 3)
    draws = draws.softmax(dim=2)
    assert_array_equal(score(draws), score(draws.detach().numpy()))
    assert score(np.empty((3, 0, 2))).shape == (0,)
