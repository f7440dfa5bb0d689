"""WeakLabelRegressor, and its mathematics against brute force."""

import pickle
from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from modAL.models import ActiveLearner
from scipy.stats import multivariate_t
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from skbayes_al import GPRegressor
from skbayes_al._containers import take_rows
from skbayes_al.strategies import auto_sampling, thompson_sampling, ucb_sampling
from skbayes_al.weak_supervision import WeakLabelRegressor
from skbayes_al.weak_supervision import _number_line as number_line
from skbayes_al.weak_supervision._number_errors import mixing_shares

RNG = np.random.default_rng(0)
FEATURES, HIDDEN = RNG.normal(size=(700, 3)), RNG.normal(size=700)
# The source sees a part of the target that the features lack.
Y = 5 + FEATURES[:, 0] + np.sin(2 * FEATURES[:, 1]) + 0.8 * HIDDEN
GOOD, NOISE = Y + RNG.normal(0, 0.3, 700), RNG.normal(5, 1.5, 700)
GAPS = np.full(700, np.nan)
POOL, TEST = slice(200), slice(200, None)


def table(*sources, rows=slice(None), features=FEATURES):
    X = {"features": features} | {f"w{i}": x for i, x in enumerate(sources)}
    return take_rows(X, rows)


def fitted(*sources, n_labels=60, y=Y, features=FEATURES, **settings):
    names = [f"w{i}" for i in range(len(sources))]
    model = WeakLabelRegressor(weak_columns=names, random_state=0, **settings)
    X = table(*sources, rows=POOL, features=features)
    return model.fit(take_rows(X, slice(n_labels)), y[:n_labels], X_unlabeled=X)


def error(model, *sources):
    return abs(model.predict(table(*sources, rows=TEST)) - Y[TEST]).mean()


def coverage_and_width(model, *sources):
    low, high = model.predict_interval(table(*sources, rows=TEST)).T
    return np.mean((low <= Y[TEST]) & (Y[TEST] <= high)), np.mean(high - low)


@cache
def good():
    return fitted(GOOD)


@cache
def plain_error():
    model = GPRegressor(random_state=0).fit(FEATURES[:60], Y[:60])
    return abs(model.predict(FEATURES[TEST]) - Y[TEST]).mean()


def test_the_line_is_the_gaussian_process_with_its_kernel():
    rng = np.random.default_rng(1)
    X, y, weight = (
        rng.normal(size=(14, 3)),
        rng.normal(size=14),
        rng.uniform(0.5, 2, 14),
    )
    weight[3] = 1e-12
    prior = number_line.Prior(np.array([0.5, 0, -1]), np.array([2, 0.3, 1]), 0.7)
    # Units of one row, of a few, and of more rows than there are columns.
    units = np.array([0, 1, 2, 3, 4, 4, 5, 5, 5, 6, 6, 6, 6, 6])
    line, held_out = number_line.condition(prior, X, y, weight, units)
    K, centre = (X * prior.sizes**2) @ X.T, X @ prior.mean

    def posterior(kept):
        gain = K[:, kept] @ np.linalg.inv((K + np.diag(1 / weight))[kept][:, kept])
        return centre + gain @ (y - centre)[kept], K - gain @ K[kept]

    mean, covariance = posterior(np.arange(14))
    np.testing.assert_allclose(X @ line.coefficients, mean, atol=1e-8)
    np.testing.assert_allclose(line.variance(X), line.noise * covariance.diagonal())
    drawn = np.cov(line.deviations(X, 40_000, 0).T)
    np.testing.assert_allclose(drawn, line.noise * covariance, atol=0.03 * drawn.max())
    for unit in range(7):
        mean, covariance = posterior(np.flatnonzero(units != unit))
        wanted = np.stack([mean, line.noise * covariance.diagonal()])[:, units == unit]
        np.testing.assert_allclose(held_out[:, units == unit], wanted, atol=1e-8)


def test_the_search_scores_priors_by_the_marginal_likelihood():
    rng, width = np.random.default_rng(2), 1 + sum(number_line._WIDTHS)
    X = rng.normal(size=(30, width))
    y, least = 3 * X[:, 2] + rng.normal(size=30), np.full(6, 0.03)
    gaps = []
    for offset, mean in [(0.5, np.zeros(width)), (3, rng.normal(0, 0.1, width))]:
        cost, sizes = number_line._search(mean, offset, least, 0.7, X, y, np.ones(30))
        shape = 0.7**2 * (np.eye(30) + (X * sizes**2) @ X.T)
        density = multivariate_t(X @ mean, shape, df=number_line._NOISE_ROWS).logpdf(y)
        firsts = 1 + np.r_[0, np.cumsum(number_line._WIDTHS)[:-1]]
        penalty = number_line._COST_OF_A_TERM * np.sum(sizes[firsts] > least)
        gaps.append(cost - penalty + density)
        assert sizes.argmax() == 2 or sizes[2] == offset
    assert gaps[0] == pytest.approx(gaps[1])


def test_gaps_are_filled_by_the_conditional_gaussian():
    sources = fitted(GOOD, GOOD + NOISE / 3, n_labels=0)._posterior.sources
    filled = sources.imputations(np.array([[np.nan, 1.0]]), np.array([[0.2, 0.4]]))[
        :, 0
    ]
    precision = np.linalg.inv(sources.covariance)
    assert (filled[:, 1] == 1).all()
    wanted = 0.2 - precision[0, 1] / precision[0, 0] * 0.6
    assert filled[:, 0].mean() == pytest.approx(wanted)
    assert filled[:, 0].var() == pytest.approx(1 / precision[0, 0])


def test_independent_errors_are_mixed_by_their_precisions():
    misses = np.random.default_rng(0).normal(size=(3, 4000)) * [[1], [2], [30]]
    shares = mixing_shares(misses, np.ones(4000))
    np.testing.assert_allclose(shares, [0.8, 0.2, 0], atol=0.04)


def test_with_no_label_it_gives_the_source_and_the_features_fill_the_gaps():
    said = np.where(np.arange(700) % 3, GOOD, np.nan)
    said[1] = 9999
    found = fitted(said, n_labels=0).predict(table(said))
    given = said < 100
    np.testing.assert_allclose(found[given], said[given])
    assert abs(found - Y)[~given].mean() < 0.7 * abs(Y - Y.mean()).mean()
    assert abs(found[1] - Y[1]) < 3


def test_the_consensus_beats_each_source_and_keeps_the_first_scale():
    others = Y + np.random.default_rng(3).normal(0, 0.3, 700), NOISE
    sources = GOOD, 100 * others[0], others[1]
    model = fitted(*sources, n_labels=0)
    assert error(model, *sources) < 0.9 * abs(GOOD - Y)[TEST].mean()


@pytest.mark.parametrize(
    "said",
    [
        10 * GOOD + 300,
        -GOOD,
        np.exp(GOOD / 2),
        np.where(np.arange(700) % 25, GOOD, 1e6),
    ],
    ids=["scale", "reversed", "curve", "wild"],
)
def test_labels_teach_it_what_a_source_means(said):
    assert error(fitted(said), said) < min(0.36, plain_error() / 2)


def test_three_labels_show_another_scale():
    assert error(fitted(100 * GOOD, n_labels=3), 100 * GOOD) < 0.6


@pytest.mark.parametrize(
    "said", [NOISE, GAPS, np.ones(700)], ids=["noise", "gaps", "1"]
)
def test_a_useless_source_does_no_harm(said):
    model = fitted(said)
    assert error(model, said) < 1.05 * plain_error()
    assert coverage_and_width(model, said)[0] > 0.9


def test_a_typo_among_the_labels_does_no_harm():
    y = np.where(np.arange(700) == 7, 500, Y)
    assert error(fitted(GOOD, y=y), GOOD) < 1.2 * error(good(), GOOD)


def test_rows_without_an_answer_get_wider_intervals_that_cover():
    (covered, width), (bare, wider) = (
        coverage_and_width(good(), x) for x in (GOOD, GAPS)
    )
    assert 0.9 < covered < 0.995 and 0.9 < bare < 0.995
    assert wider > 2 * width
    assert error(good(), GAPS) < plain_error()


def test_confidence_predicts_which_answers_are_wrong():
    sure = np.random.default_rng(4).random(700)
    said = Y + (GOOD - Y) * np.where(sure < 0.5, 4, 0.3)
    X = table(said) | {"sure": np.exp(9 * sure)}
    model = WeakLabelRegressor(
        weak_columns=["w0"], confidence_columns=["sure"], random_state=0
    ).fit(take_rows(X, slice(150)), Y[:150])
    deviation = model.predict(X, return_std=True)[1]
    assert deviation[sure < 0.3].mean() > 1.5 * deviation[sure > 0.7].mean()


def test_held_out_predictions_ignore_a_rows_own_label_and_its_group():
    assert good()._loo.shape == (60, 4)
    # Twins share an error that only the twin's label could give away.
    rows = np.repeat(np.arange(40), 2)
    jitter = np.random.default_rng(5).normal(0, 0.01, (80, 4))
    X, y = table(NOISE[rows], features=FEATURES[rows] + jitter[:, :3]), HIDDEN[rows]
    misses = []
    for groups in (None, rows):
        model = WeakLabelRegressor(weak_columns=["w0"], random_state=0)
        model._groups = groups
        misses.append(abs(model.fit(X, y + jitter[:, 3])._loo[:, 0] - y).mean())
    assert misses[0] < 0.3 and misses[1] > 0.9 * abs(y - y.mean()).mean()


def test_draws_are_whole_functions_that_match_the_other_methods():
    model, X = good(), table(GOOD, rows=slice(190, 230))
    draws = model.predict_samples(X, 2000)
    some = model.predict_samples(take_rows(X, slice(5, 15)), 7)
    np.testing.assert_allclose(some, draws[:7, 5:15], rtol=1e-6)
    mean, deviation = model.predict(X, return_std=True)
    np.testing.assert_allclose(mean, model.predict(X), atol=0.01)
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.01)
    epistemic, aleatoric = model.predict_variance(X)
    np.testing.assert_allclose(draws.var(axis=0), epistemic, rtol=0.25)
    np.testing.assert_allclose(epistemic + aleatoric, deviation**2)
    assert not np.allclose(model.predict_samples(X, 2, random_state=1), draws[:2])
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(X), model.predict(X)
    )


@pytest.mark.parametrize("strategy", [auto_sampling, ucb_sampling, thompson_sampling])
def test_a_stock_learner_drives_it(strategy):
    X, asked = table(GOOD, rows=slice(100)), []
    learner = ActiveLearner(
        WeakLabelRegressor(weak_columns=["w0"], random_state=0), strategy
    )
    learner.estimator.fit(take_rows(X, slice(0)), [], X_unlabeled=X)
    for _ in range(2):
        at, rows = learner.query(X, 4, exclude=asked, random_state=0)
        learner.teach(rows, Y[at], X_unlabeled=X)
        asked.extend(at)
    assert len(set(asked)) == 8
    if strategy is not auto_sampling:
        assert Y[asked].mean() > np.quantile(Y[:100], 0.85)
    assert error(learner.estimator, GOOD) < 0.4


def test_sparse_features_another_estimator_and_none():
    features = sp.csr_array(FEATURES)
    model = fitted(GOOD, features=features, estimator=Ridge())
    assert sp.issparse(model.embed(table(GOOD, features=features)))
    assert error(model, GOOD) < 0.3 and coverage_and_width(model, GAPS)[0] > 0.9
    alone = WeakLabelRegressor(weak_columns=["w0"]).fit({"w0": 2 * GOOD[:30]}, Y[:30])
    assert abs(alone.predict({"w0": 2 * GOOD}) - Y).mean() < 0.3


def test_the_blocks_reach_the_inner_fits():
    estimator = GPRegressor()
    estimator._blocks = [(1, 1e-12), (2, 1.0)]
    embedded = fitted(GOOD, n_labels=0, estimator=estimator).embed(table(GOOD))
    assert embedded[:, 0].std() < 1e-2 * embedded[:, 1].std()


def test_a_row_of_no_weight_is_ignored():
    X, y = table(GOOD, rows=slice(40)), np.r_[Y[:39], 40]
    model = WeakLabelRegressor(weak_columns=["w0"], random_state=0)
    found = [
        model.fit(X, labels, np.arange(40) < 39).predict(X) for labels in (y, Y[:40])
    ]
    np.testing.assert_allclose(*found, atol=1e-6)


def test_bad_input_is_refused_and_the_last_fit_stays():
    model, X = WeakLabelRegressor(weak_columns=["w0"]), table(GOOD, rows=slice(9))
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = model.fit(X, Y[:9]).predict(X)
    with pytest.raises(ValueError, match="nothing to learn from"):
        model.fit(take_rows(X, slice(0)), [], X_unlabeled=table(GAPS))
    with pytest.raises(ValueError, match="must hold numbers"):
        model.fit(X | {"w0": ["high"] * 9}, Y[:9])
    with pytest.raises(ValueError, match="one number a row"):
        model.fit(X | {"w0": GOOD[:8]}, Y[:9])
    with pytest.raises(ValueError, match="has no target"):
        model.fit(X, GAPS[:9])
    np.testing.assert_array_equal(model.predict(X), before)
