import os
import signal
import subprocess
import sys
import time
import warnings

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from sklearn.datasets import load_digits

from skbayes_al import GPClassifier
from skbayes_al.cli import main
from skbayes_al.experiments import _runner, compare_strategies, load_results
from skbayes_al.experiments._command import _cpu_jobs
from skbayes_al.experiments._folder import Folder
from skbayes_al.experiments._report import report_of

DIGITS = ["run", "digits", "--epochs", "3", "--repeats", "2"]
ARMS = ["--strategy", "bald", "--strategy", "random"]


def status(*args):
    try:
        return main([str(arg) for arg in args])
    except SystemExit as exit:
        return exit.code


def test_digits_prints_tables_and_writes_a_portable_folder(
    tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    assert status(*DIGITS, "--steps", 1, "--jobs", 1) == 0
    printed, progress = capsys.readouterr()
    out = tmp_path / "runs" / "digits"
    results = pd.read_csv(out / "results.csv")
    assert results["n_labels"].tolist() == [20, 30] * 14
    means = (
        results.query("step == 1").groupby("strategy", sort=False)["accuracy"].mean()
    )
    lines = [line.split() for line in printed.splitlines()]
    # Within half of the last digit: a mean of two can fall on a tie in rounding.
    (shown,) = [line[1:] for line in lines if line[:1] == ["30"]]
    assert list(map(float, shown)) == pytest.approx(list(100 * means), abs=0.05 + 1e-9)
    (shown,) = [line[3] for line in lines if line[:3] == ["bald", "random", "30"]]
    gain = 50 * (means["bald"] - means["random"])
    assert float(shown) == pytest.approx(gain, abs=0.005 + 1e-9)
    assert "28/28" in progress
    savings = printed.partition("Labels to reach random sampling's best accuracy")[2]
    assert all(f"\n{arm} " in savings for arm in means.index.drop("random"))
    report = (out / "report.md").read_text()
    assert "not the protocol's 100" in report
    for name in ["curves.png", "bayesian_vs_frequentist.png", "uncertain.png"]:
        assert (out / name).read_bytes().startswith(b"\x89PNG")
        assert f"]({name})" in report
    for path in out.iterdir():
        assert tmp_path.name.encode() not in path.read_bytes()

    assert status(*DIGITS, "--epochs", 4) == 1
    assert "max_epochs was 3 and is now 4" in capsys.readouterr().err


def test_the_demo_compares_the_defaults_and_leads_with_the_saving(tmp_path, capsys):
    command = ["run", "demo", "--repeats", 2, "--jobs", 1, "--out", tmp_path]
    assert status(*command, "--steps", 2) == 0
    capsys.readouterr()
    assert status(*command, "--steps", 4) == 0
    first = " ".join(capsys.readouterr().out.strip().split("\n\n")[0].split())

    X, y = load_digits(return_X_y=True)
    test, train = np.split(np.random.RandomState(0).permutation(len(y)), [600])
    rows = X[train] / 16, y[train], X[test] / 16, y[test]
    expected = compare_strategies(
        GPClassifier(), ["auto", "random"], *rows, n_steps=4, n_repeats=2
    )
    pd.testing.assert_frame_equal(load_results(tmp_path), expected)

    means = expected.pivot_table("accuracy", "n_labels", "strategy")
    target, best = means["random"].max(), means["random"].idxmax()
    needed = np.ceil(np.interp(target, means["auto"], means.index))
    assert first.startswith(
        f"auto reached random sampling's best accuracy ({target:.1%} at {best} labels)"
        f" with {needed:.0f} labels: {1 - needed / best:.0%} fewer (95% interval"
    )
    assert first in (tmp_path / "report.md").read_text()
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_mnist_is_reported_beside_the_thesis_even_in_part(tmp_path, capsys):
    X = np.random.default_rng(0).integers(256, size=(50, 28, 28), dtype=np.uint8)
    y = np.arange(50) % 10
    source, out = tmp_path / "mnist.npz", tmp_path / "out"
    np.savez(source, x_train=X[:40], y_train=y[:40], x_test=X[40:], y_test=y[40:])
    command = ["run", "mnist", "--source", source, "--out", out, *ARMS, "--jobs", 1]
    assert status(*command, "--steps", 1, "--repeats", 1, "--epochs", 1) == 0
    journal = out / "steps.jsonl"
    journal.write_bytes(journal.read_bytes()[:-5])
    assert status("report", out) == 0
    assert len(pd.read_csv(out / "results.csv")) == 3
    report = " ".join((out / "report.md").read_text().split())
    assert "| bald | 30 | not reached / not reached | 230 / 380 | 145 / 335 |" in report
    assert "reached between step 0 and step 1" in report
    assert "| bald | 500 | not run | 96.1 |" in report


def test_the_precision_is_recorded_and_kept_to(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("skbayes_al.experiments._command.publish", lambda *a, **k: None)
    command = [*DIGITS, *ARMS, "--steps", 0, "--jobs", 1, "--device", "cpu", "--out"]
    assert status(*command, tmp_path, "--precision", "bfloat16") == 0
    assert '"device":"cpu in bfloat16"' in (tmp_path / "steps.jsonl").read_text()
    assert "not the protocol's float32" in report_of(Folder.read(tmp_path)).markdown({})
    assert status(*command, tmp_path) == 1
    assert "precision was 'bfloat16' and is now 'float32'" in capsys.readouterr().err


def test_files_are_refreshed_during_a_run(tmp_path, monkeypatch):
    sizes = []
    monkeypatch.setattr(_runner, "_PUBLISH_SECONDS", -1)
    monkeypatch.setattr(
        "skbayes_al.experiments._command.publish",
        lambda folder, data: sizes.append(len(folder.results())),
    )
    assert status(*DIGITS, *ARMS, "--steps", 0, "--jobs", 1, "--out", tmp_path) == 0
    assert sizes == [1, 2, 3, 4, 4]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("", "required: COMMAND"),
        ("run fashion", "invalid choice"),
        ("run digits --steps -1", "at least 0; got '-1'"),
        ("run digits --repeats 2.5", "whole number"),
        ("run digits --jobs 0", "at least 1"),
        ("run digits --device abacus", "device must be"),
        ("run mnist --device cuda:99", "not available on this machine"),
        ("run digits --steps 500", "at most 117 steps"),
        ("run digits --strategy bold", "'bald'"),
        ("run digits --strategy variance", "'variance' does not work for class"),
        ("run demo --epochs 3", "takes no --epochs"),
        ("run demo --precision auto", "takes no --epochs, --precision"),
        ("run demo --device cuda", "on the CPU"),
        ("run digits --source file", "takes no --source"),
        ("run digits --out file", "file is not a folder"),
        ("run digits --out file/below", "file is not a folder"),
        ("run digits --out .", "would overwrite its results.csv"),
        ("run mnist --source absent", "no file absent"),
        ("run cifar10 --source file", "another kind of file"),
        ("run cats-dogs --source .", "is a folder"),
        ("report .", "not the folder of a run"),
    ],
)
def test_mistakes_get_a_message(tmp_path, monkeypatch, capsys, args, message):
    monkeypatch.chdir(tmp_path)
    for name in ["file", "results.csv"]:
        (tmp_path / name).write_text("mine")
    assert status(*args.split()) in (1, 2)
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine", "mine"]


def test_a_folder_without_write_permission(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(os, "access", lambda path, mode: path != tmp_path)
    assert status("run", "digits", "--out", tmp_path / "new") == 1
    assert "Cannot write to" in capsys.readouterr().err


def test_a_folder_that_cannot_be_written_is_still_reported(
    tmp_path, monkeypatch, capsys
):
    def refuse(self, target):
        raise PermissionError(13, "Permission denied")

    assert status(*DIGITS, *ARMS, "--steps", 0, "--jobs", 1, "--out", tmp_path) == 0
    tables = capsys.readouterr().out
    monkeypatch.setattr("pathlib.Path.replace", refuse)
    with warnings.catch_warnings(action="always"):
        assert status("report", tmp_path) == 0
    printed, said = capsys.readouterr()
    assert printed == tables
    assert "Paired" not in tables  # only the shared start has been run
    assert "could not be updated" in said


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("CUDA"), RuntimeError("MPS backend out of memory")]
)
def test_a_full_gpu_gets_a_message(tmp_path, monkeypatch, capsys, error):
    def fit(self, X, y):
        raise error

    monkeypatch.setattr("skbayes_al.BNNClassifier.fit", fit)
    assert status(*DIGITS, "--jobs", 1, "--out", tmp_path) == 1
    assert "GPU ran out of memory" in capsys.readouterr().err


def test_default_jobs_fit_in_memory(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert _cpu_jobs(psutil.virtual_memory().total) == 1


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_an_interrupted_then_killed_run_ends_as_an_unbroken_one(tmp_path):
    out, journal = tmp_path / "broken", tmp_path / "broken" / "steps.jsonl"
    study = [*DIGITS, *ARMS, "--out", str(out)]

    def n_steps():
        return journal.read_bytes().count(b"\n") if journal.exists() else 0

    def stopped(stop):
        command = [
            sys.executable,
            "-m",
            "skbayes_al",
            *study,
            "--steps=110",
            "--jobs=2",
        ]
        wanted = n_steps() + 8
        with subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            # A shell starts its background jobs deaf to Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while n_steps() < wanted and process.poll() is None:
                time.sleep(0.01)
            stop(process)
            # The workers hold the pipe too, so it closes only once they have ended.
            said = process.communicate(timeout=120)[1]
        return process.returncode, said

    code, said = stopped(lambda process: os.killpg(process.pid, signal.SIGINT))
    assert code == 130
    assert said.endswith("run the same command to resume.\n")
    assert "Traceback" not in said
    assert len(pd.read_csv(out / "results.csv")) >= 7
    assert stopped(subprocess.Popen.kill)[0] == -signal.SIGKILL

    rest = ["--steps", load_results(out)["step"].max() + 1, "--jobs", 1]
    assert status(*study, *rest) == 0
    assert status(*study, *rest, "--out", tmp_path / "unbroken") == 0
    pd.testing.assert_frame_equal(
        load_results(out), load_results(tmp_path / "unbroken"), check_exact=True
    )
