"""How long does a prescreened BALD query take, beside the exact one and baal's?

    pip install --no-deps baal==2.1.0 structlog torchmetrics lightning-utilities
    python -m benchmarks.speed.prescreening [--data DATA] [--net cifar10]

Each net learns from 200 images, with one seed, and 20 are picked from 2,000 others with
100 draws. All methods have the same weights, float32 and one thread. Times are CPU
time. The exact query and baal without its cache run once. The others take turns, and
are medians of three. baal's time is in proportion to the rows, so it gets one batch of
64, and the plain pass 256 images. The settings of prescreening were chosen on other
rows and seeds.

Data: MNIST (LeCun, Cortes and Burges), CIFAR-10 (Krizhevsky, Nair and Hinton) and cats
and dogs (Elson et al. 2007). For the addresses, see shared/images.py.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.images import CNNS, load_images
from benchmarks.shared.peer_queries import as_tensor, baal_query, plain_pass
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine
from skbayes_al import BNNClassifier
from skbayes_al.strategies import bald_sampling
from skbayes_al.uncertainty import bald

N_DRAWS, N_PICKS, BATCH = 100, 20, 64


def timed(run: Callable, n_rows: int) -> tuple[float, object]:
    """Return the milliseconds that a row took, and the result."""
    start = time.process_time()
    result = run()
    return 1000 * (time.process_time() - start) / n_rows, result


def compare(name: str, args: argparse.Namespace) -> None:
    data = load_images(name, args.data)
    model = BNNClassifier(
        CNNS[name], max_epochs=20, lr=1e-3, batch_size=32, device="cpu", random_state=0
    ).fit(data.X_train[:200], data.y_train[:200])
    pool = data.X_train[-args.rows :]
    module, x = copy.deepcopy(model.module_), as_tensor(pool[: 4 * BATCH], "cpu")
    last = x.to(memory_format=torch.channels_last)
    query = partial(bald_sampling, model, pool, N_PICKS)
    baal = partial(baal_query, module, x[:BATCH], BATCH, N_DRAWS)
    runs = {
        "prescreened": (partial(query, prescreen=True), len(pool)),
        "plain pass, channels last": (
            partial(plain_pass, module, last, BATCH, 1),
            len(x),
        ),
        "baal, layer cache": (partial(baal, cache=True), BATCH),
    }
    plain_pass(module, last, BATCH, 1)
    rounds = [{k: timed(*run) for k, run in runs.items()} for _ in range(args.repeats)]
    times = {k: statistics.median(each[k][0] for each in rounds) for k in runs}
    times["baal"], _ = timed(partial(baal, cache=False), BATCH)
    times["exact"], exact = timed(query, len(pool))

    picks = rounds[0]["prescreened"][1]
    ours, best = (bald(model.predict_proba_samples(pool[p])) for p in (picks, exact))
    print(f"\n{CNNS[name].__name__}, {len(pool)} images")
    print(f"{'method':<28}{'ms an image':>13}{'times prescreened':>19}")
    for method, ms in times.items():
        print(f"{method:<28}{ms:>13.3f}{ms / times['prescreened']:>19.2f}")
    peer = min(times["baal"], times["baal, layer cache"])
    plain = times["plain pass, channels last"]
    for method in ("exact", "prescreened"):
        print(
            f"{method}: {peer / times[method]:.1f} times as fast as baal's better "
            f"figure; {times[method] / plain:.2f} plain passes"
        )
    print(
        f"{np.isin(picks, exact).sum()} of the exact top {N_PICKS}, with "
        f"{ours.sum() / best.sum():.1%} of their total score",
        flush=True,
    )


def main() -> None:
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("--net", choices=CNNS, action="append")
    parser.add_argument("--rows", type=int, default=2000, help="the size of the pool")
    parser.add_argument("--repeats", type=int, default=3, help="of the quick methods")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with saved_output(args.out / "report.txt"):
        print(f"{machine()}; float32 throughout")
        for name in args.net or CNNS:
            compare(name, args)


if __name__ == "__main__":
    main()
