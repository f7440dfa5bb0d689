"""The labels that a strategy saves, on curves for which the answer is known."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skbayes_al.experiments._saving import label_saving
from skbayes_al.experiments._score_tables import ScoreTables

COUNTS = np.arange(20, 201, 10)


def curves(scores, counts=COUNTS):
    """Make a table from an array of shape (repeats, counts), or from one curve."""
    return pd.DataFrame(np.atleast_2d(scores).T, index=counts)


def tables(**arms):
    rows = [
        (name, repeat, 10 + 10 * step, score)
        for name, scores in arms.items()
        for (repeat, step), score in np.ndenumerate(np.atleast_2d(scores))
    ]
    columns = ["strategy", "repeat", "n_labels", "accuracy"]
    return ScoreTables(pd.DataFrame(rows, columns=columns), "accuracy", ())


def test_straight_curves_give_the_paired_t_interval():
    # A lead of 0.3 at 0.004 a label is worth 75 labels.
    start, lead = np.array([[0.0], [0.1], [-0.1], [0.05]]), [0.28, 0.33, 0.29, 0.3]
    baseline = start + 0.004 * COUNTS
    saving = label_saving(curves(baseline + np.c_[lead]), curves(baseline))
    low, high = stats.ttest_1samp(lead, 0).confidence_interval()
    assert (saving.baseline_labels, saving.n_repeats) == (200, 4)
    assert saving.target == pytest.approx(0.8125)
    assert saving.labels == 125
    assert saving.fraction(saving.labels) == pytest.approx(0.375)
    assert saving.fewest == math.ceil(200 - high / 0.004)
    assert saving.most == math.ceil(200 - low / 0.004)


@pytest.mark.parametrize(
    ("scores", "baseline", "expected"),
    [
        pytest.param([0, 9, 6, 10, 10], [0, 2, 4, 6, 8], (35, 50), id="a spike"),
        pytest.param([0, 4, 8, 9, 9], [0, 2, 4, 8, 4], (30, 40), id="a baseline dips"),
        pytest.param([0, 8, 8, 8, 8], [0, 8, 8, 8, 8], (20, 20), id="a plateau"),
        pytest.param([0, 2, 4, 8, 8], [0, 8, 8, 8, 8], (40, 20), id="slower"),
        pytest.param([0, 9, 9, 9, 7], [0, 2, 4, 6, 8], (math.inf, 50), id="ends below"),
    ],
)
def test_uneven_curves_do_not_inflate_the_saving(scores, baseline, expected):
    counts = [10, 20, 30, 40, 50]
    saving = label_saving(curves(scores, counts), curves(baseline, counts))
    assert (saving.labels, saving.baseline_labels) == expected


@pytest.mark.parametrize("speed", [1, 2.5])
@pytest.mark.parametrize("n_repeats", [3, 20])
def test_the_interval_covers_the_true_saving(speed, n_repeats):
    rng = np.random.default_rng(0)
    truth, found, covered = 1 - 1 / speed, [], []
    for _ in range(300):
        shared = rng.normal(0, 0.01, (n_repeats, 1))
        noise = rng.normal(0, 0.01, (2, n_repeats, len(COUNTS)))
        saving = label_saving(
            curves(1 - (speed * COUNTS) ** -0.5 + shared + noise[0]),
            curves(1 - COUNTS**-0.5 + shared + noise[1]),
        )
        low, high = saving.fraction(saving.most), saving.fraction(saving.fewest)
        found.append(saving.fraction(saving.labels))
        covered.append(low <= truth <= high)
    assert np.mean(covered) >= 0.92  # 95%, less two and a half standard errors
    assert np.median(found) <= truth + 0.01


@pytest.mark.parametrize(
    ("mine", "ending"),
    [
        (
            [[0.5, 0.9, 1.0, 1.0]] * 2,
            "reached random sampling's best accuracy (80.0% at 30 labels) with 18 "
            "labels: 40% fewer (95% interval of the saving: 40% to 40%).",
        ),
        (
            [[0.5, 0.9, 0.9, 0.9], [0.5, 0.9, 0.9, 0.8]],
            "with 18 labels: 40% fewer (95% interval of the saving: <0% to 40%).",
        ),
        ([0.5, 0.6, 0.7, 0.8], "40 labels: 33% more (one repeat, so no interval)."),
        (
            [[0.5, 0.6, 0.7, 0.7]] * 2,
            "ended below random sampling's best accuracy (80.0% at 30 labels), so no "
            "saving was found.",
        ),
    ],
)
def test_one_strategy_gets_a_sentence(mine, ending):
    (sentence,) = tables(mine=mine, random=[[0.5, 0.6, 0.8, 0.8]] * 2).headline()
    assert sentence.startswith("mine ")
    assert sentence.endswith(ending)


def test_several_strategies_get_a_table():
    found = tables(
        fast=[[0.5, 0.8, 0.9]] * 2,
        slow=[[0.5, 0.6, 0.7]] * 2,
        begun=[[0.5]] * 2,
        random=[[0.5, 0.6, 0.8]] * 2,
    )
    assert not found.headline()
    lines = found.parts("simple", "")[-1].splitlines()[2:]
    assert [" ".join(line.split()) for line in lines] == [
        "fast 80.0 30 20 33% 33% to 33%",
        "slow 80.0 30 not reached <0% <0%",
    ]


def test_there_is_no_saving_without_a_random_arm():
    assert not tables(fast=[0.5, 0.9], slow=[0.5, 0.6]).savings
