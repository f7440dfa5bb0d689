"""Folders must outlive the code that wrote them.

Release 0.1.0 wrote those in `stored`. Never regenerate them: if one is refused, so
are the folders of users.
"""

import dataclasses
import json
import linecache
import re
import shutil
import sys
import types
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import Bunch

from skbayes_al import BBVILogisticRegression, BNNClassifier
from skbayes_al.cli import main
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


def test_a_stored_protocol_is_reported(tmp_path, capsys):
    out = shutil.copytree(STORED / "digits", tmp_path / "run")
    assert main(["report", str(out)]) == 0
    printed = capsys.readouterr().out
    assert all(arm in printed for arm in load_results(out)["strategy"])


def test_a_stored_protocol_was_in_float32(tmp_path):
    out = shutil.copytree(STORED / "digits", tmp_path / "run")
    with pytest.raises(ValueError, match="precision was 'float32' and is now 'auto'"):
        run_protocol("digits", out, epochs=1, precision="auto")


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
        net = BNNClassifier(max_epochs=1, n_samples=3, calibration=None, **settings)
        rows = X[::2], y[::2], X[1::2], y[1::2]
        return compare_strategies(net, ["bald"], *rows, n_steps=1, n_repeats=1, out=out)

    with pytest.raises(ValueError, match="batch_size was 'unset' and is now 7"):
        extend(batch_size=7)
    with pytest.raises(ValueError, match="run of compare_strategies, not of digits"):
        run_protocol("digits", out)
    assert_frame_equal(extend()[:1], load_results(STORED / "own"))


def on_iris(estimator, strategies, out, n_steps=1):
    X, y = load_iris(return_X_y=True)
    rows = X[::2], y[::2], X[1::2], y[1::2]
    sizes = {"n_initial": 6, "n_instances": 3, "n_steps": n_steps, "n_repeats": 1}
    return compare_strategies(estimator, strategies, *rows, **sizes, out=out)


def draws_dropout_masks_as_stored():
    """Builds of torch differ in the masks that a seed gives."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        kept = torch.nn.functional.dropout(torch.ones(16)).nonzero().ravel()
    return kept.tolist() == [2, 6, 7, 9, 10, 11, 12, 14, 15]


def scaled_net(**settings):
    return make_pipeline(StandardScaler(), BNNClassifier(max_epochs=5, **settings))


@pytest.mark.parametrize(
    ("name", "make", "argument", "value"),
    [
        ("net", scaled_net, "calibration", None),
        ("logistic", BBVILogisticRegression, "prior_scale", 1.0),
    ],
)
def test_a_stored_comparison_of_a_default_model_ends_as_it_did_given_the_old_default(
    name, make, argument, value, tmp_path, monkeypatch
):
    for gpu in (torch.cuda, torch.backends.mps):  # the stored runs are from a CPU
        monkeypatch.setattr(gpu, "is_available", lambda: False)
    out = shutil.copytree(STORED / name, tmp_path / "run")
    journal = out / "steps.jsonl"
    journal.write_text(journal.read_text().splitlines(keepends=True)[0])
    with pytest.raises(ValueError, match=re.escape(f"(pass {argument}={value})")):
        on_iris(make(), ["bald"], out, n_steps=2)
    assert (out / "run.json").read_text() == (STORED / name / "run.json").read_text()
    found = on_iris(make(**{argument: value}), ["bald"], out, n_steps=2)
    if name == "net" and not draws_dropout_masks_as_stored():
        pytest.skip("the run resumed, but this torch cannot repeat its picks")
    assert_frame_equal(found, load_results(STORED / name))


def test_a_stored_comparison_that_names_its_devices_goes_on(tmp_path):
    out = shutil.copytree(STORED / "calibrated", tmp_path / "run")
    assert '"device":"cpu"' in (out / "steps.jsonl").read_text()
    found = on_iris(BNNClassifier(max_epochs=5, device="cpu"), ["bald"], out, n_steps=2)
    assert len(found) == 3
    assert_frame_equal(found[:2], load_results(STORED / "calibrated"))


class Model(ClassifierMixin, BaseEstimator):
    """Its results depend on `shift`, which `release` adds or gives a new default."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        self.bayes_ = GaussianNB().fit(X + getattr(self, "shift", 0), y)
        return self

    def predict(self, X):
        return self.bayes_.predict(X)


def release(monkeypatch, default):
    def init(self, shift=default):
        self.shift = shift

    monkeypatch.setattr(Model, "__init__", init)
    monkeypatch.setattr(Model, "_as_released", {"shift": 0}, raising=False)


def by_model(learner, X, n_instances, model):
    return np.arange(n_instances) + 10 * getattr(model, "shift", 0)


PLACES = {
    "alone": lambda model: (model, ["random"]),
    "pipeline": lambda model: (make_pipeline(StandardScaler(), model), ["random"]),
    "grid": lambda model: (
        GridSearchCV(make_pipeline(GaussianNB()), {"gaussiannb": [model]}, cv=2),
        ["random"],
    ),
    "strategy": lambda model: (GaussianNB(), [partial(by_model, model=model)]),
}


@pytest.mark.parametrize("place", PLACES.values(), ids=PLACES)
@pytest.mark.parametrize("added", [True, False])
def test_a_run_asks_for_the_default_that_it_began_with(
    place, added, tmp_path, monkeypatch
):
    if not added:
        release(monkeypatch, 0)
    expected = on_iris(*place(Model()), None, n_steps=3)
    on_iris(*place(Model()), tmp_path, n_steps=0)
    release(monkeypatch, 2)
    assert not on_iris(*place(Model()), None, n_steps=3).equals(expected)

    with pytest.raises(ValueError, match="shift was 0 and is now 1"):
        on_iris(*place(Model(shift=1)), tmp_path)
    for n_steps in (1, 3):  # an extension must not make the folder forget
        with pytest.raises(ValueError, match=r"was 0 and is now 2 \(pass shift=0\)"):
            on_iris(*place(Model()), tmp_path, n_steps)
        with warnings.catch_warnings(action="error"):
            found = on_iris(*place(Model(shift=0)), tmp_path, n_steps)
    assert_frame_equal(found, expected)


@pytest.mark.filterwarnings("error")
def test_a_run_that_began_after_the_change_is_not_set_back(tmp_path, monkeypatch):
    release(monkeypatch, 2)
    on_iris(Model(), ["random"], tmp_path / "left", n_steps=0)
    found = on_iris(Model(), ["random"], tmp_path / "left")
    assert_frame_equal(found, on_iris(Model(), ["random"], None))
    on_iris(Model(shift=0), ["random"], tmp_path / "passed", n_steps=0)
    with pytest.raises(ValueError, match="shift was 0 and is now 2"):
        on_iris(Model(), ["random"], tmp_path / "passed")


def own_code(monkeypatch, file, text, notebook):
    """Run a user's code, from a module or from a cell, whose classes have no source."""
    file.write_text(text)
    linecache.checkcache()
    module = types.ModuleType("own")
    if not notebook:
        module.__file__ = str(file)
    monkeypatch.setitem(sys.modules, "own", module)
    exec(compile(text, file, "exec"), vars(module))
    return module.Model(), module.STRATEGIES


@pytest.mark.parametrize("place", ["file", "notebook"])
def test_a_stored_comparison_of_own_code_goes_on(place, tmp_path, monkeypatch):
    out = shutil.copytree(STORED / f"code-in-{place}", tmp_path / "run")
    before, text = load_results(out), (STORED / "code.txt").read_text()

    def extend(text):
        study = own_code(monkeypatch, tmp_path / "own.py", text, place == "notebook")
        return on_iris(*study, out)

    edits = {"1e-3": "Model", "[::-1]": "last", "offset(4)": "pick", "+ 7": "lambda"}
    for old, name in edits.items():
        with pytest.raises(ValueError, match=f"the code of .*{name}.* has changed"):
            extend(text.replace(old, old.replace(re.search(r"\d", old)[0], "20")))
    after = extend("# A comment\n" + text.replace("Take", "Pick").replace(" + ", "+"))
    assert len(after) == 2 * len(before)
    assert_frame_equal(after.query("step == 0").reset_index(drop=True), before)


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
