"""A run is not resumed after an edit to anything of the user's that it reaches."""

import importlib
import json
import linecache
import sys
import types

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

HELPERS = """
import functools

POWER = 101
OPTIONS = {"floor": 102}
IMPORTED = 103

def deepest(x, k=104):
    '''A docstring.'''
    return x ** (POWER / 100) + OPTIONS["floor"] + k + 105

def by_attribute(x):
    return deepest(x)

def logged(function):
    @functools.wraps(function)
    def wrapper(x):
        return function(x) + 106
    return wrapper

@logged
def decorated(x):
    return x + 107

@functools.lru_cache
def cached():
    return 108

class Base:
    def shift(self):
        return 109

def in_model():
    return 110

def in_scorer():
    return 111

def unused():
    return 901
"""
STUDY = """
import time
from dataclasses import dataclass
from functools import partial

import numpy as np
from modAL.utils.combination import make_query_strategy
from sklearn.metrics import make_scorer
from sklearn.naive_bayes import GaussianNB

import own_helpers
from own_helpers import IMPORTED, Base, cached, decorated

N_STEPS = 902
calls, log = 0, []
STARTED = time.time()

@dataclass
class Shifter(Base):
    size: int = 112

    @property
    def twice(self):
        return twice(self.size)

def twice(x):
    return 113 * x

def in_table(x):
    return x + 114

def by_partial(x, k):
    return x + k

def utility(learner, X):
    return X[:, 0] + 115

TABLE = {"a": in_table}
bound = partial(by_partial, k=116)
combined = make_query_strategy(utility, np.argsort)

def recursive(n):
    return recursive(n - 1) if n else 117

def mine(learner, X, n_instances):
    from own_late import late

    global calls
    calls += 1
    log.append(STARTED)
    x = own_helpers.by_attribute(np.abs(X[:, 0])) + decorated(1) + cached() + IMPORTED
    x += Shifter().shift() + Shifter().twice + TABLE["a"](1) + bound(1) + late()
    x += sum(recursive(n) for n in range(2)) + combined(learner, X)
    return np.argsort(x)[:n_instances]

class Model(GaussianNB):
    def fit(self, X, y):
        return super().fit(X + own_helpers.in_model() % 1, y)

SCORER = make_scorer(lambda y, found: np.mean(y == found) / own_helpers.in_scorer())
"""
FILES = {"own_helpers": HELPERS, "own_late": "def late(): return 118", "own": STUDY}


@pytest.fixture
def run(compare, tmp_path, monkeypatch):
    """Run the study from edited files, as a new process would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in FILES:
            sys.modules.pop(name, None)

    def run(old="", new="", n_steps=1, out=tmp_path / "run", arms=("mine",)):
        for name, text in FILES.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
        forget()
        linecache.clearcache()
        importlib.invalidate_caches()
        own = importlib.import_module("own")
        return compare(
            estimator=own.Model(),
            strategies=[getattr(own, arm, arm) for arm in arms],
            scoring=own.SCORER,
            n_steps=n_steps,
            n_repeats=1,
            out=out,
        )

    yield run
    forget()


USED = (
    "POWER OPTIONS IMPORTED deepest deepest decorated decorated cached Base in_model "
    "in_scorer Shifter twice in_table utility bound recursive late"
)


@pytest.mark.parametrize(("number", "name"), list(enumerate(USED.split(), 101)))
def test_an_edit_to_anything_that_is_used_is_named(run, tmp_path, number, name):
    run(n_steps=0)
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    with pytest.raises(ValueError, match=f"settings: {name}, which .* has changed"):
        run(str(number), "200")
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("901", "2"),
        ("902", "2"),
        ("A docstring", "Other words"),
        ("\ndef ", "\n# A comment\ndef "),
        (" + ", "+"),
    ],
)
def test_other_edits_and_a_strategys_own_state_do_not_count(run, old, new):
    run(n_steps=0)
    assert_frame_equal(run(old, new), run(out=None))


def test_a_run_goes_on_in_the_same_process(run, compare, tmp_path):
    run(n_steps=0)
    own = sys.modules["own"]
    assert own.calls == len(own.log) == 1
    study = {"estimator": own.Model(), "strategies": [own.mine], "scoring": own.SCORER}
    assert len(compare(**study, n_steps=1, n_repeats=1, out=tmp_path / "run")) == 2


def test_a_strategy_that_sits_a_call_out_is_not_forgotten(run):
    run(n_steps=0)
    run("113", "200", arms=["random"])
    with pytest.raises(ValueError, match=r"twice, which strategy\.mine uses"):
        run("113", "200")


def test_a_strategy_that_never_gave_a_step_can_be_mended(run):
    run(arms=["random"])
    with pytest.raises(ZeroDivisionError):
        run("113", "1 / 0")
    assert len(run()) == 2


def test_a_folder_that_recorded_none_of_this_goes_on_and_starts_to(run, tmp_path):
    run(n_steps=0)
    path = tmp_path / "run" / "run.json"
    header = json.loads(path.read_text())
    del header["own_code"]
    path.write_text(json.dumps(header))
    run()
    with pytest.raises(ValueError, match="twice"):
        run("113", "200", n_steps=2)


@pytest.mark.parametrize(("old", "name"), [("7", "score"), ("secret", "KEY")])
def test_a_notebooks_cells_count_too(compare, tmp_path, monkeypatch, old, name):
    cell = (
        "KEY = 'secret'\ndef score(X): return X[:, len(KEY) % 2] * 7\n"
        "def mine(learner, X, n_instances): return score(X).argsort()[:n_instances]\n"
    )

    def run(text):
        lines = text.splitlines(keepends=True)
        monkeypatch.setitem(linecache.cache, "<cell>", (1, None, lines, "<cell>"))
        monkeypatch.setitem(sys.modules, "notebook", types.ModuleType("notebook"))
        exec(compile(text, "<cell>", "exec"), vars(sys.modules["notebook"]))
        compare(strategies=[sys.modules["notebook"].mine], n_steps=0, out=tmp_path)

    run(cell)
    run("\n\n" + cell)
    assert "secret" not in (tmp_path / "run.json").read_text()
    with pytest.raises(ValueError, match=f"{name}, which strategy.mine uses"):
        run(cell.replace(old, "8"))


def test_a_frozen_step_that_was_fitted_anew_is_noticed(compare, data, tmp_path):
    def run(n_rows):
        scaler = StandardScaler().fit(np.array(data["X_train"][:n_rows]))
        model = make_pipeline(FrozenEstimator(scaler), GaussianNB())
        compare(estimator=model, n_steps=0, out=tmp_path)

    run(100)
    run(100)
    with pytest.raises(ValueError, match="the frozen StandardScaler"):
        run(50)
