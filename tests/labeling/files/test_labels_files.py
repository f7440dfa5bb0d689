"""Labels files, and ids that have been through a spreadsheet."""

from pathlib import Path

import pytest

from skbayes_al.labeling import FolderSource
from skbayes_al.labeling._store._classes_file import read_classes
from skbayes_al.labeling._task import split_tags

STORED = Path(__file__).parent / "stored"
IDS = ["001", "002", "003", "004", "005"]


@pytest.fixture
def read(save, read_labels):
    def read(*bodies, ids=IDS, header="id,label,status\n"):
        paths = [save(header + body, f"{i}.csv") for i, body in enumerate(bodies)]
        return read_labels(paths, ids)

    return read


@pytest.mark.parametrize(
    "name", ["labels.csv", "labels-windows.csv", "labels.xlsx", "labels.parquet"]
)
def test_stored_files_still_open(name, read_labels):
    if not name.endswith(".csv"):
        pytest.importorskip("openpyxl" if name.endswith("xlsx") else "pyarrow")
    labels = read_labels([STORED / name], IDS)
    assert labels.label == {0: "=café", 1: "None", 2: "-1"}
    assert labels.status == {0: "", 1: "audit", 2: "", 3: "skip", 4: ""}


def test_files_combine(read):
    labels = read("003,a,\n001,,audit\n002,,skip\n", "005,\n001,NA,\n002,b,\n003,a,\n")
    assert labels.label == {2: "a", 0: "NA", 1: "b"}
    assert labels.status == {2: "", 0: "audit", 1: "", 4: ""}
    assert list(labels.label) == [2, 0, 1]  # oldest first
    assert labels.listed == [0, 1, 2, 4]
    assert labels.notes == []
    assert read().listed == read("").listed == []


@pytest.mark.parametrize("other", ["001,a,", "001,,skip", "001,,"])
def test_an_audit_row_stays_one(read, other):
    assert read("001,,audit", other).reason[0] == "audit"
    assert read(other, "001,,audit").reason[0] == "audit"


def test_conflicts_and_unknown_ids_are_named_together(read):
    with pytest.raises(ValueError) as caught:
        read("001,cat\n\n009,cat\n,dog\n", "002,cat\n1,dog\n")
    assert caught.match("'009' in row 4\n  row 5 has no id")
    assert caught.match(
        r"'001' is 'cat' \(.*0.csv, row 2\) and 'dog' \(.*1.csv, row 3\)"
    )


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        ("7", ["007", "70"]),
        ("007", ["7", "70"]),
        ("7", ["7", "007"]),
        ("7.0", ["7", "70"]),
        ("7,00", ["7", "700"]),
        ("1.5", ["1.50", "15"]),
        ("1,234", ["1234", "1"]),
        (" 7 ", ["7", "70"]),
        ("'007", ["007", "7"]),
        ("'=a.jpg", ["=a.jpg", "a.jpg"]),
        ("1.20E+05", ["12e4", "120001"]),
        ("1.2E+15", ["1200000000000123", "1300000000000123"]),
        ("1,23457E+15", ["1234567890123456", "1234577890123456"]),
        ("123456789012345000", ["123456789012345678", "123456789012346678"]),
        ("cats\\1.jpg", ["cats/1.jpg", "dogs/1.jpg"]),
        ("./cats/1.JPG", ["cats/1.jpg", "dogs/1.jpg"]),
        ("a.jpg", ["a.jpg", "A.jpg"]),
        ("caf\xe9.jpg", ["cafe\u0301.jpg", "cafe.jpg"]),
        ("cafÃ©.jpg", ["café.jpg", "cafe.jpg"]),
        ("NA", ["NA", "nan"]),
    ],
)
def test_damage_is_undone_when_certain(read, written, ids):
    assert read(f'"{written}",cat', ids=ids).label == {0: "cat"}
    assert read(f'"{written}",cat', ids=ids[::-1]).label == {1: "cat"}


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        ("7", ["07", "007"]),
        ("1.000", ["1", "1000"]),
        ("1.2E+15", ["1200000000000000", "1200000000000001"]),
        ("A.JPG", ["a.jpg", "A.jpg"]),
    ],
)
def test_uncertain_damage_is_named(read, written, ids):
    with pytest.raises(ValueError, match=f"row 2 could be '{ids[0]}' or '{ids[1]}'"):
        read(f"{written},cat", ids=ids)


@pytest.mark.parametrize("written", ["02-Jan", "7.4", "1.jpg", "1e999", "9" * 5000])
def test_near_misses_match_nothing(read, written):
    with pytest.raises(ValueError, match="match no single row"):
        read(f"{written},cat", ids=["1-2", "7", "cats/1.jpg"])


def test_long_ids_cut_to_other_real_ids_are_refused(read):
    ids = [str(10**15 + i) for i in range(40)]
    with pytest.raises(ValueError, match="only 15 digits"):
        read("".join(f"{ids[i]},cat\n" for i in (10, 20, 30)), ids=ids)
    assert (
        len(read("".join(f"{ids[i]},cat\n" for i in (10, 20, 31)), ids=ids).label) == 3
    )


@pytest.mark.parametrize(
    ("body", "label", "note"),
    [
        ("a,cat\nb,Cat", ["Cat", "Cat"], "'cat' ("),
        ("a,sea lion\nb,sea  lion", ["sea lion"] * 2, "as 'sea lion'"),
        ("a,cat\nb,\uff43at.", ["cat", "\uff43at."], "differ only in"),
        ("a,1\nb,1.0", ["1", "1"], "row 3) as '1'"),
        ("a,cat\nb, cat", ["cat", "cat"], "spaces around the label ' cat' in row 3"),
        ("a,cat,skip", [], "did not use the label 'cat' in row 2"),
        ("a,skip", ["skip"], "belong under 'status'"),
        ("gone,,skip", [], "not in the data: 'gone' in row 2"),
        ("7,cat", ["cat"], "did not strip them: '7' in row 2"),
        ("A,cat", ["cat"], "read the id 'A' in row 2 as 'a'"),
    ],
)
def test_mistakes_are_pointed_out(read, body, label, note):
    labels = read(body, ids=["a", "b", "7", "007"])
    assert list(labels.label.values()) == label
    assert len(labels.notes) == 1
    assert note in labels.notes[0]


def test_unicode_forms_are_one_class(read):
    assert set(read("001,caf\xe9\n002,cafe\u0301").label.values()) == {"caf\xe9"}


def test_a_row_with_a_label_is_never_taken_for_a_total(read):
    assert len(read("a,1\nb,2\nc,2\ntotal,5", ids=[*"abc", "total"]).label) == 4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,class\n001,a", "no column 'label'.*'id', 'class'"),
        ("id,label,status\n001,a,adit", "row 2: the status is 'adit'"),
        ("id,label,Label\n001,a,\n002,,b", "two label columns, which differ in row 3"),
        ("id,label,label\n001,a,b", "two label columns"),
        ("id,label,status;\n001,,;cat\n002,,;dog\n", "opened it as one column"),
        ("id,label,status,x;label\n001,,,a;cat\n", "opened it as one column"),
        ('"id,label,status"\n"001,cat,"\n', "opened it as one column"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(ValueError, match=rf"0\.csv.*{message}"):
        read(text, header="")


def test_rows_drawn_at_random_are_ordinary_and_known(read):
    labels = read("001,a,random\n002,,Random\n003,b,\n")
    assert labels.label == {0: "a", 2: "b"}
    assert labels.status == {0: "random", 1: "random", 2: ""}


def test_json_lines_as_labels(save, read_labels):
    path = save(
        '{"id": 1, "label": "cat"}\n{"id": "002", "status": "skip"}\n', "l.json"
    )
    labels = read_labels([path], IDS)
    assert (labels.label, labels.status) == ({0: "cat"}, {0: "", 1: "skip"})
    path = save('{"id": "001", "label": ["b", "a"]}\n{"id": "002", "label": []}\n')
    assert read_labels([path], IDS, task="tags").label == {0: "a;b"}


def test_tags_in_any_order_are_one_label(save, read_labels):
    path = save("id,label\n001,b; a;\n001,a;b;a\n002,;\n003,\n004,A\n005,a\n")
    labels = read_labels([path], IDS, task="tags")
    assert labels.label == {0: "a;b", 1: ";", 3: "a", 4: "a"}
    assert [split_tags(labels.label[i]) for i in (0, 1)] == [["a", "b"], []]
    assert "'A' (" in labels.notes[0]


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("id,label\n001,3750\n001,3750.0\n002,-1.250\n003,NA\n", [3750, -1.25]),
        ("id;label\n001;3,5\n002;1.234,5\n", [3.5, 1234.5]),
        ("id;label\n001;3,750\n", [3.75]),
        ('id,label\n001,"3,5"\n002,"1,250"\n', [3.5, 1.25]),
        ("id,label,status\n001,1e3,\n002,heavy,skip\n", [1000]),
    ],
)
def test_numbers_as_labels(save, text, values, read_labels):
    labels = read_labels([save(text)], IDS, task="number")
    assert list(map(float, labels.label.values())) == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\n001,3\n002,heavy\n", "row 3: the label 'heavy' is not a number"),
        ("id;label\n001;3.750\n002;7\n", "row 2: '3.750' .* could be 3.75 or 3750"),
        ("id;label\n001;3.750\n", "'3.750' .* could be a thousands separator"),
    ],
)
def test_labels_that_are_no_certain_number(save, text, message, read_labels):
    with pytest.raises(ValueError, match=message):
        read_labels([save(text)], IDS, task="number")


@pytest.mark.parametrize("step", [1, -1])
def test_a_review_overrides_the_other_files(save, step, read_labels):
    first = save("id,label,status\n001,a,\n002,a,audit\n003,a,\n004,a,\n005,a,\n", "a")
    rows = "001,b,b,\n002,b,c,\n003,,b,\n004,a,b,skip\n"
    review = save("id,label,suggested,status\n" + rows, "b")
    labels = read_labels([first, review][::step], IDS)
    assert labels.label == {0: "b", 1: "b", 2: "a", 4: "a"}
    assert labels.status == {0: "", 1: "audit", 2: "", 3: "skip", 4: ""}
    assert labels.reviewed == {0, 1}
    assert labels.place[0] == f"{review}, row 2"
    assert "'001' from 'a' to 'b'" in labels.notes[-1]
    later = save("id,label,suggested\n001,c,a\n", "c")
    assert read_labels([first, review, later], IDS).label[0] == "c"
    unasked = read_labels([first, save("id,label,suggested\n001,c,\n")], IDS)
    assert (unasked.label[0], unasked.reviewed) == ("c", set())


@pytest.mark.parametrize(
    "other",
    ["id,label,status,suggested\n001,b,,c\n", "id,label,suggested\n001,b,\n001,c,\n"],
)
def test_other_disagreements_are_still_conflicts(save, other, read_labels):
    with pytest.raises(ValueError, match="Labels conflict"):
        read_labels([save("id,label\n001,a\n", "a"), save(other)], IDS)


def test_an_unknown_id_may_have_moved(save, read_labels):
    folder = FolderSource(Path("photos"), ["2.jpg", "cat/1.jpg"])
    assert read_labels([save("id,label\n1.jpg,cat\n")], folder).label == {1: "cat"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_classes_file(save, encoding):
    text = 'café: Hot: or cold \r\n\r\n 16:9\r\na:b: c\r\nd:e\r\n"f: g, h"\r\ni:'
    assert read_classes(save(text, encoding=encoding)) == {
        **{"café": "Hot: or cold", "16:9": "", "a:b": "c"},
        **{"d": "e", "f": "g, h", "i": ""},
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (" \n", "is empty"),
        ("a\nb\na: again", "line 3: 'a' is already in line 1"),
        ("a\n: nameless", "line 2: .* is not a valid class"),
        ("a\tdescription", "line 1: .* is not a valid class"),
        (b"PK\x03\x04", "plain text"),
    ],
)
def test_a_faulty_classes_file(save, content, message):
    with pytest.raises(ValueError, match=rf"file\.csv.*{message}"):
        read_classes(save(content))
