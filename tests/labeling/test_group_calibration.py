"""With --group, the model's confidence is about groups that it has not seen."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from modAL.models import ActiveLearner

from skbayes_al import GPClassifier
from skbayes_al.labeling._model._default import teach


def patients(n_patients, n_rows, seed):
    rng, groups = np.random.default_rng(seed), np.arange(n_patients).repeat(n_rows)
    X = rng.normal(size=(n_patients, 6))[groups]
    X += 0.02 * rng.normal(size=X.shape)
    return pd.DataFrame(X, columns=list("abcdef")), groups


def saved_model(user, labels, options):
    frame, groups = patients(len(labels), 12, seed=0)
    ids = [f"r{i}" for i in frame.index]
    frame.assign(id=ids, patient=groups).to_csv("data.csv", index=False)
    user.truth = dict(zip(ids, labels[groups], strict=True))
    user.label(ids[1:])
    user.run(f"predict data.csv --labels labels.csv --save-model m.pkl {options}")
    return pickle.loads(Path("m.pkl").read_bytes())


@pytest.mark.parametrize("task", ["classes", "tags"])
def test_labels_that_the_features_do_not_tell(user, task):
    names = ["ill", "well"] if task == "classes" else ["x", "y", "x;y"]
    labels, sure = np.random.default_rng(1).choice(names, 40), []
    for flag in ("--ignore", "--group"):
        model = saved_model(user, labels, f"--task {task} {flag} patient")
        proba = model.predict_proba(patients(300, 1, seed=2)[0])
        sure.append(np.mean(np.abs(proba - 0.5) > 0.4))
    assert sure[0] > 0.2 and sure[1] < 0.02
    assert model[-1]._groups is None


def test_ranges_hold_on_new_groups(user):
    rng, covered = np.random.default_rng(1), []
    labels, truth = rng.normal(size=40).round(3), rng.normal(size=300)
    for flag in ("--ignore", "--group"):
        model = saved_model(user, labels, f"--task number {flag} patient")
        X = model[0].transform(patients(300, 1, seed=2)[0])
        low, high = model[-1].predict_interval(X).T
        covered.append(np.mean((low < truth) & (truth < high)))
    assert covered[0] < 0.8 and covered[1] > 0.9


def test_a_groups_labels_do_not_reach_its_held_out_probabilities():
    frame, groups = patients(40, 5, seed=0)
    X = frame.to_numpy()
    y = (X[::5, 0] > 0).astype(int)
    odd = np.abs(X[::5, 0]).argmax()
    y[odd] = 1 - y[odd]
    teach(ActiveLearner(model := GPClassifier()), X, y[groups], groups)
    own = model._loo_proba[np.arange(len(X)), y[groups]]
    assert own[groups == odd].max() < 0.3 and own.mean() > 0.65


@pytest.mark.parametrize("task", ["classes", "tags", "number"])
@pytest.mark.parametrize("groups", ["aaaaaaaaa", "aaaaaaaab", "aaabbbccc"])
def test_one_group_in_all_or_in_a_class(user, task, groups):
    frame = user.messages(60).assign(patient=[*groups, *"z" * 51])
    frame.to_csv("data.csv", index=False)
    user.truth = dict(zip(frame["id"], "111222333", strict=False))
    user.label(user.truth)
    user.run(f"predict data.csv --labels labels.csv --group patient --task {task}")
    rows = user.read("predictions.csv").query("source == 'model'")
    assert len(rows) == 51 and np.isfinite(rows["uncertainty"].astype(float)).all()


def test_made_up_rows_for_names_are_groups_by_themselves(user, monkeypatch):
    seen, fit = [], GPClassifier._fit
    monkeypatch.setattr(
        GPClassifier,
        "_fit",
        lambda self, *a: (seen.append(self._groups), fit(self, *a)),
    )
    frame = user.messages(60).assign(patient=np.arange(60) // 3)
    frame.to_csv("data.csv", index=False)
    user.label(frame["id"][:6])
    Path("names.txt").write_text("card\nloan\nhello\n")
    user.run("suggest data.csv --labels labels.csv --group patient --classes names.txt")
    assert np.bincount(seen[0])[seen[0]].tolist() == [3] * 6 + [1] * 3
