"""Label Studio's tasks and exports.

The stored exports are what Label Studio 1.23.2 gave for stored/tasks.json, after a
script had labelled three tasks through its API and skipped the fourth.
"""

import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from skbayes_al.labeling import write_label_studio

STORED = Path(__file__).parent / "stored"
IDS = ["001", "002", "003", "004", "005"]
CLASSES = ["cat", "None", '$5 <b>&"']
FRAME = pd.DataFrame(
    {
        "id": IDS,
        "label": "",
        "status": ["", "audit", "", "", ""],
        "msg": ["hi", "=1+1", "<b>x</b>", "a\nb", "é"],
        "age": ["1", "", "3", "4", "5"],
    }
)
SKIP = {"result": [], "was_cancelled": True}


def choice(*classes, name="label", **more):
    result = {"from_name": name, "type": "choices", "value": {"choices": classes}}
    return {"result": [result], **more}


def task(*annotations, status="", **more):
    data = {"row_id": "001", "row_status": status, "skbayes_al_format": 1}
    return {"id": 41, "data": data, "annotations": annotations} | more


@pytest.fixture
def read(save, read_labels):
    return lambda *tasks: read_labels([save(json.dumps(tasks), "export.json")], IDS)


def test_tasks_and_config_are_those_that_label_studio_accepted(tmp_path):
    config = write_label_studio(tmp_path / "t.json", FRAME, CLASSES, text_column="msg")
    assert config.read_text("utf-8") == (STORED / "tasks.xml").read_text("utf-8")
    assert (tmp_path / "t.json").read_text() == (STORED / "tasks.json").read_text()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", [".json", "-min.json", ".csv"])
def test_stored_exports_still_open(save, ending, encoding, read_labels):
    text = (STORED / f"label-studio{ending}").read_text("utf-8")
    labels = read_labels([save(text, "export", encoding)], IDS)
    assert labels.label == {0: '$5 <b>&"', 1: "None", 2: "owl"}
    skipped = {3: "skip"} if ending == ".json" else {}
    assert labels.status == {0: "", 1: "audit", 2: ""} | skipped
    assert any("leaves out skipped" in note for note in labels.notes) == (not skipped)


def test_images_are_served_from_under_the_folders_parent(tmp_path):
    frame = pd.DataFrame({"id": ["a b/é#1&+.png"], "label": "", "status": ""})
    config = write_label_studio(tmp_path / "t.json", frame, [], tmp_path / "photos")
    (written,) = json.loads((tmp_path / "t.json").read_text())
    url = "/data/local-files/?d=photos/a%20b/%C3%A9%231%26%2B.png"
    assert written["data"]["image"] == url
    assert [tag.tag for tag in ElementTree.parse(config).getroot()] == [
        "Image",
        "TextArea",
    ]


def test_own_files_are_replaced_but_not_an_edited_config(tmp_path, read_labels):
    path = Path(shutil.copy(STORED / "tasks.json", tmp_path))
    shutil.copy(STORED / "tasks.xml", tmp_path)
    config = write_label_studio(path, FRAME[:1], ["owl", "\x1b"])
    assert [tag.get("value") for tag in ElementTree.parse(config).iter("Choice")] == [
        "owl"
    ]
    config.write_text(edited := config.read_text().replace("owl", "emu"))
    write_label_studio(path, FRAME[:2], ["owl"])
    assert config.read_text() == edited
    assert read_labels([path], IDS).listed == [0, 1]


@pytest.mark.parametrize(
    "content",
    [
        (STORED / "label-studio.json").read_bytes(),
        (STORED / "label-studio-min.json").read_bytes(),
        json.dumps([task(SKIP)]),
        json.dumps([task(drafts=[choice("cat")])]),
        json.dumps([{"data": task()["data"] | {"label": "cat"}}]),
    ],
    ids=["full", "min", "skip", "draft", "typed in"],
)
def test_annotations_are_never_replaced(save, content):
    before = (path := save(content, "next.json")).read_bytes()
    with pytest.raises(FileExistsError):
        write_label_studio(path, FRAME, CLASSES)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("exported", "label", "status"),
    [
        (task(choice("cat"), choice("cat")), "cat", ""),
        (task(SKIP, choice("cat")), "cat", ""),
        (task(choice("cat", was_cancelled=True)), None, "skip"),
        (task(SKIP, status="audit"), None, "skip"),
        (task(choice("cat"), choice("dog", ground_truth=True)), "dog", ""),
        (task(choice("cat", name="sentiment")), "cat", ""),
        (task(predictions=[choice("cat")], drafts=[choice("cat")]), None, ""),
        (task(choice("cat"), data={"id": 1, "status": "audit"}), "cat", "audit"),
    ],
)
def test_annotations(read, exported, label, status):
    labels = read(exported)
    assert (labels.label.get(0), labels.status) == (label, {0: status})
    assert (labels.reason[0] == "audit") == ("audit" in exported["data"].values())


@pytest.mark.parametrize(
    ("exported", "message"),
    [
        (task(choice("cat"), choice("dog")), r"'cat' \(.*task 41\) and 'dog'"),
        (task(choice("cat", "dog")), r"task 41: .* several classes \(cat, dog\)"),
        ({"row_id": "001", "label": {"choices": ["a", "b"]}}, "several classes"),
        ({"row_id": "001", "label": "cat", "new_label": "owl"}, "several classes"),
        ({"row_id": "001", "annotation_id": 3, "kind": "cat"}, "none holds a class"),
        ({"id": 1, "label": "cat", "annotation_id": 3}, "which row of the data"),
        (task(data={"row_id": "001", "skbayes_al_format": 3}), "a newer skbayes-al"),
        (task({"result": [3]}), "not laid out as"),
        (3, "not a list of"),
    ],
)
def test_refusals(read, exported, message):
    with pytest.raises(ValueError, match=message):
        read(exported)


def test_totals_under_a_csv_export(save, read_labels):
    text = (STORED / "label-studio.csv").read_text("utf-8")
    labels = read_labels([save(text + "Total,3,,,21,,,,6,,3,,\n")], IDS)
    assert labels.label == read_labels([save(text)], IDS).label
    assert "skipped row 5 as totals" in labels.notes[0]
    with pytest.raises(ValueError, match=r"row 5.* a total and not a task"):
        read_labels([save(text + "18,3,,,21,,,,6,,3,,\n")], IDS)


@pytest.mark.parametrize("text", ['[{"data": {', "", "[" * 100_000])
def test_broken_json(save, text, read_labels):
    with pytest.raises(ValueError, match=r"export\.json"):
        read_labels([save(text, "export.json")], IDS)


@pytest.mark.parametrize("respell", [str.upper, lambda h: h.replace("_", " ").title()])
def test_a_resaved_csv_export_is_never_matched_by_task_number(
    save, respell, read_labels
):
    header, body = (STORED / "label-studio.csv").read_text("utf-8").split("\n", 1)
    path = save(f"{respell(header)}\n{body.replace(',1,', ',1.0,')}")
    labels = read_labels([path], [str(row) for row in range(1, 10)])
    assert labels.label == {0: '$5 <b>&"', 1: "None", 2: "owl"}


def test_configs_for_tags_and_numbers(tmp_path):
    config = write_label_studio(tmp_path / "t.json", FRAME, ["a"], task="tags")
    choices = ElementTree.parse(config).find("Choices")
    assert choices.get("choice") == "multiple"
    assert [tag.get("alias", tag.get("value")) for tag in choices] == ["a", ";"]
    config = write_label_studio(tmp_path / "t.json", FRAME, [], task="number")
    assert [tag.tag for tag in ElementTree.parse(config).getroot()] == [
        "Table",
        "Number",
    ]


NUMBER = {"from_name": "label", "type": "number", "value": {"number": 1.234}}
CSV = "annotation_id,annotator,lead_time,row_id,label,new_label\n1,1,2,001,"


@pytest.mark.parametrize(
    ("exported", "kind", "label"),
    [
        (task(choice("b", "a"), choice("a", "b")), "tags", "a;b"),
        (task(choice(";")), "tags", ";"),
        ({"row_id": "001", "label": {"choices": ["b", "a"]}}, "tags", "a;b"),
        (CSV + '"{""choices"": [""b"", ""a""]}",d; c', "tags", "a;b;c;d"),
        (task({"result": [NUMBER]}), "number", "1.234"),
        ({"row_id": "001", "label": [{"number": 0}]}, "number", "0"),
        (CSV + '"[{""number"": 1.234}]",', "number", "1.234"),
    ],
)
def test_exports_of_tags_and_numbers(save, exported, kind, label, read_labels):
    text = exported if isinstance(exported, str) else json.dumps([exported])
    assert read_labels([save(text)], IDS, task=kind).label == {0: label}
