"""The estimator's contract, and the inputs that users bring."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes_al import BBVILogisticRegression
from skbayes_al.linear_model import _bbvi, _problem, _weights


@pytest.fixture
def model():
    return BBVILogisticRegression(random_state=0)


@parametrize_with_checks(
    [BBVILogisticRegression(), BBVILogisticRegression(covariance="diagonal")]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kept", [0, 2**25])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_draws_are_whole_functions(model, simulate, monkeypatch, n_classes, kept):
    monkeypatch.setattr(_weights, "_MAX_KEPT", kept)
    monkeypatch.setattr(_weights, "_CHUNK", 1)
    X, y = simulate(150, 3, n_classes)
    X[-1] = X[0]
    model.set_params(n_samples=45, random_state=None).fit(X, y)
    few = model.predict_proba_samples(X, 7)
    other = model.predict_proba_samples(X, random_state=1)
    draws = model.predict_proba_samples(X)
    assert draws.shape == (45, 150, n_classes)
    assert_array_equal(few, draws[:7])
    assert_allclose(draws[:, 0], draws[:, -1])
    assert_allclose(model.predict_proba_samples(X[100:101]), draws[:, 100:101])
    assert_allclose(model.predict_proba(X), draws.mean(axis=0))
    assert_array_equal(model.predict(X), draws.mean(axis=0).argmax(axis=1))
    assert len(np.unique(draws[:, 0, 0])) == 45
    assert not np.allclose(other, draws)
    assert_array_equal(model.predict_proba_samples(X, random_state=1), other)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize("n_rows", [4, 50])
def test_intervals_hold_their_share_of_the_draws(model, simulate, covariance, n_rows):
    X, y = simulate(n_rows, 6)
    model.set_params(covariance=covariance, classes=[0, 1], prior_scale=2).fit(X, y)
    draws = model.predict_proba_samples(np.eye(7, 6), 10_000)
    logits = np.log(draws[..., 1] / draws[..., 0])
    weights = np.column_stack([logits[:, :6] - logits[:, 6:], logits[:, 6]])
    coef, intercept = model.credible_intervals(0.8)
    lower, upper = np.vstack([coef[0], intercept]).T
    assert_allclose(np.mean((lower < weights) & (weights < upper), axis=0), 0.8, 0.03)
    with pytest.raises(ValueError, match="below 1"):
        model.credible_intervals(95)


def test_point_prediction_and_embedding(model, simulate):
    X, y = simulate()
    model.fit(X, y)
    wanted = expit(X @ model.coef_[0] + model.intercept_)
    assert_allclose(model.predict_proba_point(X)[:, 1], wanted)
    assert_array_equal(model.embed(pd.DataFrame(X)), X)
    assert_array_equal(model.embed(sp.csr_matrix(X)).toarray(), X)
    assert model.n_samples_fit_ == len(X)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.parametrize(("shape", "n_classes"), [((60, 5), 2), ((20, 30), 3)])
def test_containers_and_dtypes_agree(model, simulate, covariance, shape, n_classes):
    import torch

    X, y = simulate(*shape, n_classes)
    X = np.clip(X * 3, 0, None).round()
    model.set_params(covariance=covariance)
    wanted = clone(model).fit(X, y).predict_proba(X)
    X.flags.writeable = False
    frame = pd.DataFrame(X, index=np.random.default_rng(0).permutation(len(X)) + 1000)
    for given, labels in [
        (X.astype(np.uint8), y.astype(np.uint8)),
        (X.astype(np.float32), y.astype(np.int32)),
        (X.tolist(), y.tolist()),
        (frame, pd.Series(y, index=frame.index)),
        (sp.csr_matrix(X), y),
        (sp.csc_array(X.astype(int)), y),
        (torch.tensor(X), torch.tensor(y)),
    ]:
        assert_allclose(model.fit(given, labels).predict_proba(given), wanted, 1e-6)


def test_reordered_columns_and_odd_containers_are_refused(model, simulate):
    X, y = simulate()
    model.fit(pd.DataFrame(X), y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(pd.DataFrame(X)[[2, 1, 0]])
    with pytest.raises(TypeError, match="Pass one array"):
        model.fit({"x": X}, y)


@pytest.mark.parametrize("names", [["cat", "dog", "owl"], [3, 8, 40], [-1, 1]])
def test_own_labels(model, simulate, names):
    X, y = simulate(n_classes=len(names))
    wanted = clone(model).fit(X, y).predict(X)
    assert_array_equal(
        model.fit(X, np.take(names, y)).predict(X), np.take(names, wanted)
    )


@pytest.mark.parametrize("classes", [["b", "a"], ["d", "b", "a", "c"]])
def test_one_class_with_classes_given(model, simulate, classes):
    X = simulate(10)[0]
    p = model.set_params(classes=classes).fit(X, ["b"] * 10).predict_proba(X)
    assert model.classes_.tolist() == sorted(classes)
    assert p[:, 1].min() > 0.9


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.linspace(0, 1, 20), "continuous"),
        (np.eye(20, 3, dtype=int), "multilabel"),
        (np.zeros(20), "classes="),
    ],
)
def test_other_targets_are_refused(model, simulate, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(simulate(20)[0], y)


def test_class_weight_is_a_rescaled_sample_weight(model, simulate):
    X, _ = simulate(100)
    y = np.arange(100) < 3
    plain = clone(model).fit(X, y).predict_proba(X)
    wanted = clone(model).fit(X, y, np.where(y, 50 / 3, 50 / 97)).predict_proba(X)
    for class_weight in ["balanced", {True: 97, False: 3}]:
        model.set_params(class_weight=class_weight).fit(X, y)
        assert_allclose(model.predict_proba(X), wanted, rtol=1e-6)
    assert wanted[:3, 1].mean() > 3 * plain[:3, 1].mean()


@pytest.mark.parametrize("weight", [-1, np.nan, np.inf])
def test_bad_sample_weights_name_their_row(model, simulate, weight):
    with pytest.raises(ValueError, match="row 7"):
        model.fit(*simulate(20), np.where(np.arange(20) == 7, weight, 1))


@pytest.mark.parametrize(
    "settings",
    [
        {"prior_scale": 0},
        {"intercept_prior_scale": np.inf},
        {"covariance": "diag"},
        {"gradient": "reparameterisation"},
        {"n_gradient_samples": 5},
        {"baseline": False},
        {"learning_rate": 2},
        {"batch_size": 0},
        {"max_iter": 2.5},
        {"tol": -1},
        {"fit_intercept": "no"},
        {"class_weight": "even"},
        {"n_samples": 0},
        {"random_state": -1},
    ],
    ids=str,
)
def test_bad_settings_are_named(model, simulate, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        model.set_params(**settings).fit(*simulate())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("gradient", ["reparameterization", "score"])
@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_no_setting_is_ignored(model, simulate, covariance, gradient):
    X, y = simulate(30)
    model.set_params(covariance=covariance, gradient=gradient, max_iter=10)
    plain = clone(model).fit(X, y).coef_
    changes = {
        "prior_scale": 2,
        "intercept_prior_scale": 0.1,
        "n_gradient_samples": 6,
        "learning_rate": 0.1,
        "batch_size": 10,
        "max_iter": 1,
        "tol": 3,
        "fit_intercept": False,
        "random_state": 1,
    } | ({"baseline": False} if gradient == "score" else {})
    for name, value in changes.items():
        changed = clone(model).set_params(**{name: value}).fit(X, y)
        assert not np.array_equal(changed.coef_, plain), name


@pytest.mark.parametrize("wrap", [np.asarray, sp.csr_array])
def test_rows_that_are_not_finite_are_named(model, simulate, monkeypatch, wrap):
    monkeypatch.setattr(_weights, "_CHUNK", 1)
    X, y = simulate()
    model.fit(X, y)
    assert np.isfinite(model.decision_function(X * 1e4)).all()
    X[170, 1] = np.nan
    for method in ["predict", "predict_proba_samples", "predict_proba_point", "embed"]:
        with pytest.raises(ValueError, match="Row 170"):
            getattr(model, method)(wrap(X))
    with pytest.raises(ValueError, match="Row 170"):
        model.fit(wrap(X), y)
    X[170] = 1.7e308 * np.sign(model.coef_[0])
    with pytest.raises(ValueError, match="Row 170"):
        model.predict(wrap(X))
    with pytest.raises(ValueError, match="too large"):
        model.fit(wrap(X), y)


def test_a_failed_or_interrupted_fit_changes_nothing(model, simulate, monkeypatch):
    X, y = simulate()
    with pytest.raises(ValueError, match="rows"):
        model.fit(X, y[1:])
    with pytest.raises(NotFittedError):
        model.predict(X)
    before = pickle.dumps(model.fit(X, y))

    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(_bbvi.GaussianWeights, "std", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*simulate(50, 5, 3))
    assert pickle.dumps(model) == before


def test_a_refit_forgets_and_row_order_does_not_matter(model, simulate):
    X, y = simulate()
    wanted = clone(model).fit(X, y).predict_proba(X)
    model.fit(*simulate(n_classes=3, seed=1)).predict(X)
    assert_allclose(model.fit(X[::-1], y[::-1]).predict_proba(X), wanted)


def test_warm_start_continues_unless_the_problem_changes_shape(model, simulate):
    X, y = simulate(300)
    model.set_params(gradient="score", covariance="diagonal", warm_start=True)
    cold = clone(model).fit(X, y)
    model.fit(X[:-1], y[:-1]).fit(X, y)
    assert model.n_iter_ < cold.n_iter_ / 2
    assert_allclose(model.coef_, cold.coef_, atol=0.5 * cold.coef_std_.max())
    model.set_params(gradient="reparameterization", covariance="full")
    assert_allclose(model.fit(X, y).coef_, clone(model).fit(X, y).coef_, atol=0.005)
    for other in [simulate(n_classes=3), simulate(n_features=4, n_classes=3)]:
        assert_array_equal(model.fit(*other).coef_, clone(model).fit(*other).coef_)


def test_the_global_generator_is_untouched(simulate):
    X, y = simulate()
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    BBVILogisticRegression().fit(X, y).predict_proba_samples(X)
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_a_pickle_works_in_a_new_process_without_torch(model, simulate, tmp_path):
    X, y = simulate()
    size = len(pickle.dumps(model.fit(X, y)))
    draws = model.predict_proba_samples(X)
    assert len(pickle.dumps(model)) == size
    (tmp_path / "saved").write_bytes(pickle.dumps((model, X, y, draws)))
    # Some releases of modAL import torch themselves.
    code = """
import pickle, sys, modAL
before = set(sys.modules)
model, X, y, draws = pickle.load(open("saved", "rb"))
assert (model.predict_proba_samples(X) == draws).all()
model.fit(X, y)
assert "torch" not in set(sys.modules) - before
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    with pytest.raises(ValueError, match="Upgrade"):
        model.__setstate__(model.__getstate__() | {"_skbayes_al_format": 10**6})


def test_prediction_holds_neither_the_pool_nor_its_draws(
    model, simulate, tmp_path, peak_of
):
    X, y = simulate(100, 100)
    model.fit(X, y)
    np.save(tmp_path / "pool.npy", np.tile(X.astype(np.float32), (1000, 1)))
    pool = np.load(tmp_path / "pool.npy", mmap_mode="r")
    peak = peak_of(model.predict_proba, pool)
    assert peak < pool.nbytes / 3


def test_a_long_fit_holds_about_two_copies_of_the_data(
    model, simulate, monkeypatch, peak_of
):
    monkeypatch.setattr(_problem, "_CHUNK", 2**15)
    X, y = simulate(20_000, 40)
    peak = peak_of(model.fit, X, y)
    assert peak < 2.5 * X.nbytes


def test_a_full_fit_holds_the_five_covariances_that_the_manual_counts(model, peak_of):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(160, 150)) / 3, np.arange(160) % 21
    model.set_params(prior_scale=1.0, n_gradient_samples=8, batch_size=80, tol=0.03)
    peak = peak_of(model.fit, X, y)
    assert model.n_iter_ > 3
    assert peak == pytest.approx(40 * 21 * 150**2, rel=0.2)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_sparse_rows_without_an_intercept(model, simulate, covariance):
    X, y = simulate(n_classes=3)
    X[X < 0] = 0  # some rows are then empty
    model.set_params(covariance=covariance, fit_intercept=False, prior_scale=2)
    assert_allclose(clone(model).fit(sp.csr_matrix(X), y).coef_, model.fit(X, y).coef_)
