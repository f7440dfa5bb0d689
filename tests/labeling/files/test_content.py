"""Labels never go to other rows than those that their file shows."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al._tables import read_table
from skbayes_al.labeling import (
    Job,
    Notes,
    find_typing,
    open_source,
    write_label_studio,
    write_rows,
)
from skbayes_al.labeling._source._headers import shown_columns

WEEK_1 = "id,text\n1,I lost my card today\n2,I need a loan please\n3,close my account\n"
WEEK_2 = "id,text\n1,can I borrow more\n2,my card was stolen\n3,repayment is late\n"
FILLED = (
    "id,label,status,text\n1,card,,I lost my card today\n2,loan,,I need a loan please\n"
)


@pytest.fixture
def read(read_labels):
    def read(data, labels, **flags):
        return read_labels([labels], open_source(Job(data, **flags), Notes()))

    return read


@pytest.fixture
def misfit(read):
    """A function that returns why a labels file is refused for some data."""

    def misfit(*files):
        with pytest.raises(ValueError) as caught:
            read(*files)
        return str(caught.value)

    return misfit


def filled(frame):
    """Return the rows as suggest writes them, with labels."""
    ids = {"id": frame.index + 1, "label": "a", "status": ""}
    return pd.concat([pd.DataFrame(ids, frame.index), frame], axis=1).to_csv(
        index=False
    )


@pytest.mark.parametrize(
    "labels",
    [
        FILLED,
        FILLED.upper().replace(",", ";"),
        "text,id,label\nI lost my card today,1,card\n",
        FILLED.replace("status", "suggested"),
        '{"id": 1, "label": "card", "text": "I lost my card today"}\n',
    ],
)
def test_last_week_s_labels_do_not_fit(save, labels, read, misfit):
    path = save(labels, "labels")
    assert read(save(WEEK_1), path).label
    why = misfit(save(WEEK_2), path)
    assert "wrong rows" in why and "'can I borrow more'" in why


def test_last_week_s_labels_with_a_row_too_many_are_refused(save, read):
    path = save(FILLED + "9,card,,not in this week's table\n", "labels")
    with pytest.raises(ValueError, match="wrong rows"):
        read(save(WEEK_2), path)


@pytest.mark.parametrize("minimal", [False, True])
def test_nor_do_last_week_s_tasks(save, tmp_path, minimal, read, misfit):
    frame = read_table(save(FILLED)).frame
    write_label_studio(path := tmp_path / "t.json", frame, ["a"], text_column="text")
    result = {"from_name": "label", "value": {"choices": ["a"]}}
    tasks = [
        task["data"] | {"label": "a"}
        if minimal
        else task | {"annotations": [{"result": [result]}]}
        for task in json.loads(path.read_text())
    ]
    path.write_text(json.dumps(tasks))
    assert read(save(WEEK_1), path).label
    assert "wrong rows" in misfit(save(WEEK_2), path)


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("I lost my card today", "I lsot my crad today"),
        ("It's late - again", "IT\u2019S  LATE \u2013 AGAIN"),
        ("café crème", "cafÃ© crÃ¨me"),
        ("café crème", "caf? cr?me"),
        ("猫が好き", "????"),
        ("猫が好き", "猫が好き".encode().decode("cp1252", "replace")),
        ("- my card", "'- my card"),
        ("=my card", "#NAME?"),
        ("anything", ""),
        ("long " * 9000, "long " * 6000),
        ("007", "7"),
        ("1234.5678", "1.234,57"),
        ("0.125", "12,5%"),
        ("1234567890123456", "1.23457E+15"),
        ("true", "TRUE"),
        ("2024-01-31", "1/31/24"),
        ("2024-01-31 10:00:30", "31 Jan 2024 10:00"),
        ("2024-01-31", "45322"),
        ("1-2", "02-Jan"),
        ("1.5", "01. Mai"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_typos_and_reformatting_pass(save, cell, shown, read):
    data = save(pd.DataFrame({"id": [1, 2], "x": [cell, "other"]}).to_csv(index=False))
    found = read(data, save(filled(pd.DataFrame({"x": [shown]})), "labels"))
    assert found.label == {0: "a"}


@pytest.mark.parametrize(
    ("cell", "shown"),
    [
        ("1.5", "15"),
        ("-1", "1"),
        ("3751", "3750"),
        ("猫が好き", "犬は嫌い"),
        ("2024-01-31", "2024-01-30"),
        ("", "text"),
    ],
)
def test_other_values_do_not(save, cell, shown, misfit):
    data = save(pd.DataFrame({"id": [1, 2], "x": [cell, "other"]}).to_csv(index=False))
    assert "wrong rows" in misfit(
        data, save(filled(pd.DataFrame({"x": [shown]})), "labels")
    )


def make(kind, seed):
    rng = np.random.default_rng(seed)
    if kind == "templates":
        return pd.DataFrame(
            {"text": [f"Ticket {seed}{i:03} is about my card" for i in range(60)]}
        )
    values = (
        rng.normal(size=(60, 12))
        if kind == "numbers"
        else rng.choice([*"aaabc"], (60, 12))
    )
    return pd.DataFrame(values, columns=[*"opqrstuvwxyz"])


@pytest.mark.parametrize("kind", ["templates", "numbers", "categories"])
def test_edits_pass_and_other_or_sorted_rows_do_not(save, kind, read, misfit):
    frame = make(kind, 1)
    labels = save(filled(frame[:20]), "labels")
    edited = frame.astype(str)
    edited.iloc[[3, 7], 0] += "1"
    assert read(save(edited.assign(new=1).to_csv(index=False)), labels).label
    for other in (make(kind, 2), frame[::-1], frame[1:]):
        assert "wrong rows" in misfit(save(other.to_csv(index=False)), labels)


def test_a_column_may_be_brought_up_to_date(save, read):
    old = read_table(save(WEEK_1)).frame.drop(columns="id").assign(state="open")
    labels = save(filled(old), "labels")
    assert read(save(old.assign(state="closed").to_csv(index=False)), labels).label


def test_a_person_s_own_column_is_not_the_data_s(save, read):
    data = "text,day\nI lost my card today,Monday\nI need a loan please,Friday\n"
    assert read(save(data), save("id,label,day\n1,a,Sunday\n", "labels")).label


# Tables whose rows release 0.1.0 miscounted, and what its `suggest` wrote for them.
RECOUNTED = Path(__file__).parent / "stored" / "recounted"
# Each one's --header-row, and today's position of the row that each released id named.
RELEASED = {
    "units": (None, {1: 1, 2: 2, 3: 3, 4: 4}),
    "nameless": (None, {1: 1, 2: 2, 3: 3}),
    "bars": (None, {1: 1, 2: 2, 3: 3}),
    "quotes": (None, {1: 0, 3: 4, 4: 5}),
    "title": (2, {2: 0, 3: 1, 4: 2}),
}


def released_labels(name, ids):
    rows = pd.read_csv(RECOUNTED / f"{name}-next.csv", dtype=str, keep_default_na=False)
    rows["label"] = rows["id"].where(rows["id"].astype(int).isin(ids), "")
    return rows.to_csv(index=False)


@pytest.mark.parametrize("name", RELEASED)
def test_released_row_numbers_keep_their_rows(save, name, read):
    (header_row, places), data = RELEASED[name], RECOUNTED / f"{name}.csv"
    old = read(data, save(released_labels(name, places)), header_row=header_row)
    assert old.label == {at: str(number) for number, at in places.items()}
    assert any("skbayes-al 0.1.0" in n for n in old.notes)
    frame = read_table(data, header_row=header_row).frame
    new = read(data, save(filled(frame[1:])), header_row=header_row)
    assert list(new.label) == list(range(1, len(frame)))
    assert new.notes == []


def test_a_label_of_lines_that_were_joined_is_refused(save, read):
    labels = save(released_labels("quotes", [1, 2, 3, 4]))
    with pytest.raises(ValueError, match="wrong rows"):
        read(RECOUNTED / "quotes.csv", labels)


@pytest.mark.parametrize("name", RELEASED)
def test_bare_row_numbers_must_be_confirmed_there(save, name, read, misfit):
    header_row, data = RELEASED[name][0], RECOUNTED / f"{name}.csv"
    labels = save("id,label\n1,a\n")
    if header_row is None:
        assert "confirm it with --header-row 1" in misfit(data, labels)
    found = read(data, labels, header_row=header_row or 1)
    assert found.label == {0: "a"}
    assert "Id 1 is row" in found.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,x\n2,y\n3,z\nTotal,6\n",
        "Sales\n\na;b\n1;x\n",
        'text\n"a, b"\n"c, d"\n"e, f"\n',
    ],
)
def test_and_nowhere_else(save, text, read):
    found = read(save(text), save("id,label\n1,a\n", "labels"))
    assert (found.label, found.notes) == ({0: "a"}, [])


def test_renamed_columns_are_traced_back(save, tmp_path):
    data = read_table(save("status,status (data),source,=x\nopen,b,c,=d\nshut,e,f,g\n"))
    shown = shown_columns(data.frame, ["Source"])
    assert list(shown) == [
        "status (data) (data)",
        "status (data)",
        "source (data)",
        "=x",
    ]
    frame = pd.DataFrame({"id": ["1", "2"], "label": "", "status": ""}).join(shown)
    write_rows(path := tmp_path / "next.csv", frame)
    assert find_typing(path, ["1", "2"], data) is None
    write_rows(path, frame.assign(**{"source (data)": ["c", "cat"]}))
    assert (
        find_typing(path, ["1", "2"], data) == "'cat' in row 3, under 'source (data)'"
    )
