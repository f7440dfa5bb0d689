"""--task number with --find max or min."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from skbayes_al.labeling import Best, Job, Session
from skbayes_al.labeling._claims import _best

FLAGS = "data.csv --task number --find"


def hill(user, n_rows=300, noise=0.02):
    """Write data.csv, whose numbers have one peak."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (n_rows, 2)).round(4)
    y = (10 - 4 * ((X - 0.3) ** 2).sum(axis=1) + rng.normal(0, noise, n_rows)).round(3)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(
        id=[*map("r{}".format, range(n_rows))]
    )
    frame.to_csv("data.csv", index=False)
    user.truth = dict(zip(frame["id"], y, strict=True))
    return frame


def session_of(extreme="max", labels=("labels.csv",)):
    job = Job(Path("data.csv"), [*map(Path, labels)], task="number", find=extreme)
    (session := Session(job)).embed()
    session.refit()
    return session


@pytest.mark.parametrize(("extreme", "word"), [("max", "Highest"), ("min", "Lowest")])
def test_the_printed_commands_lead_to_the_best_row(user, extreme, word):
    hill(user)
    line, asked = f"suggest {FLAGS} {extreme} -n 10", []
    for name in ("next.csv", "next-2.csv", "next-3.csv", "next-4.csv"):
        output = user.run(line)
        asked += user.fill(name)
        assert set(user.read(name)["status"]) == {""}
        line = re.search(r"  (skbayes-al suggest .*)", output)[1]
    assert len(set(asked)) == 40 and "audit" not in output and "settled" not in output
    predict = re.search(r"  (skbayes-al predict .*)", output)[1]
    output = user.run(f"{predict} --save-model m.pkl")
    best = (max if extreme == "max" else min)(user.truth, key=user.truth.get)
    assert f"{word} so far: {user.truth[best]}, in row '{best}', of 40 read" in output
    assert "260 unread rows" in output and "not a guarantee" in output
    assert "stop" not in output and f"{word.lower()} first" in output
    user.run("apply m.pkl data.csv --out again.csv")
    for name in ("predictions.csv", "again.csv"):
        labels = pd.read_csv(name)["label"] * (1 if extreme == "max" else -1)
        assert len(labels) == 300 and labels.is_monotonic_decreasing


def test_the_chance_falls_when_the_peak_has_been_read(user):
    hill(user)
    ranked = sorted(user.truth, key=user.truth.get)
    user.label(ranked[:270:6])
    assert session_of().best().chance > 0.9
    user.label(ranked[:270:6] + ranked[-20:])
    assert session_of().best().chance < 0.1


def test_skipped_rows_are_unread_and_audit_rows_are_read(user):
    hill(user)
    ranked = sorted(user.truth, key=user.truth.get)
    user.label(ranked[:270:6] + ranked[-20:])
    rows = user.read("labels.csv").assign(status="")
    rows.loc[rows.index[-10:], "status"] = "skip"
    rows.to_csv("labels.csv", index=False)
    best = session_of().best()
    assert float(best.label) == user.truth[ranked[-11]] and best.chance > 0.9
    assert best.unread == "245 unread rows (10 skipped)"
    rows.replace("skip", "audit").to_csv("labels.csv", index=False)
    assert float(session_of().best().label) == user.truth[ranked[-1]]


def test_copies_count_once_and_the_files_order_not_at_all(user):
    frame = hill(user, noise=1)
    frame = frame.assign(c=frame["a"] + 1, d=frame["b"] + 1, e=frame["a"] * 2)
    frame.assign(f=frame["b"] * 2).to_csv("data.csv", index=False)
    user.label([*sorted(user.truth, key=user.truth.get)[1::5], "r0"])
    frame = pd.read_csv("data.csv")
    first = (session := session_of()).best()
    picks = [session.source.ids[row] for row in session.suggest(5)]
    frame.sort_values("a").to_csv("data.csv", index=False)
    user.read("labels.csv")[::-1].to_csv("labels.csv", index=False)
    assert 0.05 < first.chance < 0.99
    session = session_of()
    assert session.best().chance == pytest.approx(first.chance, 1e-3)
    assert [session.source.ids[row] for row in session.suggest(5)] == picks

    twins = frame[frame["id"].isin([picks[0], "r0"])]
    pd.concat([frame, twins.assign(id=["twin1", "twin2"])]).to_csv(
        "data.csv", index=False
    )
    session, seen = session_of(), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_best, "chance_to_beat", lambda *given: seen.append(given[2]))
        best = session.best()
    assert (best.n_read, best.n_unread) == (first.n_read, first.n_unread + 1)
    assert len(seen[0]) == first.n_unread


class Level:
    """Every row has the same unknown level, N(0, 1), and noise of its own."""

    def __init__(self, noise):
        self.noise, self.most_rows = noise, 0

    def predict_samples(self, X, n_samples):
        self.most_rows = max(self.most_rows, len(X))
        # Spread evenly over any stretch of the draws, so that few of them will do.
        levels = stats.norm.ppf((0.5 + np.arange(n_samples) * (5**0.5 - 1) / 2) % 1)
        return levels[:, None] + X[:, 0]

    def predict_variance(self, X):
        return np.ones(len(X)), np.full(len(X), self.noise**2)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("decimals", [0, 1, 9])
def test_the_chance_matches_a_simulation_of_rounded_labels(sign, decimals, monkeypatch):
    monkeypatch.setattr(_best, "_ROWS_AT_ONCE", 16)
    rng, model = np.random.default_rng(0), Level(0.5)
    X = rng.normal(0, 0.3, (50, 1))
    read = sign * np.array([-1.0, 0.123456789, 1.3456789, 2]).round(decimals)
    errors = rng.normal(size=(40_000, 1)) + rng.normal(0, 0.5, (40_000, 50))
    labels = X[:, 0] + rng.lognormal(np.log(0.7), 1, (40_000, 1)) * errors
    expected = ((sign * labels.round(decimals)).max(axis=1) > 2).mean()
    chance = _best.chance_to_beat(model, X, np.arange(50), read, sign)
    assert chance == pytest.approx(expected, abs=0.015) and model.most_rows == 16


@pytest.mark.parametrize(
    ("chance", "odds"),
    [(0, "under 10%"), (0.11, "about 10%"), (0.42, "about 40%"), (1, "over 90%")],
)
def test_the_chance_is_never_given_as_certain(chance, odds):
    assert Best("max", (0,), "1", 10, 5, 0, chance=chance).chance_text == odds


def test_where_no_chance_can_be_given(user):
    hill(user, 40)
    ids, line = list(user.truth), f"suggest {FLAGS} max --labels labels.csv"
    user.label(ids[:5])
    assert "once there are 10 labels" in user.run(line)
    user.truth["r3"] *= 1000
    user.label(ids[:20])
    output = user.run(line)
    assert "in row 'r3'" in output and "not a typo" in output and "%" not in output
    user.truth = dict.fromkeys(ids, 5)
    user.label(ids[:12])
    output = user.run(line)
    assert "in rows 'r0', 'r1', 'r2'" in output and "two labels differ" in output
    user.truth["r7"] = 6
    user.label(ids)
    output = user.run(line)
    assert "Highest: 6, in row 'r7'" in output and "Every row has been read" in output


@pytest.mark.parametrize(("extreme", "sign"), [("max", 1), ("min", -1)])
@pytest.mark.parametrize("typos", [[45], [9000, 8000]])
def test_no_chance_of_beating_a_label_that_the_model_discounts(
    user, extreme, sign, typos
):
    hill(user)
    ids = list(user.truth)[:30]
    user.truth |= dict(zip(ids, typos, strict=False))
    user.truth = {name: sign * value for name, value in user.truth.items()}
    user.label(ids)
    output = user.run(f"suggest {FLAGS} {extreme} --labels labels.csv")
    assert "not a typo" in output and "%" not in output


def test_the_gap_to_a_first_hit_is_not_the_labels_unit():
    assert _best._step(np.array([0, 0, 0, 39.1])) == pytest.approx(0.1)
    assert _best._step(np.array([0, 0, 1.0])) == 1
    assert _best._step(np.array([5, 20, 30.0])) == 5


@pytest.mark.parametrize("unread", ["known", "blank", "zero", "the labels"])
def test_a_search_uses_a_column_that_orders_the_labels(user, unread):
    frame = hill(user).assign(speed=np.geomspace(1.5, 30, 300))
    user.truth = dict(zip(frame["id"], frame["speed"] ** 2, strict=True))
    user.label(ids := list(user.truth)[:240:8])
    if unread == "the labels":
        frame["speed"] **= 2
    elif unread != "known":
        frame.loc[~frame["id"].isin(ids), "speed"] = 0 if unread == "zero" else np.nan
    frame.to_csv("data.csv", index=False)
    output = user.run(f"suggest {FLAGS} max --labels labels.csv -n 3")
    assert ("speed is left out" in output) == (unread != "known")
    if unread == "known":
        assert min(map(user.truth.get, user.fill("next.csv"))) > user.truth[ids[-1]]
        line = "predict data.csv --task number --labels labels.csv"
        assert "speed is left out" not in user.run(line)


@pytest.mark.parametrize("unit", [1e-9, 1e-40])
def test_tiny_numbers_are_not_written_as_zero(user, unit):
    hill(user)
    user.truth = {name: value * unit for name, value in user.truth.items()}
    user.label(list(user.truth)[:30])
    user.run(f"predict {FLAGS} max --labels labels.csv")
    rows = user.read("predictions.csv")
    top = rows.query("source == 'model'").iloc[0][["low", "label", "high"]].map(float)
    assert 9 < top["low"] / unit < top["label"] / unit < top["high"] / unit < 11


def test_a_label_that_may_be_the_limit_is_pointed_out(user):
    hill(user)
    user.label(ids := list(user.truth)[:30])
    line = f"predict {FLAGS} max --labels labels.csv"
    assert "limit" not in user.run(line)
    user.truth = {name: min(round(x), 8) for name, x in user.truth.items()}
    user.label(ids)
    assert "If 8 is the limit, no row is better" in user.run(line)


def test_rows_kept_for_audits_are_picked_too(user):
    hill(user)
    user.label(list(user.truth)[:30])
    session = session_of()
    assert np.isin(session.suggest(60), session.reserved_for_audits).any()


def test_an_audit_review_and_estimate_keep_the_flag(user):
    hill(user)
    user.label(list(user.truth)[:30])
    error = user.run(f"estimate {FLAGS} min --labels labels.csv", 1)
    output = user.run(error.splitlines()[-1].strip())
    assert set(user.read("next.csv")["status"]) == {"audit"}
    user.fill("next.csv")
    line = re.search(r"  (skbayes-al estimate .*--find min)", output)[1]
    assert "This estimates the mean" in user.run(line)
    output = user.run(line.replace("estimate", "review"))
    output = user.run(re.search(r"  (skbayes-al predict .*)", output)[1])
    assert "Lowest so far" in output and "Average error" in output


@pytest.mark.parametrize("command", ["suggest", "predict", "review", "estimate"])
def test_mistaken_flags(user, command):
    hill(user, 30)
    user.label(list(user.truth)[:12])
    line = f"{command} data.csv --labels labels.csv --find"
    assert "add --task number" in user.run(f"{line} max", 1)
    assert "add --task number" in user.run(f"{line} MAX", 1)
    assert "takes max or min; got 'foo'" in user.run(f"{line} foo --task number", 1)


def test_numbers_are_not_references(user):
    hill(user, 30)
    user.label(list(user.truth)[:12])
    line = f"predict {FLAGS} max --labels labels.csv --out a.ris"
    assert "these are numbers" in user.run(line, 1)


def test_a_class_may_be_named_max(user):
    user.messages()
    Path("classes.txt").write_text("Max\nrex\n")
    output = user.run("suggest data.csv --find max --classes classes.txt")
    assert "Found 0 rows of 'Max'" in output


def test_the_flags_value_changes_no_label(user):
    hill(user, 30).assign(y=["1", "-1"] * 6 + [""] * 18).to_csv("data.csv", index=False)
    output = user.run(f"suggest {FLAGS} min --label y")
    assert "Lowest so far: -1" in output and "is a class" not in output


@pytest.mark.parametrize("kind", ["pixels", "text", "text, columns and groups"])
def test_other_kinds_of_data(user, kind):
    data = "photos" if kind == "pixels" else "data.csv"
    frame = user.photos(30) if kind == "pixels" else user.messages(60)
    if "groups" in kind:
        extra = {"size": np.arange(60) % 7 * 1.5, "lab": np.arange(60) // 4}
        frame.assign(**extra).to_csv(data, index=False)
        data += " --group lab"
    values = {"card": 10, "loan": 20, "NA": 30, "red": 10, "blue": 30}
    kinds = enumerate(user.truth.items())
    user.truth = {name: values[label] + i % 5 / 4 for i, (name, label) in kinds}
    user.label(list(user.truth)[:14])
    line = f"suggest {data} --labels labels.csv --task number --find min -n 3"
    assert "Chance of a better one" in user.run(line)
    assert max(map(user.truth.get, user.fill("next.csv"))) < 12
