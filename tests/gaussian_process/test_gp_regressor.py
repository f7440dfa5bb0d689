"""GPRegressor as users meet it."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.exceptions import NotFittedError
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes_al import GPRegressor
from skbayes_al.gaussian_process import _fitting

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (1060, 4))
TRUTH = np.sin(3 * X[:, 0]) + X[:, 1] + X[:, 1] * X[:, 2]
NOISE = RNG.normal(size=len(X))
Y = TRUTH + 0.3 * NOISE
NEW = X[60:]
close = np.testing.assert_allclose


def fit(X=X[:60], y=Y[:60], sample_weight=None, **settings):
    return GPRegressor(**{"random_state": 0} | settings).fit(X, y, sample_weight)


def covered(model, X, y, level=0.95):
    low, high = model.predict_interval(X, level).T
    return np.mean((low <= y) & (y <= high))


@parametrize_with_checks([GPRegressor()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_beats_extra_trees_and_finds_the_noise_and_the_useless_column():
    model, trees = fit(), ExtraTreesRegressor(random_state=0).fit(X[:60], Y[:60])
    errors = [rmse(TRUTH[60:], m.predict(NEW)) for m in (model, trees)]
    assert errors[0] < errors[1]
    assert model.predict_variance(NEW)[1].mean() ** 0.5 == pytest.approx(0.3, rel=0.3)
    assert model.embed(X).std(axis=0).argmin() == 3


@pytest.mark.parametrize("y", [np.exp(Y), np.c_[Y, X[:, 3]]], ids=["one", "two"])
def test_a_draw_is_one_function(y):
    model, pool = fit(y=y[:60]), np.vstack([X[:200], X[:200]])
    draws = model.predict_samples(pool, 130)
    close(draws[:, :200], draws[:, 200:], atol=1e-5)
    close(model.predict_samples(pool[[7]], 3), draws[:3, [7]], atol=1e-5)
    close(model.predict(pool), draws[:100].mean(axis=0))
    assert np.abs(model.predict_samples(pool, 130, random_state=1) - draws).max() > 0.1
    stored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(stored.predict_samples(pool, 130), draws)


@pytest.mark.parametrize("level", [0.5, 0.95])
@pytest.mark.parametrize("n_rows", [20, 60])
@pytest.mark.parametrize("y", [Y, np.exp(Y), NOISE], ids=["even", "skewed", "noise"])
def test_intervals_cover(y, n_rows, level):
    starts = range(0, 10 * n_rows, n_rows)
    models = (fit(X[i : i + n_rows], y[i : i + n_rows]) for i in starts)
    share = np.mean([covered(model, X[600:], y[600:], level) for model in models])
    assert share == pytest.approx(level, abs=0.03 if level > 0.9 else 0.08)


def test_a_skewed_target_gets_positive_intervals_that_grow_with_it():
    y = 1000 * np.exp(1.5 * Y)
    model = fit(y=y[:60])
    mean, (low, high) = model.predict(NEW), model.predict_interval(NEW).T
    assert low.min() > 0
    assert np.median((high - mean) / (mean - low)) > 1.5
    top, bottom = mean > np.quantile(mean, 0.8), mean < np.quantile(mean, 0.2)
    assert (high - low)[top].mean() > 5 * (high - low)[bottom].mean()
    assert covered(model, NEW[top], y[60:][top]) > 0.85


def test_counts_with_zeros_are_never_negative_and_zeros_are_covered():
    y = np.random.default_rng(0).poisson(np.exp(TRUTH))
    model = fit(y=y[:60])
    assert model.predict_interval(NEW).min() == 0
    assert model.predict(NEW).min() >= 0
    models = (fit(X[i : i + 60], y[i : i + 60]) for i in range(0, 360, 60))
    assert np.mean([covered(model, X[360:], y[360:]) for model in models]) > 0.92


@pytest.mark.parametrize("intercept", [0, 1])
def test_a_line_is_followed_far_beyond_the_labels_and_across_zero(intercept):
    x, far = np.linspace(0, 10, 30)[:, None], np.array([[-5], [20], [1000]])
    model = fit(x, 2 * x[:, 0] + intercept)
    close(model.predict(far), 2 * far[:, 0] + intercept, rtol=0.02)


@pytest.mark.parametrize(("scale", "shift"), [(-1, 0), (1e-30, 0), (1e30, 0), (1, 1e9)])
def test_the_targets_units_change_nothing(scale, shift):
    bounds = (fit(y=scale * Y[:60] + shift).predict_interval(NEW) - shift) / scale
    close(np.sort(bounds), fit().predict_interval(NEW), atol=0.02)


def test_each_of_several_targets_is_as_if_alone():
    y = np.c_[Y, 1e6 * np.exp(X[:, 3] + 0.1 * NOISE)]
    both, alone = fit(y=y[:60]), [fit(y=column[:60]) for column in y.T]
    for method in ("predict_interval", "predict_variance"):
        wanted = np.stack([getattr(model, method)(NEW) for model in alone], axis=-1)
        close(getattr(both, method)(NEW), wanted)
    parts = [m.predict_log_density(X, c) for m, c in zip(alone, y.T, strict=True)]
    close(both.predict_log_density(X, y), sum(parts))
    draws = both.predict_samples(NEW[:1], 1000)[:, 0]
    assert abs(np.corrcoef(draws.T)[0, 1]) < 0.15
    with pytest.raises(ValueError, match=r"fitted on 2 target"):
        both.predict_log_density(X, Y)


def test_weights_repeats_order_and_sparsity_change_nothing():
    counts, Z = np.arange(60) % 3, np.maximum(X, 0)
    rows = np.random.default_rng(0).permutation(np.arange(60).repeat(counts))
    wanted = fit(Z[:60], sample_weight=counts).predict_interval(Z)
    for given in (np.asarray, sp.csr_matrix, sp.coo_array):
        model = fit(given(Z[rows]), Y[rows])
        close(model.predict_interval(sp.csr_array(Z)), wanted, atol=1e-6)


def test_a_table_pasted_in_five_times_is_no_surer():
    again = fit(np.tile(X[:60], (5, 1)), np.tile(Y[:60], 5))
    close(again.predict_interval(NEW), fit().predict_interval(NEW), atol=1e-6)


def test_a_light_row_hardly_counts():
    y, weight = Y[:60].copy(), np.ones(60)
    y[:10], weight[:10] = -y[:10], 1e-4
    wanted = fit(X[10:60], Y[10:60]).predict(NEW)
    assert rmse(wanted, fit(y=y, sample_weight=weight).predict(NEW)) < 0.1
    assert rmse(wanted, fit(y=y).predict(NEW)) > 0.3


def test_repeated_measurements_of_a_few_recipes_show_the_noise():
    recipes = (X[:, :2] > 0).astype(float)
    y = np.round(recipes @ [1, 2] + NOISE)
    epistemic, aleatoric = fit(recipes, y).predict_variance(recipes[:5])
    close(aleatoric, 1 + 1 / 12, rtol=0.15)
    close(epistemic, aleatoric * 4 / len(y), rtol=0.4)


@pytest.mark.parametrize("factor", [1000, -1000, 1e12])
def test_a_typo_in_one_label_spoils_nothing(factor):
    y = Y + 10
    wrong = y[:60] * np.where(np.arange(60) == 3, factor, 1)
    model, clean = fit(y=wrong), fit(y=y[:60])
    assert rmse(y[60:], model.predict(NEW)) < 1.15 * rmse(y[60:], clean.predict(NEW))
    widths = [np.ptp(m.predict_interval(NEW), axis=1).mean() for m in (model, clean)]
    assert widths[0] < 1.2 * widths[1]
    assert abs(model._loo[:, 0] - wrong).argmax() == 3


def test_far_labels_that_explain_each_other_are_learnt():
    rare = np.arange(len(X)) % 30 == 0
    rows = np.c_[X, rare]
    predicted = fit(rows[:60], (Y + 100 * rare)[:60]).predict(rows[60:])
    assert predicted[rare[60:]].mean() > 50
    assert abs(predicted[~rare[60:]].mean()) < 2


def test_sentinels_and_offsets_spoil_nothing():
    rows, y = X[:60].copy(), Y[:60].copy()
    rows[2], rows[5, 1], y[9] = -999, 99999, -999
    clean = rmse(Y[60:], fit().predict(NEW))
    assert rmse(Y[60:], fit(rows, y).predict(NEW)) < 1.15 * clean
    assert rmse(Y[60:], fit(X[:60] + 1.7e9).predict(NEW + 1.7e9)) < 1.02 * clean


def test_intervals_hold_for_new_groups():
    rng, groups, shares = np.random.default_rng(0), np.arange(600) // 10, []
    for _ in range(4):
        rows = rng.normal(size=(60, 3))[groups] + 0.05 * rng.normal(size=(600, 3))
        y = rows[:, 0] + rng.normal(size=60)[groups] + 0.05 * rng.normal(size=600)
        model = GPRegressor(random_state=0)
        model._groups = groups[:200]
        model.fit(rows[:200], y[:200])
        shares.append(covered(model, rows[200:], y[200:]))
        assert rmse(y[:200], model._loo[:, 0]) > 0.6
    assert np.mean(shares) > 0.9


@pytest.mark.parametrize("within", [0, 1], ids=["the group's label", "the row's"])
def test_slopes_are_learnt_between_groups_and_within_them(within):
    rng, size = np.random.default_rng(0), 40 if within else 8
    groups = np.arange(640) // size
    centres = rng.normal(size=(80, 3))[groups]
    rows = centres + (0.5 if within else 0.1) * rng.normal(size=(640, 3))
    noise = 0.05 * rng.normal(size=640) if within else 0.3 * rng.normal(size=80)[groups]
    y = (rows if within else centres) @ [1, -1, 0] + noise
    model = GPRegressor(random_state=0)
    model._groups = groups[:200]
    error = rmse(y[200:], model.fit(rows[:200], y[:200]).predict(rows[200:]))
    assert error < (0.08 if within else 0.5)


@pytest.mark.parametrize("n_rows", [1, 2, 3, 7])
@pytest.mark.parametrize("y", [Y, 0 * Y, 0 * Y + 5], ids=["varied", "zero", "five"])
def test_very_few_or_equal_labels_give_finite_answers(y, n_rows):
    model = fit(X[:n_rows], y[:n_rows])
    mean, (low, high) = model.predict(NEW), model.predict_interval(NEW).T
    assert np.isfinite([low, high]).all()
    assert ((low < mean) & (mean < high)).all()
    if not np.ptp(y):
        close(mean, y[0], atol=1e-9)


@pytest.mark.parametrize(
    "form", [np.uint8, np.float32, np.ndarray.tolist, pd.DataFrame]
)
def test_containers_and_dtypes_agree(form):
    Z = np.round(100 * X + 120)
    before, wanted = Z.copy(), fit(Z[:60]).predict(Z)
    close(fit(form(Z[:60])).predict(form(Z)), wanted, atol=1e-6)
    np.testing.assert_array_equal(Z, before)


def test_bad_input_is_named_and_the_last_fit_stays():
    with pytest.raises(NotFittedError):
        GPRegressor().predict_interval(X)
    model, rows = fit(), X.copy()
    before, rows[700, 2] = model.predict(NEW), np.nan
    for method in (model.predict, model.predict_interval, model.embed):
        with pytest.raises(ValueError, match="Row 700 of X"):
            method(rows)
    with pytest.raises(ValueError, match=r"0\.95 for 95%"):
        model.predict_interval(X, 95)
    for y, words in [(np.nan, "no target"), (1e200, "too large"), (9999, "a code")]:
        with pytest.raises(ValueError, match=f"Row 59 of y.*{words}"):
            model.fit(X[:60, :2], np.r_[Y[:59], y])
    np.testing.assert_array_equal(model.predict(NEW), before)


def test_many_rows_take_inducing_points_and_flat_memory(monkeypatch, peak_of):
    monkeypatch.setattr(_fitting, "MAX_CENTRES", 100)
    monkeypatch.setattr(_fitting, "MAX_SEARCHED", 100)
    rng = np.random.default_rng(0)
    rows = rng.uniform(-1, 1, (8000, 4))
    y = np.sin(3 * rows[:, 0]) + rows[:, 1] * (1 + rows[:, 2])
    y += 0.3 * rng.normal(size=8000)
    assert peak_of(lambda: fit(rows, y)) < 8000**2 * 8 / 20
    model = fit(rows, y)
    assert rmse(TRUTH, model.predict(X)) < 0.05
    assert covered(model, X, Y) == pytest.approx(0.95, abs=0.02)
    assert peak_of(lambda: model.predict(rows.repeat(4, axis=0))) < 32_000 * 100 * 8


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [1, 100], ids=["flags", "amounts"])
def test_a_target_that_is_nearly_always_zero_keeps_its_range_and_its_mean(size, seed):
    rows = np.random.default_rng(seed).normal(size=(1150, 4))
    y = size * (rows[:, 0] > 1.7) * (1 + (size > 1) * rows[:, 1] / 10)
    predicted = fit(rows[:150], y[:150]).predict(rows[150:])
    assert rmse(y[150:], predicted) < y.std()
    assert predicted.min() >= 0 and predicted.max() < 3 * size
    assert predicted.mean() == pytest.approx(y[:150].mean(), abs=0.03 * size)


def test_rare_skewed_amounts_keep_their_total():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(3):
        y = (rng.random(300) < 0.1 * np.exp(X[:300, 0])) * rng.lognormal(7, 1, 300)
        ratios.append(fit(X[:300], y).predict(X).mean() / y.mean())
    assert np.mean(ratios) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("weight", [1, 11, 1e4])
def test_intervals_from_replicates_hold_for_new_rows(weight):
    shares, errors = [], []
    for seed in range(8):
        rows = np.arange(20 * seed, 20 * seed + 20).repeat(3)
        y = Y[rows] + 0.01 * np.random.default_rng(seed).normal(size=60)
        model = fit(X[rows], y, np.full(60, weight))
        shares.append(covered(model, X[200:], Y[200:]))
        errors.append(rmse(Y[200:], model.predict(X[200:])))
    assert np.mean(shares) > 0.9
    assert np.mean(errors) < 0.7 * Y.std()


def test_an_item_whose_ratings_all_agree_leaves_the_others_weight():
    items = np.arange(30).repeat(20)
    y = np.round(3 + TRUTH[items] + NOISE[:600]).clip(1, 5)
    plain = fit(X[items], y).predict_variance(NEW)
    y[:20] = np.median(y[:20])
    close(np.mean(fit(X[items], y).predict_variance(NEW), 1), np.mean(plain, 1), 0.3)


def test_light_weights_do_not_narrow_the_intervals():
    assert covered(fit(X[:150], Y[:150], np.full(150, 0.2)), X[150:], Y[150:]) > 0.93


@pytest.mark.parametrize("n_rows", [30, 150])
def test_the_difference_of_two_close_columns_is_learnt(n_rows):
    start, length = 50 * X[:, 0], X[:, 1]
    rows, y = np.c_[start, start + length, X[:, 2:]], length + 0.05 * NOISE
    assert rmse(y, fit(rows[:n_rows], y[:n_rows]).predict(rows)) < 0.08


def test_a_typo_among_ratings_spoils_nothing():
    y = np.round(3 + Y).clip(1, 5)
    clean = rmse(y, fit(y=y[:60]).predict(X))
    assert rmse(y, fit(y=np.r_[55, y[1:60]]).predict(X)) < 1.15 * clean


@pytest.mark.parametrize("nearly", [0.1 + 0.2, 0.3 + 1e-9])
@pytest.mark.parametrize("row", range(4))
def test_values_that_differ_by_round_off_set_no_unit(nearly, row):
    column = np.where(np.arange(20) % 2, 0.3, nearly)
    column[row] = 0.9
    model = fit(np.c_[X[:20, 1], column], X[:20, 1] + 0.1 * NOISE[:20])
    assert np.ptp(model.predict_interval([[0, 0.3]])) < 1.5


def test_images_are_refused_with_both_shapes():
    with pytest.raises(ValueError, match=r"\(n_rows, n_features\); got \(60, 2, 2\)"):
        fit(X[:60].reshape(60, 2, 2))


def test_a_curve_is_uncertain_beyond_the_labelled_values():
    x = np.linspace(0, 1, 40)
    model = fit(np.c_[x, X[:40, 0]], np.round(3 * x) % 2 + 0.05 * NOISE[:40])
    inside, *beyond = model.predict_variance([[0.3, 0], [-1, 0], [2, 0]])[0] ** 0.5
    assert inside < 0.2 and min(beyond) > 0.8


def test_crowded_exact_labels_leave_the_far_rows_uncertain():
    x = np.r_[0, 0.12, 0.3, 0.5, np.linspace(0.15, 0.21, 12)][:, None]
    y = np.sin(9 * x[:, 0]) + x[:, 0]
    assert fit(x, y).predict([[0.9]], return_std=True)[1] > 0.8 * y.std()
