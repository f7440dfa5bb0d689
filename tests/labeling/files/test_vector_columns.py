import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from skbayes_al._tables import _text, read_table
from skbayes_al.labeling import Job, Notes, Store
from skbayes_al.labeling._source._checksums import CellChecksums
from skbayes_al.labeling._source._table import open_table

X = np.random.default_rng(0).integers(-99, 99, (4, 40)).astype(np.float32)
TEXTS = ["one", "two", "three", "four"]


def write(path, **columns):
    frame = pd.DataFrame(columns)
    if path.suffix == ".jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif path.suffix == ".json":
        frame.to_json(path, orient="records")
    else:
        kind = {".xlsx": "excel"}.get(path.suffix, path.suffix[1:])
        getattr(frame, f"to_{kind}")(path, index=False)
    return path


def opened(path, **flags):
    return open_table(Job(Path(path), **flags), Notes())


@pytest.mark.parametrize("kind", ["float16", "float32", "float64", "int8", "int64"])
@pytest.mark.parametrize("lists", [pa.list_, pa.large_list, lambda x: pa.list_(x, 40)])
def test_parquet_lists_of_every_type(tmp_path, kind, lists):
    column = pa.array(list(X.astype(kind)), lists(pa.from_numpy_dtype(kind)))
    pq.write_table(pa.table({"v": column}), tmp_path / "t", row_group_size=3)
    table = read_table(tmp_path / "t")
    assert table.vectors["v"].dtype == np.float32
    np.testing.assert_array_equal(table.vectors["v"], X)
    assert (table.frame.shape, table.notes) == ((4, 0), [])


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "json", "csv", "xlsx"])
@pytest.mark.parametrize("scale", [1, 0.125])
def test_vectors_stay_with_their_rows(tmp_path, suffix, scale):
    rows = (X.astype(int) * scale).tolist()
    v = [rows[0], None, None, rows[1], rows[2]]
    data = opened(write(tmp_path / f"t.{suffix}", text=["a", "", "b", "", "c"], v=v))
    np.testing.assert_array_equal(data.vectors["v"][[0, 2, 3]], X[:3] * scale)
    assert np.isnan(data.vectors["v"][1]).all()
    assert data.content(range(4)).to_dict("list") == {"text": ["a", "b", "", "c"]}
    # Release 0.1.0 skipped the third row where it left the column out.
    assert data.table.recounted == ("v" not in data.table.frame)


@pytest.mark.parametrize(
    "spell",
    [
        str,
        repr,
        lambda x: str(list(x)),
        lambda x: str(x[None]),
        lambda x: "{" + ",".join(map(str, x)) + "}",
    ],
)
def test_vectors_as_they_are_printed(tmp_path, spell):
    table = read_table(write(tmp_path / "t.csv", v=[*map(spell, X / 8)]))
    np.testing.assert_array_equal(table.vectors["v"], X / 8)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
@pytest.mark.parametrize(
    ("third", "fault"),
    [
        ([0.5, 1.5], "has 2 numbers, where most rows have 3"),
        ([0.5, np.nan, 1], "holds a missing value, NaN"),
        ([0.5, 1e300, 1], "holds .* not a finite"),
    ],
)
def test_a_faulty_vector_is_named_unless_ignored(tmp_path, suffix, third, fault):
    good = [0.5, 1.5, 2.5]
    path = write(tmp_path / f"t.{suffix}", text=TEXTS, v=[good, good, third, good])
    row = 3 if suffix == "jsonl" else 4
    with pytest.raises(ValueError, match=f"row {row}: .* 'v' {fault}.*--ignore"):
        opened(path).vectors  # noqa: B018
    data = opened(path, ignore=["V"])
    assert (data.ignore, data.vectors, data.columns) == (("v",), {}, ["text"])


@pytest.mark.parametrize("spell", [str, lambda x: str(x.tolist())[:32_767]])
def test_a_vector_that_was_cut_short_is_refused(tmp_path, spell):
    v = [*map(spell, np.random.default_rng(0).normal(size=(4, 3000)))]
    with pytest.raises(ValueError, match=r"row 2: .* cut short.*Parquet"):
        opened(write(tmp_path / "t.csv", text=TEXTS, v=v)).vectors  # noqa: B018


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_other_lists_are_no_vectors(tmp_path, suffix):
    columns = {
        "tags": [[3, 17], [4, 5], [3], [1, 2]],
        "names": [[*"abcdefghij"]] * 4,
        "input_ids": [[*range(20)]] * 4,
        "outline": [[0.5] * n for n in (2, 4, 6, 8)],
        "prices": [[0.5] * n for n in (2, 1, 2, 3)],
        "cited": ["[1] See above", "[2] and so on...", "[3.5] x", "[4]"],
        "bins": ["[0.5, 1.0)", "[1.0, 1.5)"] * 2,
    }
    table = read_table(write(tmp_path / f"t.{suffix}", **columns))
    assert table.vector_columns == []
    assert table.frame["tags"][0] == ("[3, 17]" if suffix == "csv" else "3;17")


@pytest.mark.parametrize("flag", ["text", "label_column", "id_column", "group"])
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_vectors_can_only_be_features(tmp_path, flag, suffix):
    path = write(tmp_path / f"t.{suffix}", text=TEXTS, v=X.tolist())
    with pytest.raises(ValueError, match=" v: that column holds vectors"):
        opened(path, **{flag: ["v"] if flag == "text" else "v"})


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_checksums_rest_on_vectors_only_where_nothing_else_tells(tmp_path, suffix):
    def data(v, **columns):
        return opened(write(tmp_path / f"t.{suffix}", v=v.tolist(), **columns))

    for columns in ({}, {"n": [0, 1, 2, 3], "part": "train"}, {"text": TEXTS}):
        first = data(X, **columns)
        stamp = first.checksums.of(1)
        assert first.checksums.find(stamp) == [1]
        assert data(X + 1, **columns).checksums.fits(stamp, 1) == ("text" in columns)
        if cells := list(first.table.frame):  # all of which older stamps cover
            assert first.checksums.fits(CellChecksums(first.table, cells).of(1), 1)


def test_parquet_vectors_have_a_limit_of_their_own(tmp_path, monkeypatch):
    path = write(tmp_path / "t.parquet", text=TEXTS, v=list(np.tile(X, 50)))
    monkeypatch.setitem(_text.LIMITS, "bytes", 1000)
    monkeypatch.setitem(_text.LIMITS, "cells", 10)
    assert read_table(path).vectors["v"].shape == (4, 2000)
    assert _text.LIMITS[_text.VECTORS] >= 200_000 * 768
    monkeypatch.setitem(_text.LIMITS, _text.VECTORS, 7999)
    with pytest.raises(ValueError, match=r"too large.*numbers in vectors"):
        read_table(path)


def test_nested_json_vectors_may_start_with_an_integer(save):
    rows = [{"meta": {"v": v}} for v in ([0, 0.5], [1, 2])]
    table = read_table(save("\n".join(map(json.dumps, rows))))
    assert table.vectors["meta.v"].tolist() == [[0, 0.5], [1, 2]]


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
@pytest.mark.parametrize("first", ["failed", ["n/a", 0.5]])
def test_words_in_place_of_numbers_are_named(tmp_path, suffix, first):
    path = write(tmp_path / f"t.{suffix}", v=[first, *[[0.5, 1.5]] * 3])
    assert f"row {1 + (suffix == 'csv')}: " in read_table(path).vector_faults["v"]


def test_row_numbers_from_before_vectors_were_read(tmp_path, save, read_labels):
    texts = ["one", "", "three", "four"]
    data = opened(write(tmp_path / "t.parquet", text=texts, v=list(X)))
    old = save("id,label,status,text\n1,a,,one\n2,b,,three\n3,c,,four\n")
    assert read_labels([old], data).label == {0: "a", 2: "b", 3: "c"}


def test_the_page_saves_labels_of_a_table_with_only_vectors(tmp_path, read_labels):
    data = opened(write(tmp_path / "t.parquet", v=list(X)))
    path = tmp_path / "labels.csv"
    Store(Job(data.path, [path]), data, Notes(), writes=True).label(2, "?")
    assert list(read_table(path).frame) == ["id", "label", "status", "by", "record"]
    assert read_labels([path], data).label == {2: "?"}
