"""Dates as people write them, as features, and in a saved model."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, Notes, open_source
from skbayes_al.labeling._source._columns import DATE, read_columns
from skbayes_al.labeling._source._date_steps import DateFeatures, as_days
from skbayes_al.labeling._source._dates import find_dates
from skbayes_al.labeling._source._leaks import find_leaks

N = 300
RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("2023") + pd.to_timedelta(RNG.integers(730, size=N), "D"))
TIMES = DAYS + pd.to_timedelta(RNG.integers(1440, size=N), "min")
NOISE = RNG.random(N).round(3)
SERIALS = (TIMES - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)
SECONDS = (TIMES - pd.Timestamp("1970")) // pd.Timedelta(seconds=1)


def read(cells, name="sent"):
    return find_dates(name, pd.Series(cells).astype(str))


def weekend(dates):
    return np.where(dates.dt.day_of_week >= 5, "weekend", "weekday")


def write(labels, n_labels=100, **columns):
    known = np.where(np.arange(len(labels)) < n_labels, labels, "")
    pd.DataFrame({**columns, "label": known}).to_csv("data.csv", index=False)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%y", "%d/%m/%y", "%y-%m-%d"),
        *("%Y%m%d", "%d %B %Y", "%b. %dth, %Y", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y"),
        *("%Y. %m. %d.", "%Y年%m月%d日", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S.%fZ"),
        *("%Y-%m-%dT%H:%M:%S-08:00", "%Y-%m-%d %H:%M:%S UTC", "%Y%m%dT%H%M%S"),
        *("%m/%d/%Y %I:%M %p", "%a, %d %b %Y %H:%M:%S +0530 (IST)", "%d%b%Y:%H:%M:%S"),
        *("%a %b %d %H:%M:%S +0000 %Y", "%B %d, %Y at %I:%M%p", "%d.%m.%Y, %H:%M"),
    ],
)
def test_each_way_to_write_a_date_gives_the_local_time(form):
    dates = TIMES if "%M" in form else DAYS
    np.testing.assert_array_equal(read([f"{x:{form}}" for x in dates]).real, dates)


@pytest.mark.parametrize("cells", [SERIALS, SECONDS, 1000 * SECONDS])
def test_counts_of_days_or_seconds_are_dates_only_under_such_a_name(cells):
    for name in ("orderDate", "closed_at"):
        np.testing.assert_array_equal(read(cells, name).real, TIMES)
    assert read(SERIALS, "price") is read(SERIALS, "year_to_date") is None
    for name in ("price", "update_size", "lifetime_value", "time_spent"):
        assert read(SECONDS, name) is read(1001 * SECONDS, name) is None


def test_dates_as_pandas_writes_them_to_json_need_no_such_name():
    np.testing.assert_array_equal(read(1000 * SECONDS, "sent").real, TIMES)


@pytest.mark.parametrize(
    "cells",
    [
        ["1.2.3", "1.10.0", "2.0.1"],
        ["555-12-3456", "555-10-1234"],
        ["2023-24", "2024-25"],
        [f"2024-03-{day} 10:00 disk is full" for day in range(10, 30)],
        ["2024-03-01", *range(30000, 30040)],
        ["10:30", "11:45"],
        ["10 12 14", "11 13 15"],
    ],
)
def test_what_only_looks_like_dates(cells):
    assert read(cells) is None


def test_gaps_placeholders_and_remarks_are_empty():
    gaps = ["", "NULL", "NaT", "1900-01-01", "9999-12-31", "0000-00-00", "1/0/1900"]
    dates = read([*gaps, "31/02/2024", *["open"] * N, *DAYS.dt.strftime("%d/%m/%Y")])
    assert np.isnat(dates.real[:-N]).all() and (dates.real[-N:] == DAYS).all()
    assert dates.odd.tolist() == [False] * len(gaps) + [True] * (N + 1) + [False] * N


@pytest.mark.parametrize(
    "cells",
    [
        ["01/02/2024", "03.04.2024"],
        [f"01/{month:02}/{year}" for month in range(1, 13) for year in range(18, 25)],
        [*DAYS[:150].dt.strftime("%d/%m/%Y"), *DAYS[150:].dt.strftime("%m/%d/%Y")],
        ["2024-03-05", "13/03/2024"],
        [*(f"2024-{month:02}-01" for month in range(1, 13)), "13/03/2024"],
    ],
)
def test_the_order_of_day_and_month_is_not_guessed(cells):
    assert not read(cells).is_clear


@pytest.mark.parametrize("form", ["{0.day}/{0.month}/{0.year}", "{0:%Y-%d-%m}"])
def test_a_column_that_a_spreadsheet_half_converted(form):
    cells = [form.format(x) if x.day <= 12 else f"{x:%d/%m/%Y}" for x in DAYS]
    np.testing.assert_array_equal(read([*cells, "2024-05-20"]).real[:N], DAYS)
    cells = np.where(NOISE < 0.5, DAYS.astype(str), DAYS.dt.strftime("%d/%m/%Y"))
    np.testing.assert_array_equal(read(cells).real, DAYS)


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_stored_timestamps(tmp_path, kind):
    pytest.importorskip({"parquet": "pyarrow", "xlsx": "openpyxl"}[kind])
    frame, path = pd.DataFrame({"a": TIMES, "b": DAYS.dt.date}), tmp_path / f"t.{kind}"
    if kind == "xlsx":
        frame.to_excel(path, index=False)
    else:
        frame.assign(a=TIMES.dt.tz_localize("+09:00")).to_parquet(path)
    found = read_columns(open_source(Job(path), Notes()), Notes()).frame
    assert (found["a"] == TIMES).all() and (found["b"] == DAYS).all()


@pytest.mark.parametrize(
    "labels",
    [
        weekend(DAYS),
        DAYS.dt.month.between(4, 9),
        DAYS > "2024-03",
        TIMES.dt.hour.between(8, 17),
    ],
    ids=["weekday", "season", "trend", "time"],
)
def test_a_label_that_follows_the_date_is_learnt(user, labels):
    write(labels := np.asarray(labels).astype(str), size=NOISE, sent=TIMES)
    assert "Dates: sent" in user.run("predict data.csv --label label")
    assert (user.read("predictions.csv")["label"] == labels)[100:].mean() > 0.88


def test_unclear_dates_are_left_out_with_the_cure(user):
    write(weekend(DAYS), size=NOISE, sent=DAYS.dt.strftime("01/%m/%Y"))
    output = user.run("suggest data.csv")
    assert "Not used (ambiguous dates): sent" in output
    assert "Write the dates like 2024-03-31" in output


@pytest.mark.parametrize("form", ["1403/%m/%d %H:%M", "%d. Dezember %Y"])
def test_dates_that_cannot_be_read_are_not_taken_for_text(user, form):
    write(weekend(DAYS), size=NOISE, sent=TIMES.dt.strftime(form))
    assert "another calendar, language or form): sent" in user.run("suggest data.csv")


def test_later_dates_fall_among_the_earlier_ones():
    days = as_days(TIMES[TIMES < "2023-07"].to_numpy())[:, None]
    step = DateFeatures().fit(days)
    last = days.max(keepdims=True)
    np.testing.assert_allclose(
        step.transform(last + 70), step.transform(last), atol=1e-5
    )


@pytest.mark.parametrize(
    ("cells", "is_leak"),
    [
        (DAYS.astype(str).where(NOISE < 0.3, ""), True),
        (DAYS.astype(str).where(NOISE > 0.3, "9999-12-31"), True),
        (np.array(["2024-01-02", "2024-01-03"])[1 * (NOISE < 0.3)], False),
        (DAYS.astype(str).where(np.arange(N) % 2 == 0, ""), False),
    ],
)
def test_a_date_that_is_filled_in_after_the_outcome_is_a_leak(user, cells, is_leak):
    labels = np.array(["a", "b", "c"], dtype=object)[np.digitize(NOISE, [0.3, 0.65])]
    write(labels, size=NOISE[::-1], closed=cells)
    data = open_source(job := Job(Path("data.csv")), Notes())
    columns = read_columns(data, Notes())
    assert columns.by_role[DATE] == ["closed"]
    assert list(find_leaks(job, columns, labels, str.split)) == ["closed"] * is_leak


def saved(user, form):
    write(weekend(DAYS), size=NOISE, sent=TIMES.dt.strftime(form))
    user.run("predict data.csv --label label --save-model m.pkl")
    return pickle.loads(Path("m.pkl").read_bytes())


def applied(user, cells, status=0):
    pd.DataFrame({"size": NOISE[: len(cells)], "sent": cells}).to_csv("new.csv")
    Path("out.csv").unlink(missing_ok=True)
    return user.run("apply m.pkl new.csv --out out.csv", status)


def test_the_saved_pipeline_takes_dates_of_any_type(user):
    model = saved(user, "%d/%m/%Y")
    frame = pd.read_csv("data.csv")
    expected = model.predict_proba(frame)
    for cells in (
        DAYS,
        DAYS.dt.date,
        DAYS.dt.tz_localize("+09:00"),
        DAYS.dt.strftime("%Y%m%d").astype(int),
    ):
        np.testing.assert_allclose(
            model.predict_proba(frame.assign(sent=cells)), expected
        )
    early = (DAYS.dt.day <= 12).to_numpy()
    np.testing.assert_allclose(model.predict_proba(frame[early]), expected[early])
    with pytest.warns(UserWarning, match="month first, and had the day first"):
        found = model.predict_proba(frame.assign(sent=DAYS.dt.strftime("%m/%d/%Y")))
    np.testing.assert_allclose(found, expected)
    with pytest.warns(UserWarning, match="no clear date, such as 'soon'"):
        model.predict(frame.assign(sent="soon"))


@pytest.mark.parametrize(("n_texts", "has_copies"), [(200, True), (5, False)])
def test_a_date_parts_copies_only_of_templates(user, n_texts, has_copies):
    texts = [f"the disk of server {i % n_texts} is full" for i in range(N)]
    write(weekend(DAYS), text=texts, sent=TIMES)
    assert ("Exact copies" in user.run("suggest data.csv")) == has_copies


def test_later_dates_raise_no_alarm_and_lost_ones_do(user):
    saved(user, "%Y-%m-%d %H:%M")
    week = pd.Series(pd.date_range("2031-03-03", "2031-03-10", N)).dt.floor("s")
    assert "unlike" not in applied(user, week)
    assert (user.read("out.csv")["label"] == weekend(week)).mean() > 0.95
    assert "'sent' has lost its times" in applied(user, week.dt.date)
    assert "'sent' has no date in 100%" in applied(user, [""] * N)
    assert "like 2024-03-31" in applied(user, week.dt.strftime("%d/%m/%Y"), 1)


def test_apply_reads_unclear_dates_in_the_old_order_and_says_so(user):
    saved(user, "%d/%m/%Y")
    week = pd.Series(pd.date_range("2031-03-03", periods=7))
    later = week + pd.Timedelta(days=14)
    for dates, form in [(week, "%d/%m/%Y"), (later, "%m/%d/%Y")]:
        output = applied(user, dates.dt.strftime(form))
        assert ("read with the day first" in output) == (dates is week)
        assert user.read("out.csv")["label"].tolist() == weekend(dates).tolist()
