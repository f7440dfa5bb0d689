"""The threshold of --max-error holds over every look at a growing audit."""

import math

import numpy as np
import pytest
from scipy.stats import binom

from skbayes_al.labeling._claims import (
    Outcomes,
    is_less_confident,
    rows_to_pass,
    threshold,
)
from skbayes_al.metrics import confidence_threshold


def test_an_error_at_the_limit_seldom_passes_at_any_size():
    rng, n_passes, n_fixed = np.random.default_rng(0), 0, 0
    for _ in range(600):
        confidence, right = rng.random(400), rng.random(400) > 0.1
        # The last look tries the earlier sizes too, unless it contradicts them.
        n_passes += any(
            threshold([Outcomes(confidence[:n], right[:n], True)], 0.1) < math.inf
            for n in (60, 120, 400)
        )
        n_fixed += any(
            confidence_threshold(confidence[:n], right[:n], 0.1) < math.inf
            for n in range(50, 401, 50)
        )
    assert n_passes <= binom.ppf(0.99, 600, 0.05) < n_fixed


def test_it_is_the_lowest_threshold_whose_binomial_test_passes():
    rng = np.random.default_rng(0)
    confidence = rng.random(300)
    right = rng.random(300) > 0.4 * (1 - confidence) ** 6
    passing = []
    for tried in confidence:
        n_right, n_rows = right[confidence >= tried].sum(), (confidence >= tried).sum()
        if binom.cdf(n_rows - n_right, n_rows, 0.05) <= 0.003 * (n_right / 300) ** 0.5:
            passing.append(tried)
    assert threshold([Outcomes(confidence, right)], 0.05) == min(passing)


@pytest.mark.parametrize(("max_error", "n_rows"), [(0.1, 50), (0.05, 100), (0.01, 500)])
def test_the_smallest_audit_that_can_pass(max_error, n_rows):
    def lowest(n, design_effect=1):
        audit = Outcomes(np.full(n, 0.9), np.ones(n, bool), True, design_effect)
        return threshold([audit], max_error)

    assert lowest(n_rows) == 0 and lowest(n_rows - 1) == math.inf
    assert lowest(4 * n_rows, 4) == 0 and lowest(4 * n_rows, 5) == math.inf


def test_an_early_pass_stands_unless_later_rows_contradict_it():
    right = np.arange(100) < 92
    assert threshold([Outcomes(np.ones(100), right, True)], 0.1) == 0
    assert threshold([Outcomes(np.ones(100), right, False)], 0.1) == math.inf
    right[85:] = False
    assert threshold([Outcomes(np.ones(100), right, True)], 0.1) == math.inf


def test_no_audit_is_forecast_to_help_a_model_that_errs_too_often():
    right = np.arange(200) % 5 > 0
    assert rows_to_pass(Outcomes(np.full(200, 0.8), right), 0.1) is None


def test_more_uncertain_rows_than_in_the_audit_are_noticed():
    rng = np.random.default_rng(0)

    def noticed(n_uncertain):
        audit = Outcomes(rng.random(200) ** 0.2, np.ones(200, bool))
        new = np.r_[rng.random(500) ** 0.2, 0.4 * rng.random(n_uncertain)]
        return is_less_confident(audit, new)

    assert sum(noticed(0) for _ in range(100)) <= 2
    assert sum(noticed(80) for _ in range(20)) >= 18
