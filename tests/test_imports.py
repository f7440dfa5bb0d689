import subprocess
import sys
import typing

import pytest

import skbayes_al


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.modal
def test_importing_loads_nothing_heavy_and_patches_only_modal():
    # modAL 0.4.2.1 imports torch itself, so only what comes on top of modAL counts.
    run("""
import sys
import modAL, pandas, sklearn.dummy, sklearn.utils

check_X_y, before = sklearn.utils.check_X_y, set(sys.modules)
learner = modAL.ActiveLearner(sklearn.dummy.DummyClassifier())
import skbayes_al, skbayes_al.strategies, skbayes_al.uncertainty

heavy = {"torch", "skorch", "matplotlib", "polars", "datasets"}
assert not heavy & (set(sys.modules) - before)
assert sklearn.utils.check_X_y is check_X_y
assert not hasattr(pandas.DataFrame, "append")
for _ in range(2):
    learner.teach(pandas.DataFrame([[1.0]]), pandas.Series([0]))
assert learner.X_training.shape == (2, 1)
""")


@pytest.mark.modal
def test_modules_of_modal_imported_later_are_repaired_too():
    run("""
import skbayes_al
import modAL.batch, pandas

frame = pandas.DataFrame([[1.0]])
assert modAL.batch.data_vstack([frame, frame]).shape == (2, 1)
""")


@pytest.mark.modal
@pytest.mark.parametrize(
    "first",
    [
        "import skbayes_al.weak_supervision",
        # A finder that asks all the others, ours among them.
        """
import sys
class Asking:
    def find_spec(self, *args):
        others = (f.find_spec(*args) for f in sys.meta_path if f is not self)
        return next(filter(None, others), None)
sys.meta_path.insert(0, Asking())
import skbayes_al
""",
        # Without our hook.
        "import sys; old = [*sys.meta_path]; import skbayes_al; sys.meta_path = old\n"
        "import skbayes_al.strategies",
        # Looking for modAL does not import it, and must not use up the repair.
        "import importlib.util, skbayes_al; importlib.util.find_spec('modAL.models')",
    ],
)
def test_modal_is_repaired_whatever_is_imported_first(first):
    run(f"""
{first}
import importlib.resources, modAL, pandas, sklearn.dummy

learner = modAL.ActiveLearner(sklearn.dummy.DummyClassifier())
for _ in range(2):
    learner.teach(pandas.DataFrame([[1.0]]), pandas.Series([0]))
assert learner.X_training.shape == (2, 1)
assert importlib.resources.files("modAL").joinpath("batch.py").is_file()
""")


@pytest.mark.modal
@pytest.mark.parametrize("module", ["modAL", "modAL.models"])
def test_a_second_thread_waits_for_the_repair(module):
    run(f"""
import threading, time
from skbayes_al import _modal

started, repair = threading.Event(), _modal.repair
_modal.repair = lambda: (started.set(), time.sleep(0.5), repair())
threading.Thread(target=__import__, args=["modAL"]).start()
assert started.wait(120)
from {module} import ActiveLearner

assert ActiveLearner._fit_to_known.__module__.startswith("skbayes_al")
""")


@pytest.mark.parametrize("words", ["--help", "suggest --help", "label x --wrong"])
def test_help_and_a_wrong_flag_load_no_library(words):
    run(f"""
import contextlib, sys

before = set(sys.modules)
from skbayes_al.cli import main

with contextlib.suppress(SystemExit):
    main({words.split()})
loaded = {{name.partition(".")[0] for name in set(sys.modules) - before}}
assert loaded - sys.stdlib_module_names == {{"skbayes_al"}}, loaded
""")


def test_type_hints_resolve():
    hints = typing.get_type_hints(skbayes_al.GPClassifier.predict_proba_samples)
    assert int in typing.get_args(hints["random_state"])


def test_public_names():
    assert set(skbayes_al.__all__) <= set(dir(skbayes_al))
    assert all(callable(getattr(skbayes_al, name)) for name in skbayes_al.__all__)
    with pytest.raises(AttributeError, match="no attribute 'BNN'"):
        _ = skbayes_al.BNN
