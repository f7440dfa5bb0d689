"""The table through which old pickles find what has moved."""

import importlib
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from skbayes_al._containers import DatasetRows
from skbayes_al._utils._moved import MOVED


def unpickle(path):
    module, name = path.split(":")
    return pickle.loads(f"cskbayes_al.{module}\n{name}\n.".encode())


@pytest.mark.parametrize("old", MOVED)
def test_each_old_path_leads_to_the_new_one(old):
    module, _, name = MOVED[old].partition(":")
    held = vars(importlib.import_module(f"skbayes_al.{module}"))
    if name:
        assert unpickle(old) is held[name]
    else:
        names = [name for name in held if name[0] != "_" and callable(held[name])]
        assert names and all(unpickle(f"{old}:{name}") is held[name] for name in names)


def test_a_whole_package_may_be_gone(monkeypatch):
    monkeypatch.setitem(MOVED, "_gone._inner:Old", "_containers:DatasetRows")
    assert unpickle("_gone._inner:Old") is DatasetRows
    del sys.modules["skbayes_al._gone"], sys.modules["skbayes_al._gone._inner"]
    delattr(sys.modules["skbayes_al"], "_gone")


def test_what_never_existed_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        unpickle("_utils._data:DatasetRows")
    with pytest.raises(AttributeError, match="Other"):
        unpickle("_utils._datasets:Other")


@pytest.mark.parametrize("name", ["1-function", "2-rule-dataset"])
def test_a_pickle_opens_before_the_package_is_imported(name):
    path = Path(__file__).with_name("stored") / f"{name}.pkl.gz"
    code = "import gzip, pickle, sys; pickle.load(gzip.open(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", code, path], check=True)
