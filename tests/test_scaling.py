"""The shared scaling, and what it promises of every estimator and strategy."""

import pickle
import string
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skbayes_al import (
    BBVILogisticRegression,
    BNNClassifier,
    BNNRegressor,
    GPClassifier,
    strategies,
)
from skbayes_al._base import ColumnStatistics, Limits, fit_scaling

X, Y = load_iris(return_X_y=True)
ORDER = np.random.default_rng(0).permutation(150)
X, Y = np.c_[X[ORDER], ORDER % 2, np.zeros(150)], Y[ORDER]
AMOUNTS = X[:, 2] + X[:, 0]
MODELS = {
    "process": partial(GPClassifier, random_state=0),
    "net": partial(BNNClassifier, random_state=0),
    "regressor": partial(BNNRegressor, random_state=0),
}
# It is linear in the columns as given, so it neither bends tails nor weighs columns.
ALL = MODELS | {"linear": partial(BBVILogisticRegression, random_state=0)}
TEXTS = [f"{letter * 4} is the word" for letter in string.ascii_lowercase]


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def predictions(name, train, test):
    """Return probabilities, or numbers in deviations of the target."""
    if name == "regressor":
        return MODELS[name]().fit(train, AMOUNTS[:100]).predict(test) / AMOUNTS.std()
    return ALL[name]().fit(train, Y[:100]).predict_proba(test)


@cache
def clean(name):
    return predictions(name, X[:100], X[100:])


def change(name, train, test):
    return np.abs(predictions(name, train, test) - clean(name)).mean()


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("seed", range(2))
def test_units_and_origins_barely_move_an_estimator(name, seed):
    rng = np.random.default_rng(seed)
    units = 10 ** rng.uniform(-3, 6, 6)
    Z = X * units + rng.permutation([0, 0, -40, 273, 1e5, 1.7e9])
    assert change(name, Z[:100], Z[100:]) < 0.02


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("value", [-999, 99999, 65535, -1e30])
@pytest.mark.parametrize("columns", [slice(None), [2, 4]], ids=["rows", "cells"])
def test_one_spoilt_row_in_fifty_barely_moves_an_estimator(name, value, columns):
    Z = X[:100].copy()
    Z[7, columns] = Z[61, columns] = value
    assert change(name, Z, X[100:]) < (0.08 if name == "regressor" else 0.04)


@pytest.mark.parametrize("name", MODELS)
def test_log_normal_columns_barely_move_an_estimator(name):
    Z = np.c_[np.exp(2 * stats.zscore(X[:, :4])), X[:, 4:]]
    assert change(name, Z[:100], Z[100:]) < (0.12 if name == "regressor" else 0.04)


@pytest.mark.parametrize("name", ALL)
def test_a_sentinel_that_training_never_saw_is_a_gap(name):
    Z = X[100:].copy()
    Z[:, 1] = -999
    assert change(name, X[:100], Z) < 0.1


@pytest.mark.parametrize("name", ["process", "net"])
@pytest.mark.parametrize(("value", "share"), [(-999, 0.3), (31415, 0.05)])
def test_far_values_that_predict_the_class_are_kept_apart(name, value, share):
    Z = normal(600, 3)
    y = np.where(np.random.default_rng(1).random(600) < share, 2, Z[:, 0] > 0)
    Z[y == 2, 0] = value
    found = MODELS[name]().fit(Z[:200], y[:200]).predict(Z[200:])
    assert min(np.mean(found[y[200:] == k] == k) for k in range(3)) > 0.85


@pytest.mark.parametrize("name", MODELS)
def test_thousands_of_noise_columns_do_not_drown_a_useful_one(name):
    Z = normal(300, 3001)
    y = Z[:, 0] if name == "regressor" else Z[:, 0] > 0
    assert MODELS[name]().fit(Z[:100], y[:100]).score(Z[100:], y[100:]) > 0.85


def test_a_row_that_is_far_off_throughout_stays_uncertain():
    model = GPClassifier(random_state=0).fit(X, Y)
    assert model.predict_proba(X[:5] * 1234 + 567).max() < 0.6


@pytest.mark.parametrize(
    ("name", "form"),
    [("process", sp.csr_array), *((n, np.array) for n in ["process", "net"])],
)
def test_words_that_every_text_has_are_not_magnified(name, form):
    later = [f"{text} again" for text in TEXTS]
    words = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)).fit(TEXTS + later)
    train, test = (form(words.transform(t).toarray()) for t in (TEXTS, later))
    assert MODELS[name]().fit(train, range(26)).score(test, range(26)) > 0.95


@pytest.mark.parametrize(
    "rows",
    [
        normal(500, 64),
        np.maximum(normal(500, 256), 0),
        load_digits().data,
        sp.random_array((500, 300), density=0.05, format="csr", random_state=0) ** 4,
        np.random.default_rng(0).random((500, 5)),
    ],
    ids=["embedding", "rectified", "pixels", "text", "ordinary"],
)
@pytest.mark.parametrize("n_rows", [30, 300])
def test_embeddings_pixels_text_and_ordinary_columns_are_untouched(rows, n_rows):
    assert fit_scaling(rows[:n_rows])(rows) is rows


@pytest.mark.parametrize("sign", [1, -1])
def test_a_log_normal_column_becomes_its_logarithm(sign):
    z = normal(300, 1)
    x = 50 + sign * np.exp(2 * z)
    scaled = fit_scaling(x)(x)
    assert sign * np.corrcoef(scaled.T, z.T)[0, 1] > 0.99
    assert_array_equal(scaled.argsort(0), x.argsort(0))


def test_sparse_rows_and_tensors_are_scaled_as_arrays_are():
    Z = np.c_[np.exp(2 * normal(150, 1)), X[:, :5]]
    Z[3, 1], Z[9, 2], Z[20:40, 3] = -999, 1e7, 0
    given, scaling = Z.copy(), fit_scaling(Z)
    expected = scaling(Z)
    assert_array_equal(Z, given)
    assert abs(expected[:, 1:]).max() < 10
    rows = sp.csr_array(Z)
    assert_allclose(fit_scaling(rows)(rows).toarray(), expected)
    limits = Limits(*torch.tensor(np.stack(scaling.limits)))
    assert_allclose(limits.apply(torch.tensor(Z), torch, 6), expected)


@pytest.mark.parametrize("seed", range(30))
def test_any_small_table_gives_finite_values(seed):
    rng = np.random.default_rng(seed)
    values = [0, 0, 1, -999, 1e-300, 1e-30, 3e38, 1.7e9, *rng.standard_cauchy(3)]
    Z = rng.choice(values, (seed + 40, 8))
    scaling = fit_scaling(Z[: seed + 1])
    assert np.isfinite(scaling(Z)).all()
    net = BNNClassifier(max_epochs=0).fit(Z[: seed + 2] / 1e10, np.arange(seed + 2) % 2)
    assert np.isfinite(net.predict_proba(Z[: seed + 2] / 1e10)).all()


def test_relevance_to_numbers_follows_the_correlation():
    Z, y = normal(200, 4), np.random.default_rng(1).normal(size=200)
    y += Z[:, 0]
    weights = ColumnStatistics(Z, np.ones(200)).relevance_to_numbers(y[:, None])
    statistics = 200 * np.corrcoef(Z.T, y)[-1, :-1] ** 2
    n_passed = np.sum(stats.false_discovery_control(stats.chi2.sf(statistics, 1)) < 0.3)
    excess = np.maximum(statistics - stats.chi2.isf(0.3 * n_passed / 4, 1), 0)
    assert_allclose(weights**2, 1 + 2 * excess * 100 / 105)


def test_a_net_s_scaling_follows_its_weights(tmp_path):
    Z = X + 1.7e9 * np.eye(6)[2]
    Z[5, 0] = -999
    model = BNNClassifier(max_epochs=5, random_state=0).fit(Z, Y)
    expected = model.predict_proba_point(Z)
    assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict_proba_point(Z), expected
    )
    model.save_params(f_params=tmp_path / "weights.pt")
    other = BNNClassifier(max_epochs=0).fit(X, Y)
    other.load_params(f_params=tmp_path / "weights.pt")
    assert_allclose(other.predict_proba_point(Z), expected, atol=1e-6)


def test_weights_saved_before_the_limits_existed_load_without_them(tmp_path):
    model = BNNClassifier(max_epochs=5, calibration=None).fit(X + 1.7e9, Y)
    state = model.module_.state_dict()
    del state["standardize.limits"], state["standardize.origin"]
    torch.save(state, tmp_path / "weights.pt")
    model.load_params(f_params=tmp_path / "weights.pt")
    Z = torch.tensor(X * 100).float()
    scaled = (Z - state["standardize.center"].cpu()) / state["standardize.scale"].cpu()
    expected = model.module_.head(scaled.to(model.device_)).detach().cpu()
    assert_allclose(model.forward(Z), expected, rtol=1e-2, atol=1e-2)


@pytest.mark.parametrize(
    "name", ["auto", "bald", "batchbald", "epig", "badge", "coverage", "power_bald"]
)
@pytest.mark.parametrize("kind", [GPClassifier, BBVILogisticRegression])
@pytest.mark.parametrize("subsample", [None, 120])
def test_no_pick_is_spent_on_a_sentinel_row(name, kind, subsample):
    pool = X.copy()
    pool[40], pool[41], pool[42, 1], pool[43, [0, 3]] = -999, 65535, 99999, -999
    strategy = getattr(strategies, f"{name}_sampling")
    learner = ActiveLearner(kind(random_state=0), strategy, X[:15], Y[:15])
    picks = learner.query(pool, 30, exclude=range(15), subsample=subsample)[0]
    assert len(set(picks) - {*range(15), 40, 41, 42, 43}) == 30


def test_sentinel_rows_are_picked_at_random_at_the_end_or_if_common():
    model, pool = GPClassifier(random_state=0).fit(X[:15], Y[:15]), X[:40].copy()
    pool[3] = -999
    assert 3 in strategies.bald_sampling(model, pool, 40)
    draw = partial(strategies.random_sampling, model, pool, 30)
    assert any(3 in draw(random_state=seed) for seed in range(5))
    pool[:10, 1] = -999
    assert min(strategies.bald_sampling(model, pool, 35)) < 10


def test_a_row_that_is_only_extreme_is_still_picked():
    model, pool = GPClassifier(random_state=0).fit(X[:50], Y[:50]), X.copy()
    pool[77] *= 1234
    assert 77 in strategies.bald_sampling(model, pool, 10)


def test_a_mixed_frame_s_sentinel_row_is_skipped():
    frame = pd.DataFrame(X[:, :4]).assign(name="a")
    frame.iloc[0, :4] = -999
    numbers = partial(pd.DataFrame.drop, columns="name")
    model = make_pipeline(FunctionTransformer(numbers), GPClassifier(random_state=0))
    frame.columns = [*"abcd", "name"]
    assert 0 not in strategies.bald_sampling(
        model.fit(frame[1:20], Y[1:20]), frame, 149
    )


@pytest.mark.parametrize("width", [3, 40])
def test_the_first_picks_find_every_cluster_in_any_units(width):
    clusters = np.arange(400) % 4
    Z = normal(400, width)
    Z[:, 1::2] += 8 * (clusters % 2)[:, None]
    Z[:, 2::2] += 8 * (clusters // 2)[:, None]
    Z[:, 0] = 1.7e9 + 1e4 * Z[:, 0]
    Z[::50, 1] = 7e8
    picks = strategies.coverage_sampling(LogisticRegression(), Z, 4, random_state=0)
    assert set(clusters[picks]) == {0, 1, 2, 3}


CLASSIFIERS = ["process", "net", "linear"]


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("rare", [0, 1])
@pytest.mark.parametrize(
    ("value", "columns"), [(99, [0]), (9999, [0]), (255, [0, 1, 2])]
)
def test_a_rare_class_may_live_in_far_values(name, rare, value, columns):
    Z, is_rare = normal(300, 3), np.arange(300) % 30 == 0
    Z[np.ix_(is_rare, columns)] = value
    y = np.where(is_rare, rare, 1 - rare)
    assert_array_equal(ALL[name]().fit(Z[:120], y[:120]).predict(Z[120:]), y[120:])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classes_in_far_values_keep_their_order(name):
    Z, y = normal(300, 3), np.maximum(np.arange(300) % 10 - 7, 0)
    Z[:, 0] = np.array([10, 1000, 3000])[y] * (1 + Z[:, 0] / 20)
    assert ALL[name]().fit(Z[:120], y[:120]).score(Z[120:], y[120:]) > 0.99


def test_a_handful_of_rows_is_not_taken_for_outliers():
    rows = np.array([[1.4], [1.41], [1.45], [5.1]])
    assert fit_scaling(rows)(rows) is rows


@pytest.mark.parametrize("kind", ["skewed", "with gaps", "bulk", "price", "beyond"])
def test_a_regressor_follows_a_linear_trend_into_far_values(kind):
    Z, every = normal(600, 3), np.arange(600) % 25 == 0
    Z[:, 0] = {
        "bulk": np.where(every, np.linspace(500, 3000, 600)[::-1], Z[:, 0]),
        "price": np.where(every, 999, Z[:, 0]),
        "beyond": Z[:, 0] * np.where(np.arange(600) < 200, 1, 30),
    }.get(kind, np.exp(1.5 * Z[:, 0]))
    y = 3 * Z[:, 0] + Z[:, 1] + 0.5
    if kind == "with gaps":
        Z[np.argsort(abs(Z[:200, 0] - 1))[:4], 0] = -999
    score = MODELS["regressor"]().fit(Z[:200], y[:200]).score(Z[200:], y[200:])
    assert score > (0.85 if kind == "beyond" else 0.97)


@pytest.mark.parametrize("factor", [1, 1e4])
@pytest.mark.parametrize("several", [False, True])
def test_rows_whose_target_is_a_negative_code_are_left_out(factor, several):
    y = factor * (np.c_[X[:, 1], AMOUNTS] if several else AMOUNTS)
    make = partial(BNNRegressor, max_epochs=5, random_state=0)
    kept = np.arange(150) % 50 != 0
    expected = make().fit(X[kept], y[kept]).predict(X)
    y.reshape(150, -1)[~kept, -1] = -999
    assert_allclose(make().fit(X, y).predict(X), expected, rtol=1e-5)


def test_a_later_batch_s_coded_target_is_judged_by_the_first_fit():
    model = BNNRegressor(max_epochs=2).fit(X, AMOUNTS)
    assert model.partial_fit(X[:2], [-999, 7]).n_samples_fit_ == 151
    with pytest.raises(ValueError, match=r"Row 0 of y .* is -999"):
        model.partial_fit(X[:1], [-999])


@pytest.mark.parametrize(("code", "step"), [(9999, 50), (-999, 5)])
def test_coded_targets_that_may_be_real_are_refused(code, step):
    y = np.where(np.arange(150) % step == 3, code, AMOUNTS)
    with pytest.raises(ValueError, match=f"Row 3 of y .* is {code}, far from"):
        BNNRegressor(max_epochs=1).fit(X, y)
    assert BNNRegressor(max_epochs=1).fit(X, y / 1000).n_samples_fit_ == 150


def test_nines_among_the_other_targets_are_real():
    y = np.r_[-99, 99, 999, np.linspace(-200, 900, 147)]
    assert BNNRegressor(max_epochs=1).fit(X, y).n_samples_fit_ == 150


def test_rows_with_a_recurring_price_of_nines_are_picked():
    pool = X.copy()
    pool[[20, 60, 90], 1] = 999
    picks = strategies.coverage_sampling(LogisticRegression(), pool, 147)
    assert {20, 60, 90} & set(picks)


def test_a_regressor_does_not_extrapolate_in_a_weak_column():
    Z = normal(110, 3)
    y = Z[:, 0] + Z[:, 1] / 4 + np.random.default_rng(1).normal(size=110)
    model = MODELS["regressor"]().fit(Z[:100], y[:100])
    Z[100:, 1] = 500
    assert abs(model.predict(Z[100:])).max() < 5
