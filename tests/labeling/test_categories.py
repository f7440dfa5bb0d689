"""Categories that look like gaps, or like numbers."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, Notes, open_source
from skbayes_al.labeling._source._columns import CATEGORY, NUMBER, read_columns

KIND = np.arange(60) % 3
LABELS = np.where(KIND == 0, "yes", "no")


def trained(user, name, values):
    frame = pd.DataFrame({name: np.array(values)[KIND]})
    frame["amount"] = np.random.default_rng(0).normal(50, 7, 60).round(1)
    frame.assign(label=[*LABELS[:30], *[""] * 30]).to_csv("data.csv", index=False)
    user.run("predict data.csv --label label --save-model m.pkl")
    assert user.read("predictions.csv")["label"].tolist() == LABELS.tolist()
    return pickle.loads(Path("m.pkl").read_bytes())


@pytest.mark.parametrize("gaps", [["None", ""], ["NA", ""], ["null", "N/A"]])
def test_a_word_for_nothing_is_not_an_empty_cell(user, gaps):
    model = trained(user, "plan", [*gaps, "Gold"])
    for options in ({}, {"na_values": [""]}):
        table = pd.read_csv("data.csv", keep_default_na=False, **options)
        assert model.predict(table).tolist() == LABELS.tolist()
    with pytest.warns(UserWarning, match="'plan'.*keep_default_na=False"):
        found = model.predict(pd.read_csv("data.csv"))
    assert set(found[KIND == 2]) == {"no"}


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("area", ["01234", "02115", "90210"]),
        ("code", ["1234", "2115", "90210"]),
        ("Billing ZIP", ["10002", "10001", "90210"]),
    ],
)
def test_postcodes_are_categories_however_pandas_reads_them(user, name, values):
    model = trained(user, name, values)
    assert model.predict(pd.read_csv("data.csv")).tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("shop", ["007", "012", "120"], CATEGORY),
        ("errorCode", ["404", "500", ""], CATEGORY),
        ("lines_of_code", ["404", "500", "12"], NUMBER),
        ("zip_size", ["404", "500", "12"], NUMBER),
        ("dose", ["0", "0.5", "01.5"], NUMBER),
        ("age", [f"{x:02}" for x in range(1, 80, 4)], NUMBER),
        ("departs", [f"{x:02}30" for x in range(20)], NUMBER),
        ("area", [f"{x:02}345" for x in range(20)], CATEGORY),
        ("appVersion", ["1.2.10", "1.3.10", "2.1.15"], CATEGORY),
        ("iOS", ["17.1.2", "16.5.1", "15.7.9"], CATEGORY),
    ],
)
def test_which_numbers_are_codes(tmp_path, name, values, role):
    frame = pd.DataFrame({"id": range(60), name: np.resize(values, 60)})
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    columns = read_columns(open_source(Job(path), Notes()), Notes())
    assert columns.by_role[role] == [name]


def test_rare_words_beside_none_are_not_said_to_be_lost(tmp_path):
    frame = pd.DataFrame({"id": range(40), "extra": ["None"] * 38 + ["Shed"] * 2})
    frame.to_csv(path := tmp_path / "data.csv", index=False)
    columns = read_columns(open_source(Job(path), Notes()), notes := Notes())
    assert columns.by_role[CATEGORY] == ["extra"]
    assert not list(notes)
