"""The estimate command, and the shares behind it."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from skbayes_al.estimation import estimate_mean
from skbayes_al.labeling import Job, Session
from skbayes_al.labeling._source._parts import _split
from skbayes_al.plotting import estimates_png

RUN = "estimate data.csv --labels next.csv"


def table(user, n_rows=400, label=lambda x: np.where(x > 0.5, "yes", "no")):
    """Write data.csv, in which x gives the label away, and return it with the truth."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": [f"r{i}" for i in range(n_rows)]})
    frame["x"] = rng.normal(size=n_rows).round(5)
    frame["shop"] = rng.choice(["007", "=1+1", "all"], n_rows)
    frame.to_csv("data.csv", index=False)
    frame["label"] = label(frame["x"]).astype(str)
    user.truth = dict(zip(frame["id"], frame["label"], strict=True))
    return frame


def audit(user, n_rows=100, flags=""):
    user.run(f"suggest data.csv -n 0 --audit {n_rows} {flags}")
    return user.fill("next.csv")


def read():
    frame = pd.read_csv("estimates.csv", dtype={"part": str, "name": str})
    return frame.set_index(["part", "name"]).drop(columns="estimated_by")


def holds(row, truth):
    return row["low"] <= truth <= row["high"]


def test_shares_hold_the_truth_overall_and_per_column(user):
    frame = table(user)
    ids = audit(user)
    out = user.run(f"{RUN} --per shop --ignore shop")
    assert (
        Path("estimates.csv")
        .read_text("utf-8-sig")
        .startswith("part,name,estimate,low,high,n_audited,estimated_by\nall,no,0.")
    )
    found = read()
    parts = {"007": "007", "'=1+1": "=1+1", "all (shop)": "all"}
    assert set(found.index.levels[0]) == {"all", *parts}
    for part, value in parts.items():
        rows = frame[frame["shop"] == value]
        assert holds(found.loc[part, "yes"], (rows["label"] == "yes").mean())
        assert found.loc[part, "yes"]["n_audited"] == rows["id"].isin(ids).sum()
    whole, y = found.loc["all", "yes"], frame["label"] == "yes"
    assert holds(whole, y.mean())
    _, low, high = estimate_mean(y[frame["id"].isin(ids)], [0] * 100, [0] * 400)
    assert whole["high"] - whole["low"] < 0.6 * (high - low)
    assert f"{whole['estimate']:.1%}" in out
    assert Image.open("estimates.png").format == "PNG"
    user.run(RUN)  # it may replace its own files
    assert len(read()) == 2


def test_no_row_is_predicted_by_a_model_that_learnt_from_it(user):
    table(user, label=lambda x: np.random.default_rng(1).choice(["a", "b"], len(x)))
    audit(user)
    (session := Session(Job(Path("data.csv"), [Path("next.csv")]))).embed()
    taught, predicted, fit = [], [], session.model.fit

    class Spy:
        def __init__(self, now, rows):
            self.fit, self.task = (made := fit(now, rows)), made.task
            taught.append(set(rows))

        def predict(self, rows):
            predicted.append(set(rows))
            return self.fit.predict(rows)

    session.model.fit = Spy
    session.estimate(), session.estimate("shop")
    audited = set(np.flatnonzero(session.answers.audited))
    assert taught == [audited - rows for rows in predicted]
    assert sorted(row for rows in predicted for row in rows) == list(range(400))


def test_the_forecast_comes_about_true(user):
    table(user, 3000, lambda x: np.random.default_rng(1).choice(["a", "b"], len(x)))
    audit(user)
    out = user.run(RUN)
    n_more, points = re.search(
        r"About (\d+) more .* to (\d+) points either", out
    ).groups()
    command = re.search(f"skbayes-al suggest .* --audit {n_more}", out)[0]
    user.run(command), user.fill("next-2.csv"), user.run(f"{RUN} next-2.csv")
    row = read().iloc[0]
    assert 50 * (row["high"] - row["low"]) == pytest.approx(int(points), rel=0.1)


def test_with_no_random_rows_it_says_how_to_get_them(user):
    table(user, 1000)
    user.run("suggest data.csv --seed 3"), user.fill("next.csv")
    error = user.run(f"{RUN} --seed 3", status=1)
    assert not Path("estimates.csv").exists()
    user.run(error.splitlines()[-1].strip())
    both = f"{RUN} next-2.csv --seed 3"
    assert "Fill in the 100 rows" in user.run(both, status=1)
    user.fill("next-2.csv"), user.run(both)
    assert set(read()["n_audited"]) == {100}


def test_skipping_a_class_does_not_hide_it(user):
    frame = table(user)
    audit(user)
    rows = user.read("next.csv")
    hard = rows["label"] == "yes"
    rows.loc[hard, ["label", "status"]] = "", "skip"
    rows.to_csv("next.csv", index=False)
    Path("classes.txt").write_text("no\nyes\nmaybe")
    out = user.run(f"{RUN} --classes classes.txt")
    found = read().loc["all"]
    assert list(found.index) == ["no", "maybe", "yes"]
    for name in found.index:
        assert holds(found.loc[name], (frame["label"] == name).mean())
    assert found.loc["maybe", "high"] < 0.5
    assert set(found["n_audited"]) == {(~hard).sum()}
    assert "assume the worst case" in out and "once it has more labels" in out
    assert "more audit rows" not in out


def test_deleting_audit_rows_from_the_data_allows_for_the_worst(user):
    frame = table(user)
    ids = audit(user)
    gone = frame["id"].isin(ids[1:-1]) & (frame["label"] == "yes")
    frame[~gone].drop(columns="label").to_csv("data.csv", index=False)
    rows = user.read("next.csv")
    rows[~rows["id"].isin(frame["id"][gone])].to_csv("next.csv", index=False)
    user.run(RUN)
    assert holds(read().loc["all", "yes"], (frame["label"][~gone] == "yes").mean())


def test_appended_rows_could_have_any_label(user):
    frame = table(user)
    audit(user)
    new = pd.DataFrame({"id": [f"n{i}" for i in range(200)], "shop": "new"})
    new["x"] = 5 + np.arange(200) / 7
    pd.concat([frame.drop(columns="label"), new]).to_csv("data.csv", index=False)
    out = user.run(f"{RUN} --per shop")
    assert 200 <= int(re.search(r"not cover (\d+) rows", out)[1]) < 220
    found, n_old = read(), (frame["label"] == "yes").sum()
    whole = found.loc["all", "yes"]
    assert holds(whole, n_old / 600) and holds(whole, (n_old + 200) / 600)
    assert np.isnan(whole["estimate"]) and "No single estimate" in out
    old, rows = found.loc["007", "yes"], frame[frame["shop"] == "007"]
    assert holds(old, (rows["label"] == "yes").mean())
    assert old["high"] - old["low"] < 0.2
    assert found.loc["new", "yes"].fillna(-1).tolist() == [-1, 0, 1, 0]


def test_given_labels_count_exactly_and_bound_a_part_with_no_audit_row(user):
    frame = table(user)
    spare = Session(Job(Path("data.csv"))).now().order[-4:]  # which no audit reaches
    frame["shop"] = np.where(frame.index.isin(spare), "tiny", "rest")
    frame["known"] = frame["label"].where(
        (frame["x"] > 0) | frame.index.isin(spare), ""
    )
    frame.loc[spare[3], "known"] = ""
    frame.drop(columns="label").to_csv("data.csv", index=False)
    audit(user, 15, "--label known")
    user.run(f"{RUN} --label known --per shop")
    found, n_known = read(), (frame["known"] == "yes").sum()
    assert found.loc["all", "yes"]["low"] == pytest.approx(n_known / 400, abs=1e-6)
    assert found.loc["all", "yes"]["high"] < n_known / 400 + 0.12
    least = (frame["known"][spare] == "yes").mean()
    assert found.loc["tiny", "yes"].fillna(-1).tolist() == [-1, least, least + 0.25, 0]


def test_picks_pasted_into_a_plain_file_are_not_counted_twice(user):
    frame = table(
        user,
        1000,
        lambda x: np.random.default_rng(1).choice(["a", "b"], len(x), p=[0.7, 0.3]),
    )
    ids = audit(user, 200)
    user.label(frame["id"][(frame["label"] == "b") & ~frame["id"].isin(ids)][:150])
    user.run(f"{RUN} labels.csv")
    assert holds(read().loc["all", "b"], (frame["label"] == "b").mean())


@pytest.mark.parametrize("case", ["all", "the others", "all, and a second audit"])
def test_a_list_made_after_the_audit_is_not_counted_twice(user, case):
    table(user, 1000)
    rare = np.argsort(Session(Job(Path("data.csv"))).now().order) % 12 == 5
    frame = table(user, 1000, lambda x: np.where(rare, "b", "a"))
    listed, files, ids = frame["id"][rare], "labels.csv", audit(user, 40)
    user.label(listed[~listed.isin(ids)] if case == "the others" else listed)
    if "second" in case:
        user.run("suggest data.csv --labels next.csv labels.csv -n 0 --audit 40")
        user.fill("next-2.csv")
        files += " next-2.csv"
    user.run(f"{RUN} {files}")
    assert read().loc["all", "b"]["estimate"] < rare.mean() + 0.025


def test_predictions_are_not_counted_as_labels(user):
    table(user)
    user.run("suggest data.csv"), user.fill("next.csv")
    user.run("predict data.csv --labels next.csv")
    error = user.run("estimate predictions.csv --label label", status=1)
    assert "a model's predictions" in error


def test_with_only_skipped_rows_left_the_labels_give_limits(user):
    frame = table(user)
    lines = frame[["id", "label"]].assign(status="")
    lines.loc[:3, ["label", "status"]] = "", "skip"
    lines.to_csv("next.csv", index=False)
    user.run(RUN)
    row, n_known = read().loc["all", "yes"], (lines["label"] == "yes").sum()
    assert [row["low"], row["high"]] == [n_known / 400, (n_known + 4) / 400]


def test_a_large_group_counts_even_if_the_audit_misses_it(user):
    frame = table(user, 1000, lambda x: np.where(np.arange(1000) < 200, "yes", "no"))
    frame["buyer"] = np.arange(1000).clip(199) // 2
    frame.drop(columns="label").to_csv("data.csv", index=False)
    assert {user.truth[name] for name in audit(user, flags="--group buyer")} == {"no"}
    Path("classes.txt").write_text("yes\nno")
    user.run(f"{RUN} --group buyer --classes classes.txt")
    assert holds(read().loc["all", "yes"], 0.2)


def test_a_mean_of_few_or_very_skewed_numbers_says_so(user):
    rng = np.random.default_rng(0)
    table(user, label=lambda x: rng.lognormal(0, 2, len(x)))
    audit(user, 24, "--task number")
    out = user.run(f"{RUN} --task number --per shop")
    assert "far from the rest" in out and "until it has 10 audit rows" in out
    assert (read()["low"].isna() == (read()["n_audited"] < 10)).all()


def test_a_table_with_every_label_is_counted(user):
    (frame := table(user)).rename(columns={"label": "y"}).to_csv(
        "data.csv", index=False
    )
    assert "counted exactly" in user.run("estimate data.csv --label y")
    assert set(read().loc["all", "yes"][:3]) == {(frame["label"] == "yes").mean()}


def test_tags(user):
    frame = table(user, label=lambda x: np.select([x > 1, x > 0], ["a;b", "a"], ";"))
    audit(user, flags="--task tags")
    user.run(f"{RUN} --task tags")
    assert holds(read().loc["all", "a"], (frame["x"] > 0).mean())
    assert holds(read().loc["all", "b"], (frame["x"] > 1).mean())


def test_a_mean_has_an_interval_only_while_every_audit_row_has_a_number(user):
    frame = table(user, label=lambda x: 100 + 10 * x)
    audit(user, flags="--task number")
    user.run(f"{RUN} --task number --keep x")
    row = read().loc["all", "mean"]
    assert holds(row, 100 + 10 * frame["x"].mean())
    assert row["high"] - row["low"] < 2  # the audit alone gives 3.4
    rows = user.read("next.csv")
    rows.loc[5, "label"] = ""
    rows.to_csv("next.csv", index=False)
    assert "could hold any number" in user.run(f"{RUN} --task number --per shop")
    assert read()["low"].isna().sum() == 2
    assert read()["estimate"].notna().all()


def test_a_search_estimates_from_its_random_rows(user):
    frame = table(user)
    user.run("suggest data.csv --find yes -n 60"), user.fill("next.csv")
    out = user.run(f"{RUN} --find yes")
    row = read().loc["all", "yes"]
    assert holds(row, (frame["label"] == "yes").mean()) and row["n_audited"] == 60
    user.run(re.search("skbayes-al suggest .*", out)[0]), user.fill("next-2.csv")
    user.run(f"{RUN} next-2.csv --find yes")
    assert read().loc["all", "yes"]["n_audited"] > 60


def test_whole_groups_widen_the_interval(user):
    frame = table(user, 1000).assign(patient=np.arange(1000) // 20)
    sick = np.random.default_rng(0).random(50) < 0.5
    user.truth = dict(zip(frame["id"], sick[frame["patient"]].astype(str), strict=True))
    frame.drop(columns="label").to_csv("data.csv", index=False)
    audit(user, flags="--group patient")
    user.run(f"{RUN} --group patient")
    row = read().loc["all", "True"]
    assert row["high"] - row["low"] > 0.45  # ten patients, not a hundred rows


def test_a_folder_gets_no_figure_among_its_images(user):
    user.photos()
    user.run("suggest photos -n 0 --audit 3"), user.fill("next.csv")
    run = "estimate photos --labels next.csv"
    assert "is a folder" in user.run(f"{run} --per x", status=1)
    assert "No figure" in user.run(f"{run} --out photos/shares.csv")
    assert not Path("photos/shares.png").exists()


def test_nobodys_work_is_overwritten(user):
    table(user), audit(user, 20)
    Path("estimates.png").write_text("mine")
    assert "No figure" in user.run(RUN)
    edited = Path("estimates.csv").read_bytes() + b"ask Ann about these\n"
    Path("estimates.csv").write_bytes(edited)
    Path("other.csv").write_text("a,b\n1,2\n")
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    for name in ("estimates.csv", "data.csv", "next.csv", "other.csv", "new.xlsx"):
        assert name in user.run(f"{RUN} --out {name}", status=1)
    assert before == {path: path.read_bytes() for path in Path().glob("*.*")}


def test_a_column_that_will_not_do_is_refused(user):
    table(user)
    assert "no such column" in user.run("estimate data.csv --per y", status=1)
    assert "the limit is 100" in user.run("estimate data.csv --per id", status=1)


@pytest.mark.parametrize(
    ("cells", "parts"),
    [
        (
            ["2024-01-31T23:30:00-05:00", "2024/2/1", ""],
            ["2024-01", "2024-02", "(empty)"],
        ),
        (["01/02/2024", "13/03/2024 10:00"], ["2024-02", "2024-03"]),
        (["01/02/24", "03/13/24"], ["2024-01", "2024-03"]),
        (["24-01-15", "24-03-02"], ["24-01-15", "24-03-02"]),
        (["24-01-15", "24-02-02", "24-03-09"], ["2024-01", "2024-02", "2024-03"]),
        (["15/01/24", "02/02/24", "09/03/24"], ["2024-01", "2024-02", "2024-03"]),
        (["3.10.12", "3.11.10"], ["3.10.12", "3.11.10"]),
        (["20240131", "20240201"], ["2024-01", "2024-02"]),
        (["Dec 2023", "April 2024"], ["2023-12", "2024-04"]),
        (["01/02/2024", "01/03/2024"], ["01/02/2024", "01/03/2024"]),
        (
            ["Mon, 4 Mar 2024", "April 5, 2024", "6-May-24"],
            ["2024-03", "2024-04", "2024-05"],
        ),
        (["1.2.3", "1.10.0"], ["1.2.3", "1.10.0"]),
        (["Jan", "Feb", "April"], ["Jan", "Feb", "April"]),
        (["-5", "2.5", "10"], ["-5", "2.5", "10"]),
        (["Week 9", "week 10"], ["Week 9", "week 10"]),
    ],
)
def test_parts_are_named_and_sorted(cells, parts):
    found = _split(pd.Series(cells[::-1]), "column")
    assert found.names == parts
    assert found.codes.tolist() == list(range(len(cells)))[::-1]


def test_many_months_go_by_year():
    days = pd.Series(pd.date_range("2001-01-01", "2012-12-31").astype(str))
    assert _split(days, "day").names == [str(year) for year in range(2001, 2013)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_parts", "is_time"), [(0, False), (100, False), (30, True)])
def test_the_figure_stays_small_with_any_names(n_parts, is_time):
    names = [
        "北京",
        "$\\bad$",
        "\U000f0000",
        *(f"{'x' * 90}{i}{'y' * 90}" for i in range(60)),
    ]
    index = pd.MultiIndex.from_product([["all", *map(str, range(n_parts))], names])
    frame = pd.DataFrame({"estimate": 0.2, "low": 0.1, "high": 0.3}, index)
    frame = frame.reset_index(names=["part", "name"])
    content = estimates_png(frame, True, "月" * bool(n_parts), is_time)
    assert max(Image.open(io.BytesIO(content)).size) < 3200
