"""CSV and TSV as people save them."""

import csv
import io
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skbayes_al._tables import _text, read_table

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
        ("kočka pes kůň pták " * 5, "cp1250"),
        ("猫 犬 鳥 魚 " * 5, "cp932"),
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
    assert "looks wrong, give --encoding" in read_table(path).notes[0]


@pytest.mark.parametrize("encoding", ["cp1252", "mac_roman", "cp850"])
def test_a_given_encoding_settles_it_except_for_unicode_files(save, encoding):
    for saved_as in (encoding, "utf-8", "utf-8-sig", "utf-16"):
        path = save("id,label\na,crème\nb,naïve\n", encoding=saved_as)
        table = read_table(path, encoding=encoding)
        assert table.frame["label"].tolist() == ["crème", "naïve"]
        assert table.notes == []


@pytest.mark.parametrize("encoding", ["utf-8", "ansi"])
def test_an_encoding_that_does_not_fit(save, encoding):
    with pytest.raises(ValueError, match=rf"file\.csv.*{encoding}.*--encoding"):
        read_table(save("a,b\n1,café\n", encoding="cp1252"), encoding=encoding)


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
        ("On:\t2024\n\na\tb\tc\n1\t2\t3\n", "a|b|c 1|2|3"),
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


@pytest.mark.parametrize(
    ("text", "rows", "row", "kind"),
    [
        ("name,mass\n,few\na,1\nb,2\n", [2, 3, 4], 2, "units or headers"),
        ("age,n\nunder 18,n/a\n20,0\n21,1\n", [2, 3, 4], 2, "units or headers"),
        ("Who,What\nname,mass\na,1\nb,2\n", [2, 3, 4], 2, "units or headers"),
        ("word,n\nmean,3\nmode,4\nsum,7\n", [2, 3, 4], 4, "totals"),
        ("word,n\nmean,3\nmode,4\nTotal,8\n", [2, 3, 4], 4, "totals"),
        ("a,b\n1,x\n2,y\n\nSource: us\n", [2, 3, 5], 5, "a footnote"),
    ],
)
def test_rows_that_may_be_no_data_are_kept_and_named(save, text, rows, row, kind):
    table = read_table(save(text))
    assert table.rows == rows
    assert table.notes == [f"kept row {row}; remove it if it is {kind}"]


@pytest.mark.parametrize(
    ("text", "header"),
    [
        ("text,\nI lost my card,card\nI need a loan,loan\n", ["text", "column 2"]),
        ("text,\nhello,a\nbye,b\nhi,a\n", ["text", "column 2"]),
        ("text,\nhello,1\nbye,2\n", ["text", "column 2"]),
        (
            "Q1: how,Q2: why,\ngood,fast,web\nbad,slow,shop\n",
            ["Q1: how", "Q2: why", "column 3"],
        ),
        ("title\nCats rule | BBC\nRain due | Met\nWe won | Sky\n", ["title"]),
        ("title\nCats rule the web|BBC\nRain due|Met\nWe won|Sky\n", ["title"]),
        ("text\nHello, you\nWell, no\nYes, please\n", ["text"]),
        ("tags\na;b\nc;d\na;d\n", ["tags"]),
        ("land,2021,2020,2019\nx,1.5,2.5,3\n", ["land", "2021", "2020", "2019"]),
        ("2021,2019,2020\n1.5,2.5,3\n", ["2021", "2019", "2020"]),
        ("a\tb\nr1\t1.5\tx\nr2\t1.7\ty\n", ["column 1", "a", "b"]),
        ('"a","b"\n"r1",1.5,"x"\n"r2",1.7,"y"\n', ["column 1", "a", "b"]),
        (
            'id\ttext\n1\t"Great, they said\n2\tfine\n3\tonly 5"\n4\tok\n',
            ["id", "text"],
        ),
        ('id;text\n1;"Great, they said\n2;fine\n3;only 5"\n4;ok\n', ["id", "text"]),
        ('text\n"Great" phone\nfine\n', ["text"]),
    ],
)
def test_every_line_under_the_first_is_a_row(save, text, header):
    table = read_table(save(text))
    assert list(table.frame) == header
    assert table.rows == list(range(2, text.count("\n") + 1))


def test_units_and_totals_are_skipped_and_named(save):
    table = read_table(save("name,mass\n-,kg\na,1\nb,2\nc,3\nTotal,6\n"))
    assert table.rows == [3, 4, 5]
    assert table.notes == [
        "skipped row 6 as totals",
        "skipped row 2 as units or headers",
    ]


def test_quoted_cells_keep_their_lines_and_lose_the_spaces_after_them(save):
    path = save('id\ttext\n1\t"two\nlines" \n2\t"said ""no"" \tso"  ')
    assert cells(path)[1:] == [["1", "two\nlines"], ["2", 'said "no" \tso']]


def test_a_title_over_one_column_is_pointed_out_and_settled(save):
    path = save("Customer messages, March\ntext\nI lost my card\nI need a loan\n")
    assert "give --header-row 2" in read_table(path).notes[-1]
    table = read_table(path, header_row=2)
    assert table.frame.to_dict("list") == {"text": ["I lost my card", "I need a loan"]}
    assert (table.rows, table.notes) == ([3, 4], [])


@pytest.mark.parametrize(
    ("text", "row", "header"),
    [
        ("5.1,3.5\n4.9,3.0\n", 1, ["5.1", "3.5"]),
        ("a,b,c\n\nx;y\n1;2\n", 3, ["x", "y"]),
        ("name\nSmith,John\nDoe,Jane\nRoe,Ann\n", 1, ["name"]),
    ],
)
def test_a_given_header_row_is_obeyed(save, text, row, header):
    table = read_table(save(text), header_row=row)
    assert list(table.frame) == header
    assert table.rows == list(range(row + 1, text.count("\n") + 1))
    for absent in (0, 9):
        with pytest.raises(ValueError, match=f"--header-row {absent}"):
            read_table(save(text), header_row=absent)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_lines(save, encoding):
    text = (
        '{"id": 12345678901234567890, "text": "é\u2028", "x": 1.234, '
        '"m": {"a": true}}\r\n'
        '\n{"text": null, "id": "007", "x": 7, "tags": ["b", 3], "v": [0.5]}\n'
    )
    table = read_table(save(text, encoding=encoding))
    assert table.frame.to_dict("list") == {
        "id": ["12345678901234567890", "007"],
        "text": ["é\u2028", ""],
        "x": ["1.234", "7"],
        "m.a": ["True", ""],
        "tags": ["", "b;3"],
    }
    assert table.rows == [1, 3]
    assert table.numbers("x").tolist() == [1.234, 7]
    assert table.notes == ["left out columns of lists or bytes: v"]


def test_a_json_array(save):
    table = read_table(save('[\n {"id": 7, "text": "a"},\n {"id": 8}\n]'))
    assert table.frame.to_dict("list") == {"id": ["7", "8"], "text": ["a", ""]}
    assert table.rows == [1, 2]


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
        ('"', "row 1: a quotation mark"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n", "no header"),
        ("1,hello\n2,goodbye\n", "no header"),
        ("a,b\n1,x\0y\n", "line 2 holds a zero byte"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old xls"),
        (b"\x1f\x8b\x08", "compressed"),
        (b"\x89PNG\r\n", "picture"),
        ('[{"id": 1}, 2]', "is JSON"),
        ('// exported\n{"id": 1}\n', "line 1: not valid JSON"),
        ('{"id": 1}\n{"id": 2,\n', "line 3: not valid JSON"),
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


@pytest.mark.parametrize("unit", ["bytes", "rows", "columns", "cells"])
def test_limits(save, monkeypatch, unit):
    monkeypatch.setitem(_text.LIMITS, unit, 2)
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
