"""The short cuts for large tables give what the plain route gives."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skbayes_al._tables import _reading, _text, _writing, are_decimals, read_number
from skbayes_al._tables._formulas import escape
from skbayes_al.labeling import Job, Session
from skbayes_al.labeling._source import _columns, _copies, _dates, _packed_rows

CELLS = st.text('=+-@ 1.,";\r\n\0\té', max_size=5)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), max_size=4))
def test_a_frames_lines_read_back_with_every_formula_escaped(rows):
    frame = pd.DataFrame(rows, columns=["=a", "b"], dtype=object)
    text = b"\n".join(_writing.frame_lines(frame)).decode()
    found = list(csv.reader(io.StringIO(text, newline="")))
    assert found == [["'=a", "b"], *([*map(escape, row)] for row in rows)]


def test_a_frame_is_written_alike_in_pieces(monkeypatch):
    frame = pd.DataFrame({"x": [-0.5, np.nan, 3.0] * 100, "y": ["a", None, "=1"] * 100})
    monkeypatch.setattr(_writing, "_CELLS_AT_ONCE", 1)
    assert _writing.frame_lines(frame) == [b"x,y", *[b"-0.5,a", b",", b"3.0,'=1"] * 100]


def test_floats_are_spelt_as_pandas_spells_them():
    column = pd.Series([0.0, -0.0, 0.1 + 0.2, 1e-5, 1e16, np.inf, np.nan, 0.0])
    lines = column.to_frame("x").assign(y="a").to_csv(index=False).encode().split()
    assert _writing.frame_lines(column.to_frame("x").assign(y="a")) == lines


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.from_regex(_dates._SMALL_NUMBER, fullmatch=True))
def test_a_small_number_is_no_date_at_a_closer_look(cell):
    assert not _dates._split(cell)[0]


@pytest.mark.parametrize("encoding", ["utf-16-le", "iso2022_jp"])
def test_bytes_below_128_may_still_need_decoding(tmp_path, encoding):
    text = "id,text\n" + "1,the first letters are あいうえお\n" * 20
    (path := tmp_path / "data.csv").write_bytes(text.encode(encoding))
    assert path.read_bytes().isascii()
    assert _text.read_text(path)[0] == text


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.text("-01.,; e", max_size=4), max_size=3))
def test_decimals_at_a_glance_are_numbers_at_a_closer_look(cells):
    assert are_decimals(["12", "-3.50"])
    if are_decimals(cells):
        assert [read_number(cell)[0] for cell in cells] == [*map(float, cells)]


@pytest.mark.parametrize("last", ["-3.5", "7", "2.000", "", "1,5"])
def test_plain_decimals_are_read_as_at_a_closer_look(tmp_path, last):
    rows = [f"{i};{cell}" for i, cell in enumerate(["12", "", "3.25", "40", last])]
    (path := tmp_path / "data.csv").write_text("\n".join(["id;x", *rows]))
    table = _reading.read_table(path)
    found = _columns._plain_decimals(table.frame["x"])
    if "," in last:
        assert found is None
    else:
        np.testing.assert_array_equal(found, _columns.column_numbers(table, "x"))
    assert _columns._plain_decimals(pd.Series(["1.234", "12"])) is None  # or 1,234


def test_a_wide_tables_copies_are_equal_in_every_column():
    X = np.random.default_rng(0).normal(size=(20, 100))
    assert len({*_copies.cell_codes(pd.DataFrame(X), [])}) == 20
    X[1], X[2, :-1] = X[0], X[0, :-1]
    codes = _copies.cell_codes(pd.DataFrame(X), [])
    assert codes[0] == codes[1] != codes[2]


def test_too_many_cells_are_refused_before_they_are_parsed(tmp_path, monkeypatch):
    monkeypatch.setitem(_text.LIMITS, "cells", 30)
    (path := tmp_path / "data.csv").write_text("a,b,c\n" + "1,2,3\n\n" * 10)
    assert _reading.read_table(path).frame.shape == (10, 3)
    path.write_text("a,b,c\n" + "1,2,3\n" * 11)
    monkeypatch.delattr(_reading, "_parse")
    with pytest.raises(ValueError, match="over 30 cells"):
        _reading.read_table(path)


@pytest.mark.parametrize(
    ("flags", "more"),
    [
        ("", "review"),
        ("--weak-label guess", "review"),
        ("--task number", "review"),
        ("--find 1", "suggest"),
    ],
)
def test_packed_categories_give_the_same_files(user, monkeypatch, flags, more):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=200)
    frame = pd.DataFrame({"x": rng.normal(y).round(2), "guess": y ^ (np.r_[:200] < 40)})
    for name in "ab":
        frame[name] = [f"k{k}" for k in rng.integers(20, size=200) + 5 * y]
    frame.to_csv("data.csv", index=False)
    user.truth = {str(i + 1): str(label) for i, label in enumerate(y)}
    user.label([*user.truth][::5])

    def files(name):
        start = f"data.csv --labels labels.csv {flags} --out {name}"
        user.run(f"{more} {start}0.csv")
        user.run(f"suggest {start}1.csv")
        user.run(f"predict {start}2.csv --save-model {name}.pkl")
        user.run(f"apply {name}.pkl data.csv --out {name}3.csv")
        tables = (user.read(f"{name}{i}.csv") for i in range(4))
        return [table.drop(columns="record", errors="ignore") for table in tables]

    plain = files("plain")
    for name, value in [("_MAX_UNPACKED", 0), ("_CHUNK", 4000)]:
        monkeypatch.setattr(_packed_rows, name, value)
    (session := Session(Job(Path("data.csv")))).embed()
    assert isinstance(session.encoding.X, _packed_rows.PackedRows)
    for found, expected in zip(files("packed"), plain, strict=True):
        pd.testing.assert_frame_equal(found, expected)
