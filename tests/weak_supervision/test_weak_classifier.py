import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import sklearn
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from skbayes_al import GPClassifier, WeakLabelClassifier, strategies
from skbayes_al.metrics import expected_calibration_error
from skbayes_al.stopping import SettledPredictions
from skbayes_al.weak_supervision import _classifier

NAMES = np.array(["cat", "dog", "owl"], dtype=object)
NOT_FOR_CLASSES = {"thompson_sampling", "ucb_sampling", "variance_sampling"}
STRATEGIES = sorted({*strategies.__all__} - NOT_FOR_CLASSES - {"relevance_sampling"})


def make(n_rows=400, wrong=0.2, seed=0, apart=1.2):
    """Return a table of four features and a source, and the true labels."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(3, size=n_rows)
    X = pd.DataFrame(apart * np.eye(3, 4)[codes] + rng.normal(size=(n_rows, 4)))
    return X.add_prefix("x").assign(llm=source(codes, wrong, rng)), NAMES[codes]


def source(codes, wrong, rng):
    errors = rng.integers(1, 3, len(codes)) * (rng.random(len(codes)) < wrong)
    return NAMES[(codes + errors) % 3]


def model(estimator=None, **settings):
    settings = {"weak_columns": ["llm"], "random_state": 0} | settings
    return WeakLabelClassifier(estimator, **settings)


def checked(X, y, n_checks, strategy=strategies.auto_sampling, **settings):
    """Return a learner that has had these checks, and the other rows' positions."""
    fitted = model(**settings).fit(X[:0], y[:0], X_unlabeled=X)
    learner, asked = ActiveLearner(fitted, strategy), []
    for _ in range(n_checks // 20):
        positions, rows = learner.query(X, 20, exclude=asked, random_state=0)
        learner.teach(rows, y[positions], X_unlabeled=X)
        asked.extend(positions)
    return learner, np.delete(np.arange(len(y)), asked)


class WithSilentSource(WeakLabelClassifier):
    """Adds the weak column that scikit-learn's checks can't know of."""

    def _split(self, X, reset=False):
        X = _classifier.validate_data(self, X, reset=reset, accept_sparse="csr")
        return X, [np.full(X.shape[0], np.nan)], [None]


@parametrize_with_checks([WithSilentSource(weak_columns=[0], random_state=0)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


# What it learns


@pytest.mark.parametrize("apart", [0, 1.2, 3])
@pytest.mark.parametrize("wrong", [0, 0.05, 0.3])
def test_with_no_true_label_it_is_as_good_as_its_source(wrong, apart):
    X, y = make(wrong=wrong, apart=apart)
    assert model().fit(X[:0], [], X_unlabeled=X).score(X, y) >= np.mean(X.llm == y)


def test_with_no_true_label_it_is_as_good_as_the_best_source_and_the_vote():
    X, y = make(600, wrong=0.1)
    rng, codes = np.random.default_rng(1), np.searchsorted(NAMES, y)
    X["poor"], X["noise"] = source(codes, 0.4, rng), rng.choice(NAMES, 600)
    for columns in (["noise", "llm"], ["noise", "poor", "llm"]):
        table = X.drop(columns={"poor"} - {*columns})
        fitted = model(weak_columns=columns).fit(table[:0], [], X_unlabeled=table)
        assert fitted.score(table, y) >= np.mean(X.llm == y) - 0.005


def test_checks_beat_the_source_and_the_features_and_are_calibrated():
    X, y = make(900, apart=1.6)
    learner, rest = checked(X, y, 100)
    picked = np.delete(np.arange(900), rest)
    assert np.mean(X.llm[picked] != y[picked]) > 0.35
    features = X.drop(columns="llm")
    plain = GPClassifier(random_state=0).fit(features, y).score(features, y)
    assert learner.score(X.iloc[rest], y[rest]) > max(plain, 0.8) + 0.04
    proba = learner.predict_proba(X.iloc[rest])
    assert expected_calibration_error(y[rest], proba, classes=NAMES) < 0.05


@pytest.mark.parametrize(
    "kind", ["noise", "shifted", "constant", "silent", "off topic"]
)
def test_a_bad_source_does_no_lasting_harm(kind):
    X, y = make(600, apart=2)
    X["llm"] = {
        "noise": np.random.default_rng(1).choice(NAMES, 600),
        "shifted": NAMES[(np.searchsorted(NAMES, y) + 1) % 3],
        "constant": "dog",
        "silent": None,
        "off topic": NAMES[np.digitize(X.x3, [-0.4, 0.4])],
    }[kind]
    features = X.drop(columns="llm")
    plain = GPClassifier(random_state=0).fit(features[:100], y[:100])
    fitted = model().fit(X[:100], y[:100], X_unlabeled=X)
    assert fitted.score(X[100:], y[100:]) > plain.score(features[100:], y[100:]) - 0.015


def test_a_systematic_error_is_corrected_beyond_the_checked_rows():
    X, y = make(600, wrong=0, apart=3)
    X.loc[y == "owl", "llm"] = "cat"
    learner, rest = checked(X, y, 40, classes=NAMES)
    assert learner.score(X.iloc[rest], y[rest]) > 0.93


def test_a_rule_that_fires_for_one_class_is_of_use():
    X, y = make(500, apart=0.5)
    X["llm"] = np.where((y == "owl") & (np.arange(500) % 5 > 0), "owl", None)
    found = model().fit(X[:80], y[:80], X_unlabeled=X).predict(X[80:])
    fired = X.llm[80:].notna().to_numpy()
    assert (found[fired] == "owl").all() and np.mean(found[~fired] == "owl") < 0.2


def test_a_confidence_on_any_scale_is_used():
    X, y = make(apart=0)
    X["sure"] = (X.llm == y) + np.random.default_rng(0).normal(0, 0.4, 400)
    found = [
        model(confidence_columns=["sure"]).fit(t[:100], y[:100]).predict_proba(t)
        for t in (X, X.assign(sure=np.exp(X.sure) - 70))
    ]
    assert_allclose(*found, atol=1e-3)
    is_right = (X.llm == y).to_numpy()
    assert found[0].max(1)[is_right].mean() > found[0].max(1)[~is_right].mean() + 0.2


def test_rows_without_an_answer_are_predicted_from_the_features():
    X, y = make(700, apart=2)
    fitted = model().fit(X[:40], y[:40], X_unlabeled=X[:400])
    proba = fitted.predict_proba(X[400:].assign(llm=None))
    assert np.mean(NAMES[proba.argmax(axis=1)] == y[400:]) > 0.8
    assert expected_calibration_error(y[400:], proba, classes=NAMES) < 0.1


@pytest.mark.parametrize("estimator", [None, KNeighborsClassifier(1)])
def test_a_pool_rows_own_answer_is_not_counted_twice(estimator):
    X, _ = make(600, apart=0)
    fitted = model(estimator).fit(X[:0], [], X_unlabeled=X[:300])
    seen, new = fitted.predict_proba(X).max(axis=1).reshape(2, -1).mean(axis=1)
    assert seen == pytest.approx(new, abs=0.03)


def test_copies_of_checked_rows_do_not_vouch_for_each_other():
    X, y = make(60, wrong=2 / 3, apart=0)
    twice = np.repeat(np.arange(60), 2)
    assert model().fit(X.iloc[twice], y[twice])._loo_proba.max(axis=1).mean() < 0.5


def test_sources_alone_will_do():
    X, y = make(300, wrong=0.3)
    X["other"] = make(300, wrong=0.05)[0].llm
    table = X[["llm", "other"]]
    fitted = model(weak_columns=["llm", "other"]).fit(table[:100], y[:100])
    assert_array_equal(fitted.predict(table), X.other)


def test_tags():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    Y = (X[:, :3] + rng.normal(0, 0.5, (400, 3)) > 0.6).astype(int)
    weak = np.where(rng.random((400, 3)) < 0.12, 1.0 - Y, Y)
    table, settings = np.c_[X, weak], {"weak_columns": [[4, 5, 6]]}
    fitted = model(**settings).fit(table[:0], Y[:0], X_unlabeled=table)
    assert fitted.multilabel_ and fitted.score(table, Y) >= (weak == Y).all(1).mean()
    table[::7, 4:] = np.nan
    learner, rest = checked(table, Y, 60, **settings)
    assert np.mean(learner.predict(table[rest]) == Y[rest]) > 0.92
    assert learner.estimator.predict_proba_samples(table[:5], 4).shape == (4, 5, 3)


# Draws and loops


@pytest.fixture(scope="module")
def fitted():
    X, y = make(200)
    return model().fit(X[:30], y[:30], X_unlabeled=X), X, y


def test_draws_are_functions_whose_mean_is_the_prediction(fitted):
    estimator, X, _ = fitted
    draws = estimator.predict_proba_samples(X)
    assert_allclose(draws.mean(axis=0), estimator.predict_proba(X), atol=1e-12)
    assert_allclose(draws.sum(axis=2), 1)
    assert draws.min() >= 0 and draws.std(axis=0).mean() > 0.03
    some = estimator.predict_proba_samples(X.iloc[[150, 3, 150]], 7)
    assert_allclose(some, draws[:7, [150, 3, 150]], atol=1e-6)
    assert not np.allclose(estimator.predict_proba_samples(X, random_state=1), draws)


@pytest.mark.parametrize("name", STRATEGIES)
def test_every_strategy_drives_it_from_no_labels(name):
    X, y = make(100)
    learner, rest = checked(X, y, 40, getattr(strategies, name))
    assert len(rest) == 60 and learner.score(X, y) > 0.8


def test_an_unfitted_learner_makes_its_first_picks():
    X, y = make(100)
    learner = ActiveLearner(model(), strategies.auto_sampling)
    with pytest.raises(NotFittedError):
        learner.predict(X)
    positions, rows = learner.query(X, 10, random_state=0)
    learner.teach(rows, y[positions], X_unlabeled=X)
    assert learner.score(X, y) > 0.75


@pytest.mark.parametrize("values", [NAMES, np.arange(3)])
def test_a_learner_can_be_made_with_no_labels(values):
    X, y = make(100)
    X["llm"], y = (values[np.searchsorted(NAMES, x)] for x in (X.llm.to_numpy(), y))
    learner = ActiveLearner(model(), strategies.auto_sampling, X[:0], [], X_unlabeled=X)
    positions, rows = learner.query(X, 10, random_state=0)
    learner.teach(rows, y[positions], X_unlabeled=X)
    assert learner.estimator.classes_.astype(str).tolist() == [*map(str, values)]
    assert learner.score(X, y) > 0.75


def test_the_pool_reaches_it_through_a_pipeline():
    X, y = make(200)
    scale = make_column_transformer(
        (StandardScaler(), [0, 1, 2, 3]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    ).set_output(transform="pandas")
    learner = ActiveLearner(make_pipeline(scale, model()))
    learner.teach(X[:30], y[:30], X_unlabeled=X)
    scaled = scale.transform(X)
    by_hand = model().fit(scaled[:30], y[:30], X_unlabeled=scaled)
    assert_allclose(learner.predict_proba(X), by_hand.predict_proba(scaled))


def test_a_refit_and_a_pickle_match_a_fresh_fit(fitted):
    estimator, X, y = fitted
    expected, other = estimator.predict_proba_samples(X, 4), make(80, seed=1)
    again = model().fit(*other).fit(X[:10], y[:10], X_unlabeled=X)
    again = pickle.loads(pickle.dumps(again))
    pool = again._pool[1]
    again.fit(X[:30], y[:30], X_unlabeled=X[30:].sample(frac=1, random_state=0))
    assert again._pool[1] is pool
    assert_allclose(again.predict_proba_samples(X, 4), expected, atol=1e-9)


def test_weights_count_as_copies(fitted):
    _, X, y = fitted
    weight = np.random.default_rng(0).integers(3, size=40)
    rows = np.repeat(np.arange(40), weight)
    weighted = model().fit(X[:40], y[:40], weight, X_unlabeled=X[40:])
    repeated = model().fit(X.iloc[rows], y[rows], X_unlabeled=X[40:])
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-4)


def test_of_a_large_pool_it_learns_from_a_sample_with_answers(monkeypatch):
    monkeypatch.setattr(_classifier, "MAX_POOL", 100)
    X, y = make(600, apart=3)
    X.loc[:399, "llm"] = None
    fitted = model().fit(X[:10], y[:10], X_unlabeled=X)
    assert len(fitted._pool[1].held_out) == 100 and fitted.score(X, y) > 0.9


# What users bring


def containers(X):
    features, codes = X.iloc[:, :4].to_numpy(), np.searchsorted(NAMES, X.llm.to_numpy())
    yield X.set_axis(1000 - X.index), "llm"
    yield X.astype({"llm": "category"}), "llm"
    yield X.set_axis([9, 8, 7, 6, 5], axis=1), 5
    yield pl.DataFrame(X.to_dict("list")), "llm"
    yield X.to_numpy(), -1
    yield X.to_numpy().tolist(), 4
    yield {"x": features, "llm": X.llm.to_numpy()}, "llm"
    yield {"x": sp.csr_array(features), "llm": X.llm.tolist()}, "llm"
    yield np.c_[features, codes].astype(np.float32), 4
    yield sp.csr_matrix(np.c_[features, codes]), 4


@pytest.mark.parametrize("at", range(10))
def test_containers_agree_and_are_taught(fitted, at):
    estimator, X, y = fitted
    table, column = [*containers(X)][at]
    y = np.searchsorted(NAMES, y) if at >= 8 else y
    seed = _classifier.take_rows(table, np.arange(30))
    learner = ActiveLearner(model(weak_columns=[column]), strategies.auto_sampling)
    learner.teach(seed, y[:30], X_unlabeled=table)
    assert_allclose(learner.predict_proba(table), estimator.predict_proba(X), atol=2e-3)
    positions, rows = learner.query(table, 5, exclude=range(30), random_state=0)
    learner.teach(rows, y[positions], X_unlabeled=table)
    assert_array_equal(learner.estimator.classes_, np.unique(y))


@pytest.mark.parametrize("values", [[3, 8, 40], [-1.0, 0.0, 1.0], ["a", "b", "c"]])
@pytest.mark.parametrize("gap", [None, np.nan, pd.NA, ""])
def test_any_labels_and_gaps(values, gap):
    X, y = make(60)
    X.loc[::4, "llm"], rename = None, dict(zip(NAMES, values, strict=True))
    expected = model().fit(X[:20], y[:20], X_unlabeled=X).predict(X)
    X["llm"] = pd.Series([rename.get(x, gap) for x in X.llm], dtype=object)
    found = model().fit(X[:20], [*map(rename.get, y[:20])], X_unlabeled=X).predict(X)
    assert found.tolist() == [*map(rename.get, expected)]


def test_a_class_may_come_from_a_source_or_from_a_label():
    X, y = make(90, wrong=0, apart=3)
    X.loc[y == "owl", "llm"] = None
    rows = np.flatnonzero(y != "dog")[:20]
    fitted = model().fit(X.iloc[rows], y[rows], X_unlabeled=X)
    assert fitted.classes_.tolist() == list(NAMES) and fitted.score(X, y) > 0.9


def test_a_seed_may_lack_a_class_that_the_pools_source_names():
    X, y = make(100, wrong=0)
    seed = np.flatnonzero(y != "owl")[:6]
    learner = ActiveLearner(model(), strategies.auto_sampling, X.iloc[seed], y[seed])
    positions, rows = learner.query(X, 20, exclude=seed, random_state=0)
    learner.teach(rows, y[positions])
    assert learner.estimator.classes_.tolist() == list(NAMES)
    assert learner.score(X, y) > 0.9


def test_the_confidence_in_many_tags_is_calibrated_before_any_check():
    rng = np.random.default_rng(0)
    said = np.eye(20)[rng.integers(20, size=300)]
    X = {"x": rng.normal(size=(300, 3)), "llm": said}
    fitted = model().fit({k: x[:0] for k, x in X.items()}, [], X_unlabeled=X)
    proba = fitted.predict_proba(X)
    assert 0.55 < np.maximum(proba, 1 - proba).prod(axis=1).mean() < 0.9
    assert_array_equal(proba > 0.5, said)


def test_checks_of_one_class_do_not_drown_the_source():
    X, y = make(300, wrong=0, apart=3)
    fitted = model().fit(X[y == "owl"][:9], y[y == "owl"][:9], X_unlabeled=X)
    assert fitted.score(X, y) > 0.99


@pytest.mark.parametrize(
    "estimator",
    [
        make_pipeline(TfidfVectorizer(), GPClassifier(random_state=0)),
        make_pipeline(TfidfVectorizer(), LogisticRegression()),
        make_pipeline(TfidfVectorizer(), SelectKBest(chi2, k=5), GPClassifier()),
        make_pipeline(OneHotEncoder(handle_unknown="ignore"), GPClassifier()),
        make_pipeline(
            TargetEncoder(cv=3, shuffle=False)
            if sklearn.__version__.startswith(("1.7.", "1.8."))
            else TargetEncoder(cv=KFold(3)),
            RandomForestClassifier(5, random_state=0),
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:The least populated class")  # TargetEncoder's
def test_texts_go_through_the_estimators_pipeline(estimator):
    X, y = make(150)
    words = np.random.default_rng(0).choice(["big", "old", "wet", "shy"], 150)
    X = pd.DataFrame({"text": words + " " + y, "llm": X.llm})
    learner, rest = checked(X, y, 40, estimator=estimator)
    assert learner.score(X.iloc[rest], y[rest]) > 0.95
    assert not hasattr(estimator[-1], "classes_")


@pytest.mark.parametrize(
    ("settings", "change", "message"),
    [
        ({"weak_columns": ["gpt"]}, {}, "one column 'gpt'.*'llm'"),
        ({"weak_columns": []}, {}, "must name columns"),
        ({"weak_columns": ["llm", 4]}, {}, "named twice"),
        ({"confidence_columns": [0, 1]}, {}, "an entry for each"),
        (
            {"confidence_columns": ["sure"]},
            {"sure": "high"},
            "'sure' must hold numbers",
        ),
        ({"classes": NAMES}, {"llm": "Cat."}, r"holds 'Cat\.'"),
        ({}, {"llm": 1}, "mix text"),
        ({"weak_columns": [["x0", "llm"]]}, {}, "each must be one column"),
        ({}, {"x1": np.nan}, "NaN|gaps"),
    ],
)
def test_bad_input_is_named_and_the_last_fit_stays(fitted, settings, change, message):
    estimator, X, y = pickle.loads(pickle.dumps(fitted))
    expected, original = estimator.predict_proba(X), estimator.get_params()
    with pytest.raises(ValueError, match=message):
        estimator.set_params(**settings).fit(X.assign(**change), y)
    assert_array_equal(estimator.set_params(**original).predict_proba(X), expected)


def test_other_faults_are_named(fitted):
    estimator, X, y = fitted
    with pytest.raises(ValueError, match="feature names"):
        estimator.predict(X.iloc[:, ::-1])
    for answer in ("Cat.", 2):
        with pytest.raises(ValueError, match=f"holds {answer!r}"):
            strategies.bald_sampling(estimator, X.assign(llm=answer))
    with pytest.raises(ValueError, match="abstains"):
        clone(estimator).fit(X.assign(llm=-1), np.searchsorted(NAMES, y))
    with pytest.raises(ValueError, match="X_unlabeled"):
        clone(estimator).fit(X[:0], [])
    with pytest.raises(ValueError, match="continuous"):
        clone(estimator).fit(X, X.x0)
    with pytest.raises(ValueError, match="confidence_columns"):
        clone(estimator).fit(X.assign(llm=0.7), y == "cat")
    with pytest.raises(ValueError, match="Row 150 of X_unlabeled"):
        clone(estimator).fit(X[:9], y[:9], X_unlabeled=X.assign(x0=X.x0.drop(150)))


@pytest.mark.parametrize("wording", ["Cat.", "I think: cat"])
def test_raw_answers_do_not_become_classes(wording):
    X, y = make(60)
    X.loc[5, "llm"] = wording
    with pytest.raises(ValueError, match=f"{wording}.*'cat'"):
        model().fit(X[10:], y[10:], X_unlabeled=X)


@pytest.mark.parametrize("n_picks", [1, 7, 60, 200])
def test_picks_are_distinct_and_mostly_uncertain(fitted, n_picks):
    estimator, X, _ = fitted
    picks = strategies.auto_sampling(estimator, X, n_picks, random_state=0)
    assert len({*picks}) == n_picks
    doubt = 1 - estimator.predict_proba(X).max(axis=1)
    assert np.median(doubt[picks]) >= np.median(doubt)


def test_a_stopping_rule_counts_the_true_labels_of_a_bare_model():
    X, y = make(120)
    rule = SettledPredictions(X)
    for n_labels in (20, 40):
        rule.update(model().fit(X[:n_labels], y[:n_labels], X_unlabeled=X))
    assert [n_labels for n_labels, _ in rule.history] == [40]
