"""A text, or its vectors, beside other columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multivariate_normal

from skbayes_al.gaussian_process import block_shares
from skbayes_al.gaussian_process._kernel import kernel, squared_distances
from skbayes_al.gaussian_process._regression import misfit

N = 240


def useless(seed=0):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.integers(1, 99, N) for name in ("year", "volume", "pages")}
    names = {name: rng.choice(list("pqrstu"), N) for name in ("house", "base", "kind")}
    syllables = rng.choice(["ka", "lo", "mir", "tu", "ven", "sha"], (N, 2, 3))
    people = [" ".join(map("".join, name)).title() for name in syllables]
    return pd.DataFrame(numbers | names | {"sender": people})


@pytest.mark.parametrize(
    "flags", ["", "--find card", "--features x.npy", "--task tags"]
)
def test_useless_columns_change_no_pick_or_answer(user, flags):
    frame = user.messages(N)
    frame.join(useless()).to_csv("wide.csv", index=False)
    codes = pd.factorize(frame["id"].map(user.truth))[0]
    rng = np.random.default_rng(0)
    np.save("x.npy", rng.normal(size=(3, 20))[codes] + rng.normal(size=(N, 20)))
    user.label(frame["id"][:30])
    picks, answers = [], []
    for data in ("data.csv", "wide.csv"):
        output = user.run(f"suggest {data} --labels labels.csv {flags} --out n-{data}")
        assert ("smoothed" in output) == ("features" in flags)
        picks.append(user.read(f"n-{data}")["id"].tolist())
        user.run(f"predict {data} --labels labels.csv {flags}")
        answers.append(user.read("predictions.csv")[["label", "confidence"]])
    assert picks[0] == picks[1]
    pd.testing.assert_frame_equal(*answers)


def test_a_useless_text_does_not_drown_the_numbers(user):
    frame, rng = user.messages(N), np.random.default_rng(1)
    frame["x"], frame["y"] = rng.normal(size=(2, N)).round(2)
    frame.to_csv("data.csv", index=False)
    # No single column bears on this.
    same = np.where(frame["x"] * frame["y"] > 0, "same", "other")
    user.truth = dict(zip(frame["id"], same, strict=True))
    user.label(frame["id"][:80])
    user.run("predict data.csv --labels labels.csv")
    assert user.accuracy() > 0.85


@pytest.mark.parametrize("flags", ["", "--group team"])
def test_a_class_that_needs_both_is_learnt_and_saved(user, flags):
    frame = user.messages(N)
    frame["plan"] = np.random.default_rng(1).choice(["free", "paid"], N)
    frame.assign(team=frame.index // 2).to_csv("data.csv", index=False)
    both = frame["id"].map(user.truth) + " " + frame["plan"]
    user.truth = dict(zip(frame["id"], both, strict=True))
    user.label(frame["id"][:60])
    line = f"data.csv --labels labels.csv --keep plan {flags}"
    user.run(f"predict {line} --save-model m")
    assert user.accuracy() > 0.9
    user.run(f"review {line}")
    before = user.read("predictions.csv")
    user.run("apply m data.csv")
    assert user.read("predictions.csv")["label"][60:].equals(before["label"][60:])


def test_names_are_read_apart_unless_they_share_the_texts_words(user):
    frame, rng = user.messages(N), np.random.default_rng(1)
    frame["subject"] = frame["message"].str.title().str.rsplit(n=1).str[0]
    shops = rng.choice(["GREEN GROCER", "FUEL STOP"], N)
    frame["shop"] = [f"{shop} NO {rng.integers(9999)} X" for shop in shops]
    frame.to_csv("data.csv", index=False)
    user.truth = dict(zip(frame["id"], shops, strict=True))
    user.label(frame["id"][:24])
    line = "predict data.csv --labels labels.csv --keep shop"
    assert "as names: shop\n" in user.run(f"{line} --save-model m")
    assert user.accuracy() == 1
    user.run("apply m data.csv")
    assert user.accuracy() == 1
    assert "as names" not in user.run(f"{line} --text shop")


def test_a_search_uses_a_column_that_tells(user):
    frame = user.messages(N)
    frame["score"] = np.random.default_rng(1).normal(size=N).round(2)
    frame.to_csv("data.csv", index=False)
    wanted = np.where(frame["score"] > 0.7, "yes", "no")
    user.truth = dict(zip(frame["id"], wanted, strict=True))
    user.label(frame["id"][:40])
    user.run("suggest data.csv --labels labels.csv --find yes -n 10")
    assert set(user.read("next.csv")["id"].map(user.truth)) == {"yes"}


def test_a_number_follows_a_column_beside_a_useless_text(user):
    frame, rng = user.messages(N), np.random.default_rng(1)
    frame["x"], frame["y"] = rng.normal(size=(2, N)).round(2)
    frame.to_csv("data.csv", index=False)
    total = frame["x"] + frame["y"]
    user.truth = dict(zip(frame["id"], total, strict=True))
    user.label(frame["id"][:60])
    user.run("predict data.csv --labels labels.csv --task number --save-model m")
    Path("predictions.csv").unlink()
    user.run("apply m data.csv")
    errors = user.read("predictions.csv")["label"].astype(float) - total
    assert errors[60:].std() < 0.4 * total.std()


def test_the_evidence_for_a_share_is_a_gaussian_density():
    rng = np.random.default_rng(0)
    y, noise, gaps = rng.normal(size=12), 0.2, []
    for X in rng.normal(size=(3, 12, 2)):
        squares = squared_distances(X, X)
        covariance = kernel(squares, 1.5) + (noise + 1e-4) * np.eye(12)
        covariance *= y @ np.linalg.solve(covariance, y) / 12  # the best amplitude
        found = misfit(squares, y[:, None], 1.5, noise, np.ones(12))
        gaps.append(found + multivariate_normal.logpdf(y, cov=covariance))
    np.testing.assert_allclose(gaps, gaps[0])


def test_a_block_of_noise_gets_no_share_where_neighbours_differ():
    """Picks near a boundary look like that, and any noise then fits them better."""
    shares = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        pairs = np.repeat(rng.normal(size=(30, 20)), 2, axis=0) / np.sqrt(20)
        noise = rng.normal(size=(60, 6)) / np.sqrt(6)
        shares.append(block_shares([pairs, noise], np.eye(60), 60)[1])
    assert shares == [0] * 10
