"""CSV and TSV as people save them."""

import csv
import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skbayes_al.labeling._files import _grid, read_table

HEADER = ["id", "city", "message"]
ROWS = [
    ["007", "Zürich", "Hello, my card is late; why?"],
    ["008", "None", 'He said "no"\nto the café'],
    ["009", "NA", ""],
    ["010", "São Paulo", " spaces stay "],
]


def as_csv(rows=(HEADER, *ROWS), **options):
    csv.writer(text := io.StringIO(), **options).writerows(rows)
    return text.getvalue()


def cells(path):
    frame = read_table(path).frame
    return [list(frame.columns), *frame.to_numpy().tolist()]


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252"]
)
def test_separators_and_encodings(save, separator, encoding):
    assert cells(save(as_csv(delimiter=separator), encoding=encoding)) == [
        HEADER,
        *ROWS,
    ]


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("crème naïve", "cp1252"),
        ("blå rød", "cp1252"),
        ("£5 £6", "cp1252"),
        ("niño città", "cp1252"),
        ("кошка собака", "cp1251"),
        ("問い合わせ 返金について", "cp932"),
    ],
)
def test_old_encodings_of_short_files(save, words, encoding):
    rows = [["id", "label"], *([f"r{i}", w] for i, w in enumerate(words.split()))]
    path = save(as_csv(rows), encoding=encoding)
    assert cells(path) == rows
    assert "looks wrong" in read_table(path).notes[0]


@pytest.mark.parametrize(
    ("above", "below", "first_row"),
    [
        ("", "\r\n,,\r\n   \r\n\x1a", 2),
        ("\r\n\r\n", "", 4),
        ("sep=,\r\n", "", 2),
        ("Messages\r\n", "", 3),
        ("Messages,,\r\n,,\r\n", "", 4),
        ("Messages, by city\r\n\r\n", "", 4),
        ("Messages\r\nExported:,2024-01-31\r\n", "", 4),
        ("# one, two\r\n", "", 3),
        ("```csv\r\n", "```\r\n", 3),
        ("", "\r\nSource: our shop\r\n", 2),
        ("", "ID,City,message\r\n", 2),
    ],
)
def test_rows_around_the_table(save, above, below, first_row):
    rows = [[cell or "x" for cell in row] for row in [HEADER, *ROWS]]
    path = save(above + as_csv(rows) + below)
    assert cells(path) == rows
    assert read_table(path).rows == [first_row + i for i in range(4)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\r1,x\r\r2,y", "a|b 1|x 2|y"),
        ("a,b\r\r\n1,x\r\r\n2,y\r\r\n", "a|b 1|x 2|y"),
        (" a ,b\xa0,,\n1,x,,\n2\n", "a|b 1|x 2|"),
        ('a, b\n1, "x,y"\n', "a|b 1|x,y"),
        ("a;b\n1,5;2,5\n3,5;4,5\n", "a|b 1,5|2,5 3,5|4,5"),
        ("T\na;b\n1,5;2,5\n3,5;4,5\n", "a|b 1,5|2,5 3,5|4,5"),
        ("a,b\n1,x;y;z\n2,x;y;z\n", "a|b 1|x;y;z 2|x;y;z"),
        ("a\n1,5\n2,5\n3,5\n", "a 1,5 2,5 3,5"),
        ("text\nHi,you\nNo\nYes\nA,b,c\n", "text Hi,you No Yes A,b,c"),
        ('a\tb\n1\t"x"y\n2\t"z\n', 'a|b 1|"x"y 2|"z'),
        ("0,1\n5,3\n", "0|1 5|3"),
        ("land,2019,2020\nx,5,3\n", "land|2019|2020 x|5|3"),
        ("Exported:,2024-01-31\n\na,b\n1,2\n", "a|b 1|2"),
        ("BM,ID3\n1,2\n", "BM|ID3 1|2"),
        ("a,b\n\nx,y\nz,w\n", "a|b x|y z|w"),
        ("a,b,c\nx,,\ny,,\n\nz,,\n", "a|b|c x|| y|| z||"),
        (
            "a,b\ntotal,1\npart,2\nnone,2\ntotal,3\n",
            "a|b total|1 part|2 none|2 total|3",
        ),
        ("a,b\nx,n/a\ny,2\nz,3\n", "a|b x|n/a y|2 z|3"),
    ],
)
def test_layouts(save, text, expected):
    assert cells(save(text)) == [row.split("|") for row in expected.split(" ")]


def test_units_and_totals_are_skipped_and_named(save):
    table = read_table(save("name,mass\n,kg\na,1\nb,2\nc,3\nTotal,6\n"))
    assert table.rows == [3, 4, 5]
    assert table.notes == [
        "skipped row 2 as units: 'kg'",
        "skipped row 6 as totals: 'Total 6'",
    ]


def test_headers_become_unique_and_match_in_any_case(save):
    table = read_table(save(",x,x,x (2),ID,id\n0,a,b,c,d,e\n1,a,b,c,d,e\n"))
    assert list(table.frame) == ["column 1", "x", "x (3)", "x (2)", "ID", "id"]
    assert list(map(table.find, ["id", "X", "y"])) == ["id", "x", None]
    assert list(read_table(save(",x\n0,a\n1,b\n")).frame) == ["column 1", "x"]


def test_a_long_cell_leaves_the_csv_module_as_found(save):
    before = csv.field_size_limit()
    assert cells(save("a,b\n1," + "x" * 200_000))[1][1] == "x" * 200_000
    assert csv.field_size_limit() == before


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (" \n,,\n", "is empty"),
        ('a,b\n1,x\n2,"y\n3,z\n', "row 3: a quotation mark"),
        ('a,b\n1,"x\ny"\n2,y,z\n3,z\n', "row 3: there are 3 cells"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "no header"),
        ("1,hello\n2,goodbye\n", "no header"),
        ("a,b\n1,x\0y\n", "line 2 holds a zero byte"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old xls"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"\x89PNG\r\n", "picture"),
        ('[{"id": 1}]', "is JSON"),
        ("<html><table>", "web page"),
    ],
)
def test_refusals_name_the_file_and_the_cause(save, content, message):
    with pytest.raises(ValueError, match=rf"file\.csv.*{message}"):
        read_table(save(content))


def test_what_is_not_a_file(tmp_path):
    with pytest.raises(FileNotFoundError, match="gone"):
        read_table(tmp_path / "gone")
    with pytest.raises(ValueError, match="is a folder"):
        read_table(tmp_path)
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        with pytest.raises(ValueError, match="is a pipe"):
            read_table(tmp_path / "pipe")


@pytest.mark.parametrize("unit", _grid.LIMITS)
def test_limits(save, monkeypatch, unit):
    monkeypatch.setitem(_grid.LIMITS, unit, 2)
    with pytest.raises(ValueError, match=f"too large.* 2 {unit}"):
        read_table(save(as_csv()))


def test_any_text_survives_any_separator(save):
    text = st.text(" ,;\t|\"'\r\nab1é=", max_size=8)

    @settings(max_examples=200, deadline=None, derandomize=True)
    @given(
        st.lists(st.tuples(text, text), min_size=1, max_size=6), st.sampled_from(",;\t")
    )
    def check(pairs, separator):
        rows = [HEADER, *([f"r{i}", *pair] for i, pair in enumerate(pairs))]
        assert cells(save(as_csv(rows, delimiter=separator))) == rows

    check()


def test_any_bytes_give_a_table_or_an_error_that_names_the_file(save):
    pieces = [*(bytes([b]) for b in b',;\t"\r\n 1a.-\xe9\xff\xfe\0'), b"sep=", b"Total"]

    @settings(max_examples=300, deadline=None, derandomize=True)
    @given(st.lists(st.sampled_from(pieces), max_size=25))
    def check(parts):
        try:
            table = read_table(save(b"".join(parts)))
            for column in table.frame:
                table.numbers(column)
        except ValueError as error:
            assert "file.csv" in str(error)
        else:
            assert len(table.rows) == len(table.frame)
            assert table.frame.columns.is_unique

    check()
