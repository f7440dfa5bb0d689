import random
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.models import ActiveLearner
from modAL.uncertainty import uncertainty_sampling
from pandas.testing import assert_frame_equal
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_info

from skbayes_al import BNNClassifier
from skbayes_al.experiments import summarize
from skbayes_al.strategies import entropy_sampling


@pytest.mark.modal
def test_results_match_a_loop_written_by_hand(compare, data):
    results = compare(
        estimator=GaussianNB(), strategies=[uncertainty_sampling], subsample=None
    )
    X, y, X_test, y_test = data.values()
    assert len(results) == 8
    for _, curve in results.groupby("repeat"):
        labelled = list(curve["picked"].iloc[0])
        assert np.bincount(y[labelled]).tolist() == [3, 3, 3]
        for row in curve.itertuples():
            assert set(row.picked) == set(labelled[-len(row.picked) :])
            model = GaussianNB().fit(X[labelled], y[labelled])
            assert row.n_labels == len(labelled)
            assert row.accuracy == model.score(X_test, y_test)
            confidence = model.predict_proba(X).max(axis=1)
            confidence[labelled] = np.inf
            labelled += confidence.argsort()[:4].tolist()


def test_arms_share_a_start_and_its_fit_and_advance_together(compare, fits):
    start = compare().query("step == 0").set_index(["strategy", "repeat"])
    assert_frame_equal(start.loc["entropy"], start.loc["random"])
    assert start.loc[("random", 0), "picked"] != start.loc[("random", 1), "picked"]
    assert fits == [9] * 2 + [13] * 4 + [17] * 4 + [21] * 4


def test_an_arm_is_unaffected_by_the_others(compare, unbroken):
    def vandal(learner, X, n_instances):
        learner.fit(X[:3], [0, 1, 2])
        return np.arange(n_instances)

    results = compare(strategies=[vandal, "entropy", "random"])
    assert_frame_equal(results[8:].reset_index(drop=True), unbroken)
    assert not compare(random_state=1)["picked"].equals(unbroken["picked"])


def test_global_generators_are_seeded_and_restored_on_one_thread(compare):
    def careless(learner, X, n_instances):
        assert torch.get_num_threads() == 1
        assert {pool["num_threads"] for pool in threadpool_info()} == {1}
        noise = np.random.rand(len(X)) + torch.rand(len(X)).numpy()  # noqa: NPY002
        return (noise + [random.random() for _ in X]).argsort()[:n_instances]

    def states():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return random.getstate(), numpy_state, torch.get_rng_state().tolist()

    n_threads, before = torch.get_num_threads(), states()
    torch.set_num_threads(2)
    try:
        first = compare(strategies=[careless])
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(n_threads)
    assert states() == before
    random.random(), np.random.rand(), torch.rand(1)  # noqa: NPY002
    assert_frame_equal(compare(strategies=[careless]), first)


def test_the_gpus_generators_are_restored_too(compare, monkeypatch):
    held = {"cuda": "the user's", "mps": "the user's"}
    for name, suffix in [("cuda", "_all"), ("mps", "")]:
        for function in (f"manual_seed{suffix}", f"set_rng_state{suffix}"):
            setter = partial(held.__setitem__, name)
            monkeypatch.setattr(f"torch.{name}.{function}", setter)
        getter = partial(held.get, name)
        monkeypatch.setattr(f"torch.{name}.get_rng_state{suffix}", getter)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    compare(n_steps=0, n_repeats=1)
    assert set(held.values()) == {"the user's"}


def test_each_query_gets_a_fresh_subsample(compare):
    pools = []

    def first(learner, X, n_instances):
        pools.append(set(X[:, 0]))
        return np.arange(n_instances)

    compare(strategies=[first], n_repeats=1)
    assert [len(pool) for pool in pools] == [40] * 4
    assert len(pools[0] & pools[1]) < 30


def test_the_whole_pool_can_be_labelled(compare):
    results = compare(n_initial=100, n_instances=10, n_steps=2, n_repeats=1)
    assert sorted(results["picked"][:3].sum()) == list(range(120))


def test_frequentist_arms_pick_as_a_map_net_does(compare):
    def picks(posterior, strategies):
        # Calibration would give each posterior its own temperature.
        settings = {"calibration": None, "max_epochs": 5, "n_samples": 3}
        net = BNNClassifier(posterior=posterior, **settings)
        model = make_pipeline(StandardScaler(), net)
        results = compare(estimator=model, strategies=strategies, n_repeats=1)
        return results["picked"].tolist()

    names = ["entropy", "variation_ratios"]
    frequentist = picks("dropout", [f"frequentist_{name}" for name in names])
    assert frequentist == picks("map", names)
    assert frequentist != picks("dropout", names)


@pytest.mark.modal
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: pd.DataFrame(X, index=np.arange(len(X))[::-1] + 1000),
        sp.coo_array,
        np.ndarray.tolist,
        torch.from_numpy,
    ],
)
def test_containers_give_the_arrays_results(compare, data, convert, tmp_path):
    model = LogisticRegression(solver="newton-cholesky")
    names = np.array(["a", "b", "c"])
    results = compare(
        estimator=model,
        X_train=convert(data["X_train"]),
        y_train=pd.Series(names[data["y_train"]], index=range(120, 0, -1)),
        X_test=convert(data["X_test"]),
        y_test=names[data["y_test"]].tolist(),
        out=tmp_path,
    )
    assert_frame_equal(results, compare(estimator=model))


def test_text(compare, tmp_path):
    y = [0, 1] * 20
    X = [f"{['good', 'bad'][label]} film {i}" for i, label in enumerate(y)]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    rows = {"X_train": X, "y_train": y, "X_test": X, "y_test": y}
    assert compare(estimator=model, out=tmp_path, **rows)["accuracy"].max() == 1


def test_regression_and_several_scores(compare, data):
    study = {"estimator": Ridge(1e-6), "strategies": "random"}
    study |= {f"y_{part}": data[f"X_{part}"][:, 0] for part in ("train", "test")}
    results = compare(**study)
    assert results["r2"].min() > 0.99
    assert summarize(results, targets=0.99).loc["random", "labels_to_0.99"] == 9
    assert compare(**study, scoring=["r2"]).equals(results)
    assert compare(**study, scoring=get_scorer("r2"))["score"].equals(results["r2"])
    scoring = {"error": "neg_mean_squared_error", "rows": lambda model, X, y: len(y)}
    results = compare(**study, scoring=scoring)
    assert results["error"].between(-0.01, 0).all()
    assert (results["rows"] == 80).all()


@pytest.mark.parametrize(
    ("estimator", "strategy", "message"),
    [
        (Ridge(), "bald", "'bald' does not work for regression.*'random'"),
        (Ridge(), partial(entropy_sampling), "'entropy' does not work for regression"),
        (GaussianNB(), "variance", "'variance' does not work for classification"),
    ],
)
def test_a_strategy_must_suit_the_target(compare, estimator, strategy, message):
    with pytest.raises(ValueError, match=message):
        compare(estimator=estimator, strategies={"mine": strategy})


def test_a_learner_is_not_taken_for_its_estimator(compare):
    with pytest.raises(TypeError, match=r"learner\.estimator"):
        compare(estimator=ActiveLearner(GaussianNB()))


def test_a_steps_warning_reaches_the_caller_once(compare):
    def noisy(learner, X, n_instances):
        warnings.warn("no signal", stacklevel=1)
        return np.arange(n_instances)

    with pytest.warns(UserWarning, match="no signal") as caught:
        compare(strategies=[noisy])
    assert len(caught) == 1


@pytest.mark.parametrize("picks", [[0, 0, 1, 2], [0, 1], [-1, 0, 1, 2]])
def test_wrong_picks_are_refused(compare, picks):
    with pytest.raises(ValueError, match="'mine' must return 4 distinct positions"):
        compare(strategies={"mine": lambda *args, **kwargs: np.array(picks)})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strategies": ["bold"]}, "'bald'.*got 'bold'"),
        ({"strategies": []}, "one or more"),
        ({"strategies": ["random", "random"]}, "a unique name"),
        ({"n_steps": 28}, "at most 27 steps"),
        ({"n_repeats": 0}, "n_repeats"),
        ({"subsample": 3}, "subsample must be an integer of at least 4"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"n_jobs": 2, "scheduler": object()}, "not both"),
        ({"y_test": [0, 1]}, "80 rows but y has 2"),
        ({"scoring": {"step": "accuracy"}}, "column name other than"),
    ],
)
def test_bad_settings_are_refused_before_any_work(
    compare, fits, tmp_path, changes, message
):
    with pytest.raises(ValueError, match=message):
        compare(out=tmp_path, **changes)
    assert not fits
    assert not list(tmp_path.iterdir())
