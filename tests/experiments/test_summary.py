from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skbayes_al.experiments import paired_difference, summarize
from skbayes_al.experiments._progress import seconds_left

COUNTS = [10, 20, 40]
WEIGHTS = np.array([5, 15, 10]) / 30  # the trapezoidal rule's
SCORES = {
    "mine": np.array([[0.5, 0.95, 0.97], [0.6, 0.87, 0.99], [0.4, 0.91, 0.92]]),
    "random": np.array([[0.5, 0.80, 0.92], [0.6, 0.85, 0.90], [0.4, 0.70, 0.91]]),
}
RESULTS = pd.DataFrame(
    [
        (name, repeat, COUNTS[step], score)
        for name, scores in SCORES.items()
        for (repeat, step), score in np.ndenumerate(scores)
    ],
    columns=["strategy", "repeat", "n_labels", "accuracy"],
)


def test_summary_agrees_with_a_paired_t_test():
    summary = summarize(RESULTS.sample(frac=1, random_state=0), level=0.9)
    mine, baseline = SCORES["mine"] @ WEIGHTS, SCORES["random"] @ WEIGHTS
    low, high = stats.ttest_rel(mine, baseline).confidence_interval(0.9)
    assert summary.loc["mine"].to_dict() == pytest.approx(
        {
            "n_repeats": 3,
            "n_labels": 40,
            "final": 0.96,
            "area": mine.mean(),
            "labels_to_0.9": 20,
            "labels_to_0.95": 40,
            "difference": mine.mean() - baseline.mean(),
            "low": low,
            "high": high,
        }
    )
    assert summary.loc["random", ["labels_to_0.95", "difference"]].isna().all()


def test_unfinished_curves_are_compared_where_all_have_arrived():
    partial = RESULTS.drop(RESULTS.index[-1]).query("strategy != 'mine' or repeat > 0")
    assert summarize(partial)["n_labels"].tolist() == [40, 20]
    found = paired_difference(partial, "mine")
    assert (found["n_repeats"], found["n_labels"]) == (2, 20)
    assert found["difference"] == pytest.approx((0.01 + 0.105) / 2)


def test_a_repeat_that_one_side_has_only_begun_changes_no_difference():
    begun = pd.DataFrame([("mine", 3, 10, 0.5)], columns=RESULTS.columns)
    extended, expected = pd.concat([RESULTS, begun]), paired_difference(RESULTS, "mine")
    assert paired_difference(extended, "mine").equals(expected)
    assert summarize(extended).loc["mine", "low"] == expected["low"]


def test_one_repeat_has_no_interval():
    found = paired_difference(RESULTS.query("repeat == 0"), "random", "mine")
    assert found["difference"] < 0
    assert found[["low", "high"]].isna().all()


@pytest.mark.parametrize(
    ("results", "options", "message"),
    [
        (RESULTS, {"baseline": "chance"}, "baseline.*'mine', 'random'"),
        (RESULTS, {"metric": "r2"}, "metric must be one of 'accuracy'"),
        (RESULTS, {"level": 95}, "between 0 and 1"),
        (RESULTS, {"targets": 90}, "at most 1"),
        (RESULTS.assign(a=0).rename(columns={"accuracy": "b"}), {}, "one of 'b', 'a'"),
        (RESULTS[:0], {}, "no finished step"),
        (RESULTS.drop(columns="repeat"), {}, "with the columns"),
        (pd.concat([RESULTS, RESULTS]), {}, "several rows"),
        (RESULTS.replace(0.5, np.nan), {}, "NaN"),
    ],
)
def test_refusals(results, options, message):
    with pytest.raises(ValueError, match=message):
        summarize(results, **options)


def test_time_left_allows_for_growing_training_sets():
    study = SimpleNamespace(n_initial=10, n_steps=4, n_labels=lambda s: 10 + 10 * s)
    curve = [
        {"n_labels": n, "fit_seconds": seconds, "other_seconds": 1}
        for n, seconds in [(10, 99), (20, 5), (30, 7)]
    ]
    assert seconds_left(study, {("a", 0): curve}) == pytest.approx((9 + 1) + (11 + 1))
