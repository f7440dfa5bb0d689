"""Folders must outlive the code that wrote them.

Release 0.1.0 wrote those in `stored`. Never regenerate them: if one is refused, so
are the folders of users.
"""

import dataclasses
import json
import linecache
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB
from sklearn.utils import Bunch

from skbayes_al import BNNClassifier
from skbayes_al.experiments import compare_strategies, load_results
from skbayes_al.experiments._command import run_protocol
from skbayes_al.experiments._describe import describe, differences
from skbayes_al.experiments._protocols import PROTOCOLS

STORED = Path(__file__).with_name("stored")
SHAPES = {"mnist": (28, 28), "cats-dogs": (64, 64, 3), "cifar10": (32, 32, 3)}

pytestmark = pytest.mark.filterwarnings("ignore:Since the run in")


def noise(name):
    n_classes = 2 if name == "cats-dogs" else 10
    X = np.random.RandomState(0).randint(256, size=(110, *SHAPES[name]), dtype=np.uint8)
    y = np.arange(110, dtype=np.int64) % n_classes
    rows = {
        "X_train": X[:100],
        "y_train": y[:100],
        "X_test": X[100:],
        "y_test": y[100:],
    }
    return Bunch(**rows, class_names=list(map(str, range(n_classes))))


def change_protocol(monkeypatch, name, **changes):
    monkeypatch.setitem(
        PROTOCOLS, name, dataclasses.replace(PROTOCOLS[name], **changes)
    )


@pytest.mark.parametrize("name", ["digits", *SHAPES])
def test_a_stored_protocol_goes_on(name, tmp_path, monkeypatch):
    out = shutil.copytree(STORED / name, tmp_path / name)
    before = load_results(out)
    if name in SHAPES:
        change_protocol(monkeypatch, name, load=lambda source: noise(name))
    # As a later release pins a parameter that it has added.
    change_protocol(monkeypatch, name, model=PROTOCOLS[name].model | {"verbose": 0})
    arms = list(before["strategy"])
    run_protocol(name, out, strategies=arms, n_steps=0, n_repeats=2, epochs=1, n_jobs=1)
    after = load_results(out)
    assert len(after) == 2 * len(before)
    assert_frame_equal(after.query("repeat == 0").reset_index(drop=True), before)


def test_a_changed_protocol_is_refused(tmp_path, monkeypatch):
    out = shutil.copytree(STORED / "digits", tmp_path / "run")
    model = PROTOCOLS["digits"].model | {"lr": 0.5}
    change_protocol(monkeypatch, "digits", model=model)
    with pytest.raises(ValueError, match=r"model\.lr was 0\.01 and is now 0\.5"):
        run_protocol("digits", out, epochs=1)


def test_a_stored_comparison_goes_on_with_a_new_parameter(tmp_path):
    out = shutil.copytree(STORED / "own", tmp_path / "run")
    header = json.loads((out / "run.json").read_text())
    del header["settings"]["estimator"]["batch_size"]  # as if it came later
    (out / "run.json").write_text(json.dumps(header))
    X, y = load_iris(return_X_y=True)

    def extend(**settings):
        net = BNNClassifier(max_epochs=1, n_samples=3, **settings)
        rows = X[::2], y[::2], X[1::2], y[1::2]
        return compare_strategies(net, ["bald"], *rows, n_steps=1, n_repeats=1, out=out)

    with pytest.raises(ValueError, match="batch_size was 'unset' and is now 7"):
        extend(batch_size=7)
    with pytest.raises(ValueError, match="run of compare_strategies, not of digits"):
        run_protocol("digits", out)
    assert_frame_equal(extend()[:1], load_results(STORED / "own"))


def test_a_dropped_parameter_counts_only_if_it_was_set(monkeypatch):
    usual, other = describe(GaussianNB()), describe(GaussianNB(var_smoothing=1.0))
    monkeypatch.setattr(GaussianNB, "get_params", lambda self, deep: {"priors": None})
    assert not list(differences(usual, describe(GaussianNB())))
    assert list(differences(other, describe(GaussianNB()))) == [
        "var_smoothing was 1.0 and is now 'unset'"
    ]


def test_torch_may_add_to_what_every_module_holds():
    layer = torch.nn.Linear(2, 2)
    old = describe(layer)
    del old["_forward_hooks"]
    assert not list(differences(old, describe(layer)))
    layer.register_forward_hook(lambda module, x, output: 2 * output)
    assert list(differences(old, describe(layer)))


@pytest.fixture
def typed(monkeypatch):
    """Describe the `thing` in some code, as a notebook's cell or a prompt runs it."""

    def run(text, prompt=False):
        lines = text.splitlines(keepends=True)
        monkeypatch.setitem(linecache.cache, "<cell>", (1, None, lines, "<cell>"))
        names = {"__name__": "notebook"}
        exec(compile(text, "<prompt>" if prompt else "<cell>", "exec"), names)
        return describe(names["thing"])

    return run


@pytest.mark.parametrize("prompt", [False, True])
@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("def thing(x): return x+1", "\ndef thing(\n  x,\n):\n  return x + 1  # why"),
        ("thing, n_steps = lambda x: x + 1, 5", "thing, n_steps = lambda x: x + 1, 9"),
        ("thing = [lambda: 5, lambda: 6][1 - 1]", "thing = lambda: 5"),
        ("class thing:\n def f(s): return 1", "class thing:\n\n  def f(s): return (1)"),
        ("class thing: widths = [1]", "class thing:\n  widths = [1,]"),
        ("def thing(x, *, k=1): pass", "def thing(x, *, k=1,): pass"),
    ],
)
def test_code_is_compared_by_what_it_says(typed, text, same, prompt):
    stored = str(typed(text, prompt))
    assert not list(differences(stored, typed(same, prompt)))
    (change,) = differences(stored, typed(text.replace("1", "2", 1), prompt), "arm")
    assert change.endswith("(arm) has changed")
