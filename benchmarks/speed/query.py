"""How long does a 100-draw BALD query take, beside baal, modAL and a forward pass?

    pip install --no-deps baal==2.1.0 structlog torchmetrics lightning-utilities
    pip install --no-deps modAL-python==0.4.2.1
    python -m benchmarks.speed.query [--data DATA] [--net mnist]

Each of the thesis's nets learns from 200 images. Every method then gets the same
weights and images, in float32. The peers and the plain pass each get the fastest batch
size from 8 to 128, and images that are already float tensors. baal runs with
replicate_in_memory=False. Ours and the plain passes are medians, and the peers run
once.

Data: MNIST (LeCun, Cortes and Burges), CIFAR-10 (Krizhevsky, Nair and Hinton) and cats
and dogs (Elson et al. 2007). For the addresses, see shared/images.py.
"""

import argparse
import copy
from collections.abc import Callable
from functools import partial

import torch
from modAL.models import ActiveLearner
from skorch import NeuralNetClassifier
from torch import Tensor, nn

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.images import load_images
from benchmarks.shared.peer_queries import as_tensor, baal_query, plain_pass
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine, median_times, seconds
from skbayes_al import BNNClassifier
from skbayes_al.nn import CatsDogsCNN, Cifar10CNN, MnistCNN
from skbayes_al.strategies import bald_sampling

N_DRAWS = 100
NETS = {  # with the size of the pool
    "mnist": (MnistCNN, 5000),
    "cats-dogs": (CatsDogsCNN, 256),
    "cifar10": (Cifar10CNN, 512),
}


def modal_query(module: nn.Module, x: Tensor, batch_size: int, n_draws: int) -> None:
    from modAL.dropout import mc_dropout_bald  # not in modAL 0.4.1

    net = NeuralNetClassifier(module, device=x.device).initialize()
    mc_dropout_bald(
        ActiveLearner(net),
        x,
        n_instances=10,
        num_cycles=n_draws,
        sample_per_forward_pass=batch_size,
    )


def tuned(method: Callable, module: nn.Module, x: Tensor) -> tuple[int, Callable]:
    """Bind a method to the batch size at which a short trial is fastest."""
    sizes = (8, 16, 32, 64, 128) if x.device.type == "cpu" else (256, 1024, 4096)
    trial = x[: max(sizes)]
    n_draws = 10 if getattr(method, "keywords", {}).get("cache") else 2
    times = median_times(
        {size: partial(method, module, trial, size, n_draws) for size in sizes}, 3
    )
    best = min(sizes, key=times.__getitem__)
    return best, partial(method, module, x, best, N_DRAWS)


def compare(name: str, args: argparse.Namespace) -> None:
    net, n_rows = NETS[name]
    n_rows = args.rows or n_rows
    data = load_images(name, args.data)
    model = BNNClassifier(net, max_epochs=10, n_samples=N_DRAWS, random_state=0)
    learner = ActiveLearner(
        model, bald_sampling, data.X_train[:200], data.y_train[:200]
    )
    pool = data.X_train[-n_rows:]
    module = copy.deepcopy(model.module_)
    x = as_tensor(pool, model.device_)

    sizes, runs = {}, {"skbayes-al": partial(learner.query, pool, n_instances=10)}
    sizes["plain pass"], runs["plain pass"] = tuned(plain_pass, module, x)
    other = "plain pass, channels last"
    last = x.to(memory_format=torch.channels_last)
    sizes[other], runs[other] = tuned(plain_pass, module, last)
    times = median_times(runs, args.repeats)
    peers = {
        "baal, layer cache": partial(baal_query, cache=True),
        "baal": partial(baal_query, cache=False),
        "modAL": modal_query,
    }
    for peer, method in peers.items():
        sizes[peer], run = tuned(method, module, x)
        times[peer] = seconds(run)

    sampler = model.posterior_.sampler_
    print(f"\n{net.__name__}, {n_rows} images, {model.device_}, {sampler} sampler")
    print(f"{'method':<28}{'batch':>6}{'ms an image':>13}{'times ours':>12}")
    for method, time in times.items():
        print(
            f"{method:<28}{sizes.get(method, ''):>6}{time / n_rows * 1e3:>13.3f}"
            f"{time / times['skbayes-al']:>12.2f}"
        )
    ours, baal = times["skbayes-al"], min(times["baal"], times["baal, layer cache"])
    print(
        f"{baal / ours:.1f} times as fast as baal's better figure; "
        f"{ours / times['plain pass']:.2f} plain passes",
        flush=True,
    )


def main() -> None:
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("--net", choices=NETS, action="append")
    parser.add_argument("--rows", type=int, help="the size of the pool")
    parser.add_argument("--repeats", type=int, default=5, help="of the quick methods")
    args = parser.parse_args()
    for name in args.net or NETS:
        with saved_output(args.out / f"{name}.txt"):
            print(machine())
            compare(name, args)


if __name__ == "__main__":
    main()
