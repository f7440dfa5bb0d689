"""Following `compare_strategies`: its progress bar, and the report of its folder."""

import shutil
import sys
import types
import warnings
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import BayesianRidge
from sklearn.naive_bayes import GaussianNB

from skbayes_al.cli import main


@pytest.mark.parametrize(
    ("place", "progress", "shown"),
    [
        ("terminal", None, True),
        ("notebook", None, True),
        ("log", None, False),
        ("terminal", False, False),
        ("log", True, True),
    ],
)
def test_a_bar_is_shown_where_someone_watches(
    compare, capsys, monkeypatch, place, progress, shown
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: place == "terminal")
    if place == "notebook":
        shell = types.SimpleNamespace(kernel=object())
        ipython = types.SimpleNamespace(get_ipython=lambda: shell)
        monkeypatch.setitem(sys.modules, "IPython", ipython)
    compare(n_steps=1, **{} if progress is None else {"progress": progress})
    said = capsys.readouterr().err
    assert "8/8 steps" in said if shown else not said


def report(folder, capsys):
    assert main(["report", str(folder)]) == 0
    return " ".join(capsys.readouterr().out.split())


def test_a_comparison_is_reported(compare, tmp_path, capsys):
    results = compare(out=tmp_path)
    printed = report(tmp_path, capsys)
    curves = 100 * results.pivot_table("accuracy", "n_labels", "strategy")
    assert "21 {entropy:.1f} {random:.1f}".format(**curves.loc[21]) in printed
    gap = np.trapezoid(curves["entropy"] - curves["random"]) / 3
    assert f"entropy random 21 {gap:+.2f}" in printed
    assert "ExtraTreesClassifier" in (tmp_path / "report.md").read_text()
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")

    compare(out=tmp_path, n_steps=4)
    report(tmp_path, capsys)
    assert "reached step 4" in (tmp_path / "report.md").read_text()


def test_each_score_is_reported_in_its_own_units(compare, data, tmp_path, capsys):
    y = {f"y_{part}": 1e6 * data[f"X_{part}"][:, 0] ** 2 for part in ("train", "test")}
    scoring = {
        "fit": "r2",
        "error": "neg_mean_absolute_error",
        "gap": lambda *_: np.nan,
    }
    arms = ["variance", "coverage"]
    results = compare(
        estimator=BayesianRidge(), strategies=arms, scoring=scoring, out=tmp_path, **y
    )
    printed = report(tmp_path, capsys)
    last = results.query("step == 3 and strategy == 'variance'")
    assert f"21 {last['error'].mean():.0f} " in printed
    assert f"21 {last['fit'].mean():#.4g} " in printed
    assert "coverage variance 21" in printed
    assert "gap is NaN or infinite" in printed


def test_a_stored_comparison_is_reported(tmp_path, capsys):
    stored = Path(__file__).with_name("stored") / "code-in-file"
    assert "closure" in report(shutil.copytree(stored, tmp_path / "run"), capsys)


@pytest.mark.parametrize("name", ["curves.png", "report.md"])
def test_a_users_own_figure_or_notes_are_kept(compare, tmp_path, capsys, name):
    compare(out=tmp_path, n_steps=1)
    (tmp_path / name).write_text("mine")
    with warnings.catch_warnings(action="always"):
        assert main(["report", str(tmp_path)]) == 0
    assert f"{name} was not written by skbayes-al" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"


def test_a_folder_with_no_step_says_so(compare, tmp_path, capsys):
    with pytest.raises(TypeError):
        compare(estimator=GaussianNB(), strategies=["bald"], out=tmp_path)
    assert main(["report", str(tmp_path)]) == 1
    assert "no finished step" in capsys.readouterr().err
