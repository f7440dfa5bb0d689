"""The parts of the weak-label classifier, each against an independent computation."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax, softmax
from scipy.stats import multivariate_normal, rankdata

from skbayes_al.weak_supervision import fit_label_model
from skbayes_al.weak_supervision._columns import Ranks
from skbayes_al.weak_supervision._confusions import fit_confusions
from skbayes_al.weak_supervision._correction import fit_correction
from skbayes_al.weak_supervision._posterior import _probability_changes
from skbayes_al.weak_supervision._seen import SeenRows
from skbayes_al.weak_supervision._stacking import Normal, average, fit_weights


def draw(proba, rng):
    return (proba.cumsum(axis=-1) < rng.random((len(proba), 1))).sum(axis=-1)


@pytest.mark.parametrize("seed", range(3))
def test_the_weights_and_the_evidence_match_quadrature(seed):
    rng = np.random.default_rng(seed)
    scores, weight = rng.normal(size=(80, 3, 2)), rng.integers(1, 3, 80) * 1.0
    y = draw(softmax(scores @ [0.5, 0.4], axis=1), rng)
    priors = [
        Normal(np.array([1.0, 0.3]), np.diag([0.1, 0.3]), np.log(0.7)),
        Normal(np.array([0.2, 0.6]), np.diag([0.05, 0.02]), np.log(0.3)),
    ]
    axis = np.linspace(-1, 2, 121)
    grid = np.array([*itertools.product(axis, axis)])
    likelihood = weight @ log_softmax(scores @ grid.T, axis=1)[np.arange(80), y]
    joint = np.array(
        [multivariate_normal(*p[:2]).logpdf(grid) + p.log_mass for p in priors]
    )
    joint = np.exp(joint + likelihood) * (axis[1] - axis[0]) ** 2
    parts = fit_weights(scores, y, weight, priors)
    assert_allclose([p.log_mass for p in parts], np.log(joint.sum(axis=1)), atol=0.02)
    found, density = average(parts), joint.sum(axis=0)
    assert_allclose(found.mean, np.average(grid, 0, density), atol=0.015)
    covariance = np.cov(grid.T, aweights=density, bias=True)
    assert_allclose(found.covariance, covariance, atol=0.001)


def test_separable_scores_leave_the_weights_finite():
    scores = 50 * np.eye(2)[[0, 1] * 20][..., None]
    prior = Normal(np.array([-3.0]), np.eye(1), 0.0)
    [found] = fit_weights(scores, np.array([0, 1] * 20), np.ones(40), [prior])
    assert 0 < found.mean[0] < 1 and np.isfinite(found.log_mass)


def test_held_out_corrections_are_those_of_fits_without_the_group():
    rng = np.random.default_rng(0)
    rows, residuals = 0.2 * rng.normal(size=(12, 2)), rng.normal(size=(12, 3))
    weight, kin = rng.uniform(0.5, 2, 12), np.arange(12) // 2
    _, mean, variance = fit_correction(rows, residuals, weight, kin)
    for out in (kin == k for k in range(6)):
        rest = fit_correction(rows[~out], residuals[~out], weight[~out], kin[~out])[0]
        assert_allclose(mean[out], rest(rows[out])[0], atol=1e-8)
        assert_allclose(variance[out], rest(rows[out])[1], atol=1e-8)


def test_drawn_corrections_have_the_posteriors_covariance():
    rng = np.random.default_rng(0)
    rows, new = 0.2 * rng.normal(size=(2, 6, 2))
    fit = fit_correction(rows, np.zeros((6, 40)), np.ones(6), np.arange(6))[0]
    kernel = fit.regression.kernel
    seen = kernel(rows, rows) + np.diag(fit.regression.noise)
    across = kernel(rows, new)
    expected = kernel(new, new) - across.T @ np.linalg.solve(seen, across)
    draws = np.concatenate([fit.deviations(new, seed, 5) for seed in range(30)])
    assert_allclose(np.cov(np.hstack(draws)), expected, atol=0.05)


def test_held_out_counts_are_those_of_the_other_rows_with_that_vote():
    rng = np.random.default_rng(0)
    votes, kin = rng.integers(-1, 3, (30, 2)), rng.integers(12, size=30)
    found, expected = rng.random((2, 30, 2, 3))
    weight, shares = rng.random(30), np.eye(4)[votes][..., :3]
    counts = fit_confusions(shares, found, expected, weight, kin)[1]
    for row, question in np.ndindex(30, 2):
        same = weight * (votes[:, question] == votes[row, question]) * (kin != kin[row])
        sums = [same @ x[:, question] for x in (found, expected)]
        assert_allclose(counts[row, question], sums, atol=1e-12)


@pytest.mark.parametrize("n_classes", [2, 3, 50])
def test_moves_are_the_softmaxs_when_small_and_always_leave_a_distribution(n_classes):
    rng = np.random.default_rng(n_classes)
    logits, shifts = 3 * rng.normal(size=(2, 100, n_classes))
    proba = softmax(logits, axis=1)
    exact = softmax(logits + 1e-4 * shifts, axis=1) - proba
    assert_allclose(_probability_changes(proba, 1e-4 * shifts), exact, atol=1e-7)
    moves = _probability_changes(proba, 10 * shifts)
    assert (np.abs(moves) <= proba + 1e-15).all()
    assert_allclose(moves.sum(axis=1), 0, atol=1e-12)


def crowd(n_rows, accuracies, rng, n_classes=3):
    truth = rng.integers(n_classes, size=n_rows)
    shape = n_rows, len(accuracies)
    wrong = (truth[:, None] + rng.integers(1, n_classes, shape)) % n_classes
    votes = np.where(rng.random(shape) < accuracies, truth[:, None], wrong)
    return truth, np.where(rng.random(shape) < 0.2, -1, votes)


def test_the_label_model_finds_the_accuracies_and_bayes_posterior():
    accuracies = np.array([0.9, 0.75, 0.6, 1 / 3])
    _, votes = crowd(6000, accuracies, np.random.default_rng(0))
    model = fit_label_model(votes, 3)
    assert_allclose(model.accuracy, accuracies, atol=0.03)
    agrees = votes[:, None] == np.arange(3)[:, None]
    chances = np.where(agrees, accuracies, (1 - accuracies) / 2)
    bayes = np.where(votes[:, None] < 0, 1, chances).prod(axis=2)
    assert np.abs(model.posterior - bayes / bayes.sum(1)[:, None]).mean() < 0.02


def test_a_prior_decides_which_of_two_sources_is_right_and_known_rows_stand():
    rng = np.random.default_rng(0)
    truth, votes = crowd(2000, [0.5, 0.9], rng)
    prior = softmax(1.5 * np.eye(3)[truth] + 1.2 * rng.normal(size=(2000, 3)), axis=1)
    known = np.where(np.arange(2000) < 20, truth, -1)
    model = fit_label_model(votes, 3, prior, known)
    assert_allclose(model.accuracy, [0.5, 0.9], atol=0.05)
    assert_array_equal(model.posterior[:20], np.eye(3)[truth[:20]])


def test_ranks_ignore_the_scale_and_put_gaps_in_the_middle():
    values = np.random.default_rng(0).integers(5, size=40) / 10
    expected = (rankdata(values) - 0.5) / 40 - 0.5
    for scaled in (values, 100 * values, np.log(values + 1e-9)):
        assert_allclose(Ranks([*scaled, np.nan])(scaled), expected)
    assert Ranks(values)(np.array([np.nan])) == Ranks([np.nan])(values[:1]) == 0


@pytest.mark.parametrize("container", [np.asarray, np.float32, sp.csr_array])
def test_rows_are_recognised_despite_rounding_and_near_rows_are_not(container):
    X = np.random.default_rng(0).normal(size=(200, 30)) * np.logspace(-3, 3, 30)
    X[7], near = X[3], X.copy()
    near[:, 0] += 1e-4
    seen, expected = SeenRows(X), np.where(np.arange(200) == 7, 3, np.arange(200))
    assert_array_equal(seen.find(container(X)), expected)
    assert (seen.find(container(near)) == -1).all()


def test_texts_are_recognised():
    assert SeenRows(["a", "b", "a"]).find(["b", "c", "a"]).tolist() == [1, -1, 0]
