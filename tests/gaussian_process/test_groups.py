"""Leaving whole groups out, against refits without them."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from skbayes_al.gaussian_process._groups import fit_regression_by_groups, row_worth
from skbayes_al.gaussian_process._kernel import RationalQuadratic

RNG = np.random.default_rng(0)
GROUPS = RNG.permutation(np.repeat([0, 1, 2, 5, 6, 9], [1, 4, 4, 9, 1, 11]))
ROWS, TARGETS = RNG.normal(size=(30, 3)), RNG.normal(size=(30, 2))
WEIGHT = RNG.uniform(0.1, 2, 30)
SCALE, NOISE, JITTER = 1.7, 0.2, 1e-4
KERNEL = RationalQuadratic(SCALE)


def k(a, b):
    return 1 / (1 + cdist(ROWS[a], ROWS[b], "sqeuclidean") / SCALE**2)


@pytest.mark.parametrize("centres", [None, np.arange(12)], ids=["exact", "inducing"])
def test_held_out_predictions_equal_refits(centres):
    _, held = fit_regression_by_groups(
        ROWS, TARGETS, WEIGHT, GROUPS, KERNEL, NOISE, centres
    )
    parts = [[g] for g in set(GROUPS)] if centres is None else [[0, 5], [1, 6], [2, 9]]
    for part in parts:
        out = np.flatnonzero(np.isin(GROUPS, part))
        kept = np.setdiff1d(np.arange(30), out)
        among, across = k(kept, kept), k(kept, out)
        if centres is not None:
            z = np.setdiff1d(centres, out)
            through = k(kept, z) @ np.linalg.inv(k(z, z) + JITTER * np.eye(len(z)))
            among, across = through @ k(z, kept), through @ k(z, out)
        gain = np.linalg.solve(among + np.diag(NOISE / WEIGHT[kept] + JITTER), across).T
        np.testing.assert_allclose(held.mean[out], gain @ TARGETS[kept], atol=1e-7)
        variance = 1 - np.diag(gain @ across)
        np.testing.assert_allclose(held.variance[out], variance, atol=1e-7)


@pytest.mark.parametrize("centres", [None, np.arange(12)], ids=["exact", "inducing"])
def test_without_the_only_group_the_prior_is_left(centres):
    _, held = fit_regression_by_groups(
        ROWS, TARGETS, WEIGHT, 0 * GROUPS, KERNEL, NOISE, centres
    )
    np.testing.assert_allclose(held.mean, 0, atol=1e-7)
    np.testing.assert_allclose(held.variance, 1)


def test_a_group_counts_once_if_its_labels_agree():
    groups, ones = np.arange(4).repeat(6), np.ones(24)
    agreeing, mixed = groups[:, None] % 2, np.arange(24)[:, None] % 2
    np.testing.assert_allclose(row_worth(agreeing, ones, groups), 1 / 6)
    np.testing.assert_allclose(row_worth(mixed, ones, groups), 1)
    merged = row_worth(np.c_[[0, 1, 0, 1]], np.full(4, 6), np.arange(4))
    np.testing.assert_allclose(merged, 1 / 6)
