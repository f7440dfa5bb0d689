"""Several GPUs and mixed clusters, by stand-ins for them."""

import json
import types

import numpy as np
import pytest
import torch
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

from skbayes_al import BNNClassifier
from skbayes_al.experiments import _command, _workers


class Roaming(GaussianNB):
    """Runs on `later`, from its second step on."""

    later = "cuda:1"

    def fit(self, X, y):
        self.device_ = "cuda:0" if len(y) == 9 else self.later
        return super().fit(X, y)


def test_steps_name_their_device_and_a_mix_is_reported(compare, tmp_path, monkeypatch):
    study = {"estimator": Roaming(), "strategies": ["random"], "n_repeats": 1}
    compare(**study, n_steps=1, out=tmp_path)
    monkeypatch.setattr(Roaming, "later", "cpu")
    with pytest.warns(UserWarning, match="mix of devices: cpu, cuda") as caught:
        compare(**study, n_steps=3, out=tmp_path)
    assert len(caught) == 1
    steps = map(json.loads, (tmp_path / "steps.jsonl").read_text().splitlines())
    assert [step["device"] for step in steps] == ["cuda", "cuda", "cpu", "cpu"]


@pytest.fixture
def three_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)


def test_workers_take_the_gpus_in_turn(three_gpus, monkeypatch):
    taken = []
    monkeypatch.setattr(torch.cuda, "set_device", taken.append)
    for number in range(5, 11):
        worker = types.SimpleNamespace(name=f"LokyProcess-{number}")
        monkeypatch.setattr(_workers, "current_process", lambda w=worker: w)
        _workers._assign_gpu(BNNClassifier())
        _workers._assign_gpu(BNNClassifier(device="cpu"))
        _workers._assign_gpu(make_pipeline(BNNClassifier(device="cpu")))
    assert taken == [2, 0, 1, 2, 0, 1]


@pytest.mark.parametrize(("device", "n_jobs"), [("cuda", 3), ("cuda:1", 1)])
def test_the_command_takes_a_job_for_each_gpu(
    three_gpus, monkeypatch, tmp_path, device, n_jobs
):
    def stop(study, *args, n_jobs, **options):
        raise InterruptedError(study.estimator.device, n_jobs)

    monkeypatch.setattr(_command, "run_study", stop)
    with pytest.raises(InterruptedError) as stopped:
        _command.run_protocol("digits", tmp_path, device=device)
    assert stopped.value.args == (device, n_jobs)


def test_a_frequentist_arm_takes_tags(compare, data):
    tags = {f"y_{p}": (data[f"X_{p}"][:, :3] > 0) * 1 for p in ("train", "test")}
    picks = [
        compare(
            estimator=BNNClassifier(posterior="map", calibration=None, max_epochs=1),
            strategies=[name],
            n_steps=1,
            n_repeats=1,
            **tags,
        )["picked"][1]
        for name in ("frequentist_entropy", "entropy")
    ]
    assert np.array_equal(*picks)
