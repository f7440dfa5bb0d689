"""A new part among the rows is noticed, and other rows of the same kind are not."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from skbayes_al.labeling._source import Reference, new_share
from skbayes_al.labeling._source._drift import _one_per_group


def reference(X, groups=None):
    data = SimpleNamespace(groups=None if groups is None else (groups, []))
    ready, encoder = np.ones(len(X), bool), FunctionTransformer()
    encoding = SimpleNamespace(X=X, ready=ready, data=data, encoder=encoder)
    return Reference.of(encoding)


def patients(rng, n):
    groups = np.arange(n).repeat(rng.integers(5, 25, n))
    noise = 0.05 * rng.normal(size=(len(groups), 6))
    return rng.normal(size=(n, 6))[groups] + noise, groups


@pytest.mark.parametrize("kind", ["dense", "sparse", "both", "pixels"])
@pytest.mark.parametrize("share", [0.15, 0.5, 1])
def test_the_bound_is_a_little_under_the_true_share(kind, share):
    rng = np.random.default_rng(0)
    old, new = (rng.random((2, 400, 48)) < 0.2) * rng.integers(50, 99, (2, 400, 48))
    old[:, :6] = new[:, :6] = 0
    new[: int(400 * share), :6] = 200
    if kind == "pixels":
        old, new = (X.astype(np.uint8).reshape(-1, 4, 4, 3) for X in (old, new))
    elif kind != "dense":
        old, new = sparse.csr_matrix(old), sparse.csr_array(new)
    new = new.toarray() if kind == "both" else new
    assert share / 2 < new_share(old, new) < share
    assert new_share(old, new) == new_share(old, new)


def test_a_part_that_no_single_column_shows():
    old, new = np.random.default_rng(0).normal(size=(2, 400, 2))
    old[:, 1], new[100:, 1] = old[:, 0], new[100:, 0]
    new[:100, 1] = -new[:100, 0]
    assert 0.1 < new_share(old, new) < 0.25


def test_a_rare_cell_of_a_few_categories_grows():
    rng = np.random.default_rng(0)
    old = np.eye(3)[rng.choice(3, 500, p=[0.49, 0.49, 0.02])]
    new = np.eye(3)[rng.choice(3, 5000, p=[0.4, 0.4, 0.2])]
    assert 0.08 < new_share(old, new) < 0.19


@pytest.mark.parametrize("case", ["audit", "overlap", "copies", "bursts", "groups"])
def test_false_alarms_are_rare(case):
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(60):
        X = rng.normal(size=(200, 5))
        if case == "groups":
            samples = patients(rng, 30), patients(rng, 30)
            old, new = (rows[_one_per_group(groups)] for rows, groups in samples)
        else:
            old, new = {
                "audit": (X[:30], X[30:]),
                "overlap": (X[:100], X[50:150]),
                "copies": np.split(X[rng.geometric(0.1, 200)], [50]),
                "bursts": (X[:100], X[100:130].repeat(6, axis=0)),
            }[case]
        alarms += new_share(old, new) > 0
    assert alarms <= 2


def test_samples_that_show_nothing():
    X = np.ones((40, 3))
    assert new_share(X, X) == new_share(X, X[:0]) == new_share(X[:1], 2 * X[:1]) == 0


def test_a_new_part_is_named():
    X = np.random.default_rng(0).normal(size=(600, 4))
    X[500:] += 5
    assert not reference(X).changes(X)
    assert "rare or absent" in reference(X[:500]).changes(X)[0]


def test_new_groups_alone_are_no_alarm():
    rng = np.random.default_rng(0)
    for n_new in (1, 3, 40, 300):
        (old, groups), (new, _) = patients(rng, 40), patients(rng, n_new)
        assert reference(old).changes(new)
        assert not reference(old, groups).changes(new)
    assert reference(old, groups).changes(new + 4)
    assert not reference(old, 0 * groups).changes(new)


def test_apply_notices_a_mix(user):
    frame = user.messages(900)
    frame[:600].to_csv("week1.csv", index=False)
    user.label(frame["id"][:30])
    user.run("predict week1.csv --labels labels.csv --save-model m.pkl")
    frame[600:].to_csv("week2.csv", index=False)
    assert "look unlike" not in user.run("apply m.pkl week2.csv")
    other = frame[:40].assign(message=[f"late parcel {i}" for i in range(40)])
    pd.concat([frame[600:], other]).to_csv("week2.csv", index=False)
    assert "rare or absent" in user.run("apply m.pkl week2.csv")
