"""The fast sampler against the plain one, and the plain one against torch."""

import weakref

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from torch import nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.utils.flop_counter import FlopCounterMode

from skbayes_al.nn import CatsDogsCNN, Cifar10CNN, MnistCNN
from skbayes_al.nn._dropout import (
    CannotSplit,
    FastSampler,
    Masks,
    PlainSampler,
    _dense,
    _fast,
)
from skbayes_al.nn._dropout._masks import Drop
from skbayes_al.nn._running import frozen
from skbayes_al.nn._survey import survey


class Net(nn.Module):
    """Layers and a forward function, as a user's own class has."""

    def __init__(self, forward, **layers):
        super().__init__()
        self.function = forward
        for name, layer in layers.items():
            self.add_module(name, layer)

    def forward(self, x):
        return self.function(self, x)


def samplers(module, x, n_draws=7, fall_back=False):
    masks = Masks(survey(module, x[:3]).sites, 5, range(n_draws))
    return PlainSampler(module, masks), FastSampler(module, masks, fall_back=fall_back)


def assert_same_draws(module, x, **options):
    plain, fast = samplers(module, x, **options)
    with frozen(module):
        expected = plain(x).cpu()
        # The later chunks reuse the first one's folded weights.
        found = torch.cat([fast(chunk) for chunk in (x[:3], x[3:4], x[4:])], 1).cpu()
    tolerance = 2e-5 if x.device.type == "cpu" else 5e-3
    assert_allclose(found, expected, atol=tolerance * max(1, expected.abs().max()))
    return expected


def residual(inner):
    return Net(lambda net, x: x + net.inner(x), inner=inner)


def trained_norm(kind, size):
    layer = kind(size)
    for values in (layer.running_mean, layer.running_var, layer.weight, layer.bias):
        nn.init.uniform_(values, 0.5, 1.5)
    return layer


rates = st.sampled_from([0.1, 0.25, 0.5, 0.8, 0.0, 1.0])
activations = st.sampled_from(
    [nn.ReLU, nn.Tanh, nn.GELU, nn.Sigmoid, lambda: nn.LeakyReLU(0.2, inplace=True)]
)
flatteners = st.sampled_from(
    [
        lambda net, x: x.flatten(1),
        lambda net, x: x.view(len(x), -1),
        lambda net, x: x.reshape(x.size(0), -1),
        lambda net, x: x.transpose(1, 3).flatten(1),
    ]
)


@st.composite
def dropouts(draw, spatial=False):
    rate = draw(rates)
    options = [
        nn.Dropout(rate),
        nn.Dropout(rate, inplace=True),
        Net(lambda net, x: F.dropout(x, rate, net.training)),
        nn.Dropout2d(rate) if spatial else nn.AlphaDropout(rate),
    ]
    return options[draw(st.integers(0, 3))]


@st.composite
def architectures(draw):
    torch.manual_seed(draw(st.integers(0, 99)))
    layers, channels, side = nn.Sequential(), 2, 6
    for _ in range(draw(st.integers(0, 2))):
        if draw(st.booleans()):
            layers.append(draw(dropouts(spatial=True)))
        layers.append(nn.Conv2d(channels, channels := channels + 1, 3, padding=1))
        if draw(st.booleans()):
            layers.append(trained_norm(nn.BatchNorm2d, channels))
        layers.append(draw(activations)())
        if draw(st.booleans()):
            layers.append(nn.MaxPool2d(2))
            side //= 2
    if draw(st.booleans()):
        layers.append(draw(dropouts(spatial=True)))
    layers.append(Net(draw(flatteners)))
    width = channels * side**2
    for size in draw(st.lists(st.integers(1, 12), max_size=3)):
        layers.append(nn.Linear(width, width := size, bias=draw(st.booleans())))
        extras = [
            trained_norm(nn.BatchNorm1d, width),
            draw(activations)(),
            draw(dropouts()),
            draw(dropouts()),
            nn.LayerNorm(width) if width > 4 else nn.Identity(),
            residual(nn.Sequential(nn.Linear(width, width), nn.Dropout(0.3))),
        ]
        usual = st.sampled_from([[1, 2], [0, 1, 2], [2]])
        for i in draw(usual | st.lists(st.integers(0, 5), max_size=4)):
            layers.append(extras[i])
    return layers.append(nn.Linear(width, 3))


@settings(
    max_examples=200,
    deadline=None,
    derandomize=True,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(architectures(), st.sampled_from([1, 300, 2**26]), st.booleans())
def test_fast_draws_equal_plain_ones(monkeypatch, device, module, group_values, cached):
    # The largest groups are those that a GPU takes.
    monkeypatch.setattr(_fast, "_CPU_GROUP_VALUES", group_values)
    monkeypatch.setattr(_dense, "_MAX_CACHED_ENTRIES", 2**26 * cached)
    assert_same_draws(module.to(device), torch.randn(9, 2, 6, 6).to(device))


@pytest.mark.parametrize(
    ("net", "shape", "most"),
    [
        (MnistCNN, (1, 28, 28), 1.9),
        (CatsDogsCNN, (3, 64, 64), 19),
        (Cifar10CNN, (3, 32, 32), 32),
    ],
)
def test_thesis_nets_take_few_passes_worth_of_arithmetic(net, shape, most, monkeypatch):
    monkeypatch.setattr(_fast, "_CPU_GROUP_VALUES", 2**14)
    module, x = net(), torch.rand(5, *shape)
    assert_same_draws(module, x)
    _, fast = samplers(module, x, n_draws=100)
    counts = []
    with frozen(module):
        fast(x)  # the first chunk also takes a whole pass as a check
        for run in (module, fast):
            with FlopCounterMode(display=False) as counter:
                run(x)
            counts.append(counter.get_total_flops())
    assert 1 < counts[1] / counts[0] < most


def add_in_place(net, x):
    hidden = net.a(x)
    hidden += F.dropout(net.b(x), 0.5, net.training)
    return hidden.relu_()


def fill_slices(net, x):
    output = x.new_zeros(len(x), 8)
    output[:, :4] = net.a(net.drop(x))
    output[:, 4:] = net.b(x)
    return output


def branch_on_input(net, x):
    assert x.dim() == 2
    return net.b(net.drop(net.a(x) if x.abs().max() < 100 else x))


def fork(net, x):
    hidden = net.drop(net.a(x))
    left, right = net.b(hidden).chunk(2, dim=1)
    return torch.cat([left * right.sigmoid(), hidden], 1), hidden


def ignore_result(net, x):
    F.dropout(x, 0.5, net.training, inplace=True)
    return net.a(x)


def read_value(net, x):
    hidden = net.drop(x)
    return net.a(hidden) if (hidden[0, 0] == 0).item() else net.b(hidden)


def write_through_view(net, x):
    hidden = net.a(net.drop(x))
    hidden[:, :2].mul_(3)
    return hidden


def overwrite_shared(net, x):
    hidden = net.drop(x) + x
    return hidden + x.mul_(2)


def hidden_from_the_tape(net, x):
    hidden = net.drop(x)
    with torch._C.DisableTorchFunction():  # as compiled code would
        hidden = hidden * 2
    return net.a(hidden)


def in_inference_mode(net, x):
    with torch.inference_mode():
        return write_through_view(net, x)


def users_net(forward):
    return Net(forward, a=nn.Linear(4, 4), b=nn.Linear(4, 4), drop=nn.Dropout())


@pytest.mark.parametrize(
    "forward",
    [
        add_in_place,
        fill_slices,
        branch_on_input,
        fork,
        ignore_result,
        lambda net, x: net.a(net.drop(net.a(net.drop(net.a(x))))),
        lambda net, x: F.linear(x, net.drop(net.a.weight)),
        lambda net, x: F.linear(net.drop(x), net.a.weight * 2),
        lambda net, x: net.drop(x) @ net.a.weight.T,
        lambda net, x: net.a(net.drop(x.T).T),
        lambda net, x: net.a(torch.dropout(x, 0.5, net.training)),
    ],
)
def test_users_own_forward_functions_are_split(forward):
    draws = assert_same_draws(users_net(forward), torch.randn(8, 4))
    assert draws.std(0).max() > 0.01


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (read_value, "reads a value"),
        (write_through_view, "another view"),
        (overwrite_shared, "all draws share"),
        (hidden_from_the_tape, "compiled code or an extension"),
        (in_inference_mode, "inference_mode"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*hardly better than chance")  # it is untrained
def test_a_module_that_cannot_be_split_takes_whole_passes(forward, cause, make):
    module, x = users_net(forward), torch.randn(8, 4)
    with pytest.raises(CannotSplit, match=cause):
        assert_same_draws(module, x)
    assert_same_draws(module, x, fall_back=True)

    model = make(module, max_epochs=0).fit(x, np.arange(8) % 4)
    assert model.posterior_.sampler_ == "plain"
    with pytest.raises(ValueError, match=cause):
        model.set_params(posterior__sampler="fast").fit(x, np.arange(8) % 4)


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_sequence_models_share_masks_along_the_rows_only(kind, batch_first):
    def forward(net, x):
        x = net.drop(x if batch_first else x.transpose(0, 1))
        x = net.body(x)[0] if kind == "lstm" else net.body(x)
        return x.mean(1 if batch_first else 0)

    if kind == "lstm":
        body = nn.LSTM(4, 4, batch_first=batch_first)
    else:
        body = nn.TransformerEncoderLayer(4, 2, 8, 0.3, batch_first=batch_first)
    module, x = Net(forward, drop=nn.Dropout(), body=body), torch.randn(8, 3, 4)
    x[6] = x[1]
    draws = assert_same_draws(module, x)
    assert_allclose(draws[:, 6], draws[:, 1], atol=1e-5)
    sites = survey(module, x[:3]).sites
    assert len(sites) == (1 if kind == "lstm" else 4)
    assert {axes for _, axes in sites.values()} == {(0 if batch_first else 1,)}


@pytest.mark.parametrize(
    ("kind", "shape"),
    [
        (nn.Dropout, (3, 4)),
        (nn.Dropout1d, (3, 4)),
        (nn.Dropout1d, (3,)),
        (nn.Dropout2d, (3, 2, 2)),
        (nn.Dropout3d, (3, 2, 2, 2)),
        (nn.AlphaDropout, (5,)),
        (nn.FeatureAlphaDropout, (3, 2, 2)),
    ],
)
def test_draws_are_distributed_as_torchs_own_dropout(kind, shape):
    layer, x = kind(0.3), torch.rand(1, *shape).expand(3, *shape) + 1
    plain, _ = samplers(layer, x, n_draws=1500)
    with frozen(layer):
        ours = plain(x)[:, 0].flatten(1)
    theirs = torch.stack([layer(x)[0].flatten() for _ in range(1500)])
    assert_allclose(ours.aminmax(dim=0), theirs.aminmax(dim=0), atol=1e-5)
    assert_allclose((ours < ours.mean(0)).float().mean(0), 0.3, atol=0.05)
    assert_allclose(ours.T.corrcoef(), theirs.T.corrcoef(), atol=0.15)


def test_masks_are_independent_across_calls_and_seeds_and_never_change():
    module = Net(
        lambda net, x: torch.cat([net.drop(x), net.drop(x)], 1), drop=nn.Dropout()
    )
    x = torch.ones(3, 8)
    sites = survey(module, x).sites
    with frozen(module):
        draws = [PlainSampler(module, Masks(sites, s, range(1000)))(x) for s in (0, 1)]
    units = torch.cat(draws, 2)[:, 0]
    assert_allclose(units.T.corrcoef(), torch.eye(32), atol=0.14)

    def splitmix64(state, n):
        z = (state + (n + 1) * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        return z ^ z >> 31

    assert splitmix64(0, 0) == 0xE220A8397B1DCDAF  # the generator's first output
    row = splitmix64(splitmix64(splitmix64(1, 0), 17), 0)  # seed 1, call 0, draw 17
    expected = [splitmix64(row, unit) >= 2**63 for unit in range(8)]
    assert (draws[1][17, 0, :8] > 0).tolist() == expected


def test_a_call_that_is_off_in_training_is_not_sampled():
    module = Net(lambda net, x: F.dropout(x, 0.5, training=False))
    x = torch.ones(8, 4)
    assert (assert_same_draws(module, x) == 1).all()


def test_padding_that_varies_with_the_batch_does_not_change_a_rows_draws():
    def forward(net, x):
        longest = int((x != 0).sum(1).max())
        return net.drop(x[:, :longest]).sum(1, keepdim=True)

    x = torch.ones(8, 10).tril(2)
    x[0] = x[2]  # so that the survey sees one length
    assert assert_same_draws(Net(forward, drop=nn.Dropout()), x).std(0).min() > 0


@pytest.mark.parametrize("made_inside", [False, True])
def test_the_caller_may_use_inference_mode(made_inside):
    with torch.inference_mode(made_inside):
        module, x = users_net(add_in_place), torch.randn(8, 4)
    with torch.inference_mode():
        assert assert_same_draws(module, x).std(0).max() > 0.01


@pytest.mark.parametrize("outlier", [1e5, 1e8, 1e30])
def test_a_dropped_outlier_leaves_no_rounding_behind(outlier):
    module = nn.Sequential(nn.Dropout(0.4), nn.Linear(4, 8), nn.Tanh())
    x = torch.randn(9, 4)
    x[3, 0] = outlier  # between ordinary chunks, which share their folded weights
    draws = assert_same_draws(module, x)
    assert (draws[:, 3].abs() < 0.9).any()  # some draw does drop it


class LargestTensor(TorchFunctionMode):
    size = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if isinstance(result, torch.Tensor):
            size = result.untyped_storage().nbytes() // result.element_size()
            self.size = max(self.size, size)
        return result


@pytest.mark.parametrize(
    ("owner", "limit", "copies"),
    [(_fast, "_MIN_GROUP_WEIGHTS", 3), (_dense, "_MAX_WEIGHTS_FOR_FEW_ROWS", 1)],
)
def test_few_rows_do_not_copy_a_wide_layer_for_every_draw(
    monkeypatch, owner, limit, copies
):
    width = 256
    monkeypatch.setattr(_fast, "_CPU_GROUP_VALUES", 2**14)
    monkeypatch.setattr(owner, limit, 3 * width**2)
    module = nn.Sequential(
        nn.Dropout(), nn.Linear(width, width), nn.Dropout(), nn.Linear(width, 3)
    )
    x = torch.randn(8, width)
    assert_same_draws(module, x, n_draws=40)
    _, fast = samplers(module, x, n_draws=40)
    with frozen(module), LargestTensor() as largest:
        fast(x[:1])
    assert 0 < largest.size <= copies * width**2


@pytest.mark.parametrize(
    "norm", [lambda: nn.GroupNorm(2, 4), lambda: trained_norm(nn.BatchNorm2d, 4)]
)
def test_draws_pass_through_a_norm_together(norm, device):
    layers = [nn.Conv2d(2, 4, 1), nn.Dropout(), nn.Conv2d(4, 4, 3), norm()]
    module = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 3)).to(device)
    x = torch.randn(9, 2, 6, 6).to(device)
    assert_same_draws(module, x)
    _, fast = samplers(module, x)
    with frozen(module):
        fast(x)
    assert fast._can_batch


def test_draws_pass_through_a_convolution_together_in_bfloat16(device):
    layers = [nn.Conv2d(2, 4, 1), nn.Dropout(), nn.Conv2d(4, 4, 3), nn.Conv2d(4, 4, 1)]
    module = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 3)).to(device)
    x = torch.randn(9, 2, 6, 6).to(device)
    plain, fast = samplers(module, x)
    with frozen(module), torch.autocast(device, torch.bfloat16):
        torch.testing.assert_close(fast(x).float(), plain(x).float(), atol=0.03, rtol=0)
    assert fast._can_batch


def test_recording_a_deep_net_does_not_hold_its_activations(device):
    outputs, n_held = [], []

    def watch(layer, args, output):
        outputs.append(weakref.ref(output))
        n_held.append(sum(held() is not None for held in outputs))

    blocks = [
        nn.Sequential(nn.Dropout(), nn.Linear(4, 4), nn.Tanh()) for _ in range(30)
    ]
    module = nn.Sequential(*map(residual, blocks)).to(device)
    x = torch.randn(9, 4).to(device)
    assert_same_draws(module, x)
    _, fast = samplers(module, x)
    for block in blocks:
        block.register_forward_hook(watch)
    with frozen(module):
        fast(x)
    assert max(n_held) == 1


def test_masks_are_held_for_one_length_only():
    def new():
        return Masks({}, 7, range(5))

    masks, cpu = new(), torch.device("cpu")
    for length in (4, 9, 2, 9, 12, 1):
        drop = Drop(0, 0.5, False, (1, length, 6))
        assert masks.kept(drop, cpu).equal(new().kept(drop, cpu))
    assert [kept.shape for kept in masks._kept.values()] == [(5, 1, 12, 6)]
