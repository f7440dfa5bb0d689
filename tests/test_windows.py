"""What differs on Windows, by imitation."""

import errno
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from skbayes_al._tables import is_free
from skbayes_al._utils import _atomic, _shell, shell_words, write_atomically
from skbayes_al.cli import main

WINDOWS = SimpleNamespace(platform="win32")


@pytest.mark.parametrize(
    ("word", "written"),
    [
        (r"C:\data\año.csv", r"C:\data\año.csv"),
        ("--labels", "--labels"),
        ("R&D", '"R&D"'),
        ("photos(1)", '"photos(1)"'),
        ("ann,bo", '"ann,bo"'),
        ("--id=-a.b", '"--id=-a.b"'),
        ("my photos\\", r'"my photos\\"'),
        ('5" & up', '--% "5"" & up"'),
        ("$(calc)", '--% "$(calc)"'),
        ("", '--% ""'),
    ],
)
def test_a_word_is_quoted_for_cmd_and_powershell(monkeypatch, word, written):
    monkeypatch.setattr(_shell, "sys", WINDOWS)
    assert shell_words(word) == written


def test_the_mark_for_powershell_is_ignored_where_cmd_passes_it_on(capsys):
    assert main(["--%", "report", "no such folder"]) == 1
    assert "no such folder" in capsys.readouterr().err


@pytest.fixture
def held(tmp_path, monkeypatch):
    """A file that another program holds for `n_tries` attempts to replace it."""
    file = SimpleNamespace(path=tmp_path / "next.csv", n_tries=sys.maxsize)
    file.path.write_text("old")

    def deny(self, *args, real):
        file.n_tries -= 1
        if file.n_tries >= 0:
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(self, *args)

    def replace(self, target, real=Path.replace):
        return deny(self, target, real=real)

    def open_(self, mode="r", *args, real=Path.open, **kwargs):
        if mode == "r+b":
            return deny(self, mode, real=real)
        return real(self, mode, *args, **kwargs)

    monkeypatch.setattr(_atomic, "sys", WINDOWS)
    monkeypatch.setattr(_atomic, "_PAUSES", (0, 0, 0))
    monkeypatch.setattr(Path, "replace", replace)
    monkeypatch.setattr(Path, "open", open_)
    return file


def test_saving_waits_for_a_file_that_is_held_for_a_moment(held):
    held.n_tries = 3
    write_atomically(held.path, "new")
    assert held.path.read_text() == "new"


def test_a_file_that_is_open_in_excel_is_named_before_the_work_and_after_it(held):
    for write in (is_free, lambda path: write_atomically(path, "new")):
        with pytest.raises(PermissionError, match=r"such as Excel.*next\.csv"):
            write(held.path)
    assert [path.read_text() for path in held.path.parent.iterdir()] == ["old"]
