"""The GPU path. What needs no GPU is also tested on the CPU."""

import os
import pickle
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from skorch.exceptions import DeviceWarning
from torch import nn

from skbayes_al._draws import _chunks
from skbayes_al.neural_network import _batches
from skbayes_al.nn import _device, _running
from skbayes_al.nn._device import resolve_device
from skbayes_al.nn._dropout import PlainSampler, _fast
from skbayes_al.nn._dropout._dense import DenseChain
from skbayes_al.nn._noisy import NoisySampler
from skbayes_al.nn._running import deep_copy
from skbayes_al.strategies import bald_sampling


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"),
    [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")],
)
def test_auto_takes_cuda_then_mps_then_the_cpu(monkeypatch, cuda, mps, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch, "ones", lambda n, device: torch.zeros(n))
    assert resolve_device("auto") == expected


@pytest.mark.parametrize("backend", [torch.cuda, torch.backends.mps])
def test_auto_passes_over_a_device_that_cannot_compute(monkeypatch, backend):
    def fail(n, device):
        raise RuntimeError("no kernel image is available\nPass CUDA_LAUNCH_BLOCKING")

    for each in (torch.cuda, torch.backends.mps):
        monkeypatch.setattr(each, "is_available", lambda e=each: e is backend)
    monkeypatch.setattr(torch, "ones", fail)
    with pytest.warns(UserWarning, match=r"compute \(no kernel image is available\)"):
        assert resolve_device("auto") == "cpu"


def test_mps_has_one_name(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert resolve_device(torch.device("mps", 0)) == "mps"


def test_threads_take_turns_on_a_device_that_needs_it(make, blobs, monkeypatch):
    inside, most = set(), []

    class Watched(nn.Linear):
        def forward(self, x):
            inside.add(threading.get_ident())
            time.sleep(0.002)
            most.append(len(inside))
            inside.discard(threading.get_ident())
            return super().forward(x)

    def work(model):
        model.fit(*blobs)
        for _ in range(10):
            model.predict_proba(blobs[0])
            model.embed(blobs[0])

    def most_at_once():
        most.clear()
        models = [make(nn.Sequential(nn.Dropout(), Watched(4, 3))) for _ in range(3)]
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(work, models))
        return max(most)

    assert most_at_once() > 1
    monkeypatch.setattr(_device, "_ONE_THREAD", ("cpu",))
    assert most_at_once() == 1


def test_a_check_on_cuda_allows_for_tf32_and_no_more(monkeypatch):
    def tf32(x):
        return ((x.view(torch.int32) + 2**12) & -(2**13)).view(torch.float32)

    exact = rounded = torch.randn(8, 64)
    for weight in torch.randn(150, 64, 64):
        weight = torch.linalg.qr(weight)[0].contiguous()
        exact, rounded = exact @ weight, tf32(rounded) @ tf32(weight)
    assert not _running.agree(rounded, exact)
    monkeypatch.setitem(_running._TOLERANCES, "cpu", _running._TOLERANCES["cuda"])
    assert _running.agree(exact * 1.006, exact)  # as much as ResNet-50's
    assert _running.agree(rounded, exact)
    assert not _running.agree(exact * 1.03, exact)


@pytest.mark.skipif(
    not torch.__version__.startswith("2.13."),
    reason="the pretence rests on torch 2.13's private API",
)
def test_on_a_pretended_gpu():
    script = Path(__file__).with_name("on_pretend_gpu.py")
    # This import mode lets the script find its neighbour.
    options = ["-q", "--tb=short", "--import-mode=prepend", "-p", "no:cacheprovider"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, script],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr


@pytest.mark.parametrize("augment", [None, "affine", "flip_crop"])
def test_a_model_learns_and_its_samplers_agree(make, images, device, augment):
    X, y = images
    model = make(device=device, max_epochs=40, augment=augment).fit(X, y)
    assert next(model.module_.parameters()).device.type == device
    assert model.posterior_.sampler_ == "fast"
    assert model.score(X, y) == 1
    plain = make(model.module_, max_epochs=0, posterior__sampler="plain").fit(X, y)
    assert_allclose(
        model.predict_proba_samples(X), plain.predict_proba_samples(X), atol=5e-3
    )


def test_chunks_shrink_until_they_fit_in_memory(make, blobs, device):
    X, y = blobs
    model = make(device=device).fit(X, y)
    expected = model.predict_proba_samples(X)
    most = 7

    def run_out(module, args):
        if len(args[0]) > most:
            raise torch.OutOfMemoryError("out of memory")

    model.module_.register_forward_pre_hook(run_out)
    assert_allclose(model.predict_proba_samples(X), expected, atol=1e-5)
    most = 0
    with pytest.raises(torch.OutOfMemoryError):
        model.predict(X)


def test_a_full_mps_does_not_cost_the_fast_sampler(make, blobs, monkeypatch):
    X, y = blobs
    model = make().fit(X, y)
    expected, fold = model.predict_proba_samples(X), DenseChain.__call__

    def run_out(chain, *args):
        if (output := fold(chain, *args)).shape[1] > 32:
            raise RuntimeError("MPS backend out of memory")
        return output

    monkeypatch.setattr(DenseChain, "__call__", run_out)
    monkeypatch.delattr(PlainSampler, "__call__")
    assert_allclose(model.predict_proba_samples(X), expected, atol=1e-5)


@pytest.mark.parametrize(
    "message",
    [
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "Invalid buffer size: 12.00 GB",
    ],
)
def test_running_out_frees_memory_and_is_remembered(make, blobs, monkeypatch, message):
    X, y = blobs
    model = make(n_samples=32, module__hidden_sizes=(8, 8)).fit(X, y)
    expected, fold, failed = model.predict_proba_samples(X), DenseChain.__call__, []

    def run_out(chain, *args):
        n_draws, n_rows, _ = (output := fold(chain, *args)).shape
        if n_draws * n_rows > 64:
            failed.append(n_draws * n_rows)
            raise RuntimeError(message)
        return output

    # As with a large net, a group fills its budget: fewer rows give it more draws.
    monkeypatch.setattr(_fast, "_CPU_GROUP_VALUES", 8 * 8 * len(X))
    monkeypatch.setattr(DenseChain, "__call__", run_out)
    for _ in range(2):
        assert_allclose(model.predict_proba_samples(X), expected, atol=1e-5)
        assert failed == [8 * 60, 4 * 30]


@pytest.mark.parametrize("n_passes", [0, 3])
@pytest.mark.parametrize(
    "message", ["CUDA out of memory", "CUDA error: no kernel image is available"]
)
def test_a_devices_fault_is_not_blamed_on_the_data(make, blobs, message, n_passes):
    passes = []

    class Failing(nn.Sequential):
        def forward(self, x):
            passes.append(len(x))
            if len(passes) > n_passes:
                raise RuntimeError(message)
            return super().forward(x)

    with pytest.raises(RuntimeError, match=f"^{message}$"):
        make(Failing(nn.Dropout(), nn.Linear(4, 3))).fit(*blobs)


class Repacking(nn.Module):
    """Moves its weights in each pass, as flatten_parameters does on cuDNN."""

    def __init__(self, moves):
        super().__init__()
        self.moves, self.layer = moves, nn.Linear(4, 3)

    def forward(self, x):
        if self.moves and torch.is_grad_enabled():
            with torch.no_grad():
                self.layer.weight.set_(self.layer.weight.clone())
        return self.layer(x)


@pytest.mark.filterwarnings("ignore:The chain has mixed poorly")
@pytest.mark.parametrize(
    "settings",
    [
        {"posterior": "sgmcmc"},
        {"posterior": "hmc", "posterior__n_draws": 16, "posterior__n_steps": 1},
    ],
)
def test_a_chain_moves_weights_whose_memory_moves(make, blobs, settings):
    X, y = blobs
    moving, still = (
        make(Repacking, module__moves=moves, **settings).fit(X, y)
        for moves in (True, False)
    )
    assert_allclose(
        moving.predict_proba_samples(X), still.predict_proba_samples(X), atol=1e-5
    )


@pytest.mark.parametrize("posterior", ["mean_field", "mnf"])
def test_a_query_draws_the_weights_once(make, blobs, monkeypatch, posterior):
    X, y = blobs
    model = make(posterior=posterior, calibration=None, max_epochs=1).fit(X, y)
    expected, made, draw = bald_sampling(model, X, 5), [], NoisySampler._make
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 16)
    monkeypatch.setattr(
        NoisySampler, "_make", lambda self, s: made.append(s) or draw(self, s)
    )
    for n_queries in (1, 2):  # and keeps nothing, as the model may be refitted
        assert_array_equal(bald_sampling(model, X, 5), expected)
        assert made == n_queries * list(range(10))


def test_a_copy_packs_recurrent_weights_for_cudnn(monkeypatch):
    module, packed = nn.Sequential(nn.LSTM(2, 2)), []
    monkeypatch.setattr(nn.LSTM, "flatten_parameters", lambda x: packed.append(x))
    copy = deep_copy({"module": module})
    assert packed == [copy["module"][0]]


def test_a_copy_moves_every_tensor_and_keeps_ties(make, images):
    model = make().fit(*images)
    state = deep_copy(vars(model), "meta")
    optimizer, module = state["optimizer_"], state["module_"]
    weight = next(module.parameters())
    assert optimizer.param_groups[0]["params"][0] is weight
    tensors = [*module.state_dict().values(), *optimizer.state[weight].values()]
    assert all(tensor.is_meta for tensor in tensors)
    assert weight.requires_grad
    assert not next(model.module_.parameters()).is_meta


def test_a_pickle_that_asks_for_a_missing_device_loads_on_the_cpu(make, blobs):
    model = make().fit(*blobs).set_params(device="cuda:99")
    with pytest.warns(DeviceWarning, match="on the CPU"):
        loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_proba(blobs[0]), model.predict_proba(blobs[0]))


def test_a_model_fitted_on_a_gpu_goes_on_where_there_is_none(make, blobs, accelerator):
    X, y = blobs
    module = nn.Sequential(nn.Dropout(), nn.Linear(4, 3)).to(accelerator)
    model = make(module, device="auto").fit(X, y)
    script = (
        "import pickle, sys, torch; torch.backends.mps.is_available = lambda: False;"
        "model, X, y = pickle.load(sys.stdin.buffer); proba = model.predict_proba(X);"
        "pickle.dump((model.partial_fit(X, y).device_, proba), sys.stdout.buffer)"
    )
    run = subprocess.run(
        [sys.executable, "-c", script],
        input=pickle.dumps((model, X, y)),
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        check=True,
    )
    device, proba = pickle.loads(run.stdout)
    assert device == "cpu"
    assert_allclose(proba, model.predict_proba(X), atol=1e-4)
    assert pickle.loads(pickle.dumps(model)).device_ == accelerator


def test_streamed_training_equals_resident_training(
    make, blobs, accelerator, monkeypatch
):
    X, y = blobs
    generator = getattr(torch, accelerator)
    state = generator.get_rng_state()
    resident = make(device=accelerator).fit(X, y).predict_proba(X)
    monkeypatch.setattr(_batches, "_MAX_RESIDENT_VALUES", 0)
    assert_allclose(
        make(device=accelerator).fit(X, y).predict_proba(X), resident, atol=1e-5
    )
    assert_array_equal(generator.get_rng_state(), state)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no cuda device")
def test_gpu_memory_does_not_grow_with_the_pool(make, images):
    X, y = images
    model = make(device="cuda", iterator_valid__batch_size=256).fit(X, y)
    peaks = []
    for copies in (100, 1000):
        torch.cuda.reset_peak_memory_stats()
        model.predict(np.tile(X, (copies, 1, 1, 1)))
        peaks.append(torch.cuda.max_memory_allocated())
    assert peaks[1] <= 1.1 * peaks[0]
