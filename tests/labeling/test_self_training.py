"""Classes' names that fit: the pool's centroids, and the link that goes with them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel

from skbayes_al import GPClassifier
from skbayes_al.embedding import TextEmbedder
from skbayes_al.labeling._model import _default
from skbayes_al.labeling._model._class_names import name_match_score
from skbayes_al.labeling._model._self_training import _centroids, self_train
from skbayes_al.labeling._source import _encoders
from skbayes_al.labeling._task import Classes

K = 20
RNG = np.random.default_rng(0)
CENTRES = RNG.normal(size=(K, 40))
Y = np.arange(1200) % K
POOL = CENTRES[Y] + 1.2 * RNG.normal(size=(1200, 40))
NAMES = CENTRES + 1.2 * RNG.normal(size=(K, 40))


def taught(rows, labels=None, holdout_units=None, pool=POOL, refine=True):
    X = np.r_[POOL[rows], NAMES]
    y = np.r_[Y[rows] if labels is None else labels, np.arange(K)]
    model = GPClassifier(random_state=0, n_samples=20).fit(X, y)
    if refine:
        self_train(
            model,
            X,
            y,
            np.arange(len(rows)) if holdout_units is None else holdout_units,
            pool,
        )
    return model


def test_the_pool_improves_on_the_names_and_the_model_can_be_saved():
    rows = np.arange(12)
    linked = taught(rows, pool=None)
    model = pickle.loads(pickle.dumps(taught(rows)))
    new = CENTRES[Y] + 1.2 * np.random.default_rng(1).normal(size=POOL.shape)
    assert model.score(new, Y) > linked.score(new, Y) + 0.05


def test_labels_of_hard_rows_do_not_starve_the_classes_that_have_none():
    names = GPClassifier(random_state=0).fit(NAMES, np.arange(K))
    rows = np.flatnonzero((names.predict(POOL) != Y) & (Y < 12))[:18]
    later = ~np.isin(Y, Y[rows])
    plain, linked = taught(rows, refine=False), taught(rows, pool=None)
    assert (
        linked.score(POOL[later], Y[later]) > plain.score(POOL[later], Y[later]) + 0.05
    )


def test_classes_are_not_taken_to_be_of_one_size():
    present = Y < 12  # balancing would give the other classes 40% of these rows
    model = taught(np.arange(12), pool=POOL[present])
    assert np.mean(model.predict(POOL[present]) >= 12) < 0.05


def test_centroids_are_the_means_of_rows_shared_by_kernel_ridge_regression():
    kept, targets = np.arange(K) != 3, np.eye(K) - 1 / K
    covariance = rbf_kernel(NAMES, gamma=0.01) + 0.1 * np.eye(K)
    near = rbf_kernel(POOL, NAMES, gamma=0.01)
    found, classes = _centroids(POOL, near, covariance, targets, kept)
    ridge = KernelRidge(alpha=0.1, kernel="rbf", gamma=0.01)
    odds = np.exp(30 * ridge.fit(NAMES[kept], targets[kept]).predict(POOL))
    shares = odds / odds.sum(axis=1, keepdims=True)
    assert classes.tolist() == np.flatnonzero(shares.sum(axis=0) >= 2).tolist()
    wanted = [np.average(POOL, axis=0, weights=shares[:, k]) for k in classes]
    np.testing.assert_allclose(found, wanted, atol=1e-9)


def test_a_wrong_label_does_not_confirm_itself_through_a_centroid():
    rows, pool = np.arange(19), POOL[Y < 19]
    model = taught(rows, np.r_[19, Y[1:19]], pool=pool)
    assert model.predict_proba(POOL[:1])[0, 19] > 0.3
    without = taught(rows[1:], pool=pool).predict_proba(POOL[:1])[0]
    assert model._loo_proba[0, 19] < max(2 * without[19], 0.01)


def test_kin_are_held_out_together():
    rows = np.r_[0, 0:30]
    labels, holdout_units = np.r_[7, 7, Y[1:30]], np.r_[0, 0:30]
    assert taught(rows, labels, holdout_units)._loo_proba[:2, 7].max() < 0.05
    assert taught(rows, labels)._loo_proba[:2, 7].min() > 0.3


def test_names_fit_is_the_share_of_farther_names():
    names = list("abcd")
    X, labels = np.tile(np.eye(4), (3, 1)), names * 3
    assert name_match_score(np.eye(4), names, X, labels, Classes) == 1
    assert name_match_score(np.eye(4)[[1, 0, 2, 3]], names, X, labels, Classes) == 0.5
    assert np.isnan(name_match_score(np.eye(4), names, X[:9], labels[:9], Classes))


@pytest.mark.parametrize("beside", [False, True], ids=["text", "text and a number"])
def test_the_commands_refine_while_labels_are_few(user, monkeypatch, beside):
    calls = []

    def spy(*arguments):
        calls.append(arguments[-1])
        self_train(*arguments)

    monkeypatch.setattr(_default, "self_train", spy)
    frame = user.messages(240)
    if beside:
        frame.assign(size=np.arange(240) % 7 + 0.5).to_csv("data.csv", index=False)
    words = HashingVectorizer(n_features=64)  # stands in for a pretrained model
    monkeypatch.setattr(_encoders, "_has_extra", lambda: True)
    monkeypatch.setattr(TextEmbedder, "fit", lambda self, X, y=None: self)
    monkeypatch.setattr(
        TextEmbedder, "transform", lambda self, X: words.transform(X).toarray()
    )
    Path("classes.txt").write_text(
        "card: lost, pin or blocked\nloan: borrow, interest, repay\n"
        "NA: hello, thanks, bye, weather\n"
    )
    flags = "data.csv --classes classes.txt --labels labels.csv"
    user.label(list(user.truth)[:12])
    user.run(f"predict {flags} --save-model model.pkl")
    assert len(calls[0]) == 240 and user.accuracy() > 0.9
    user.run("apply model.pkl data.csv --out new.csv")
    ours, new = (user.read(f"{name}.csv") for name in ("predictions", "new"))
    both = pd.merge(ours[ours["source"] == "model"], new, on="id")
    assert (both["confidence_x"] == both["confidence_y"]).all()
    user.run(f"review {flags}")
    assert set(user.read("review.csv")["id"]) <= set(list(user.truth)[:12])
    calls.clear()
    user.label(list(user.truth)[:16])
    user.run(f"predict {flags}")
    assert not calls
