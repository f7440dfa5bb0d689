"""How much time and memory does a BALD query for segmentation take, beside baal's?

    pip install --no-deps baal==2.1.0 structlog torchmetrics lightning-utilities
    python -m benchmarks.speed.segmentation_query --data DATA

The pool is eight photos of 160 by 240, and the net a small U-Net. Its dropout is on the
lower levels, or with ``--everywhere`` after each block, which leaves less work for
draws to share. baal gets its generator, which holds the draws of one batch only, with
each listed batch size and with or without replication. Each query runs once, in a
process of its own. Memory is the rise of its peak during the query, on Linux.

Data: CrackForest (Shi et al. 2016). For the address, see shared/dense_sets.py.
"""

import argparse
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import structlog
import torch
from baal.active.heuristics import BALD
from baal.bayesian.dropout import patch_module
from baal.modelwrapper import ModelWrapper, TrainingArgs
from torch.utils.data import TensorDataset

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.dense_sets import UNet, crop_and_flip, load_cracks
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine
from skbayes_al import BNNClassifier
from skbayes_al.strategies import bald_sampling
from skbayes_al.uncertainty import score_maps

BAAL = {
    "baal, batch 1": (1, False),
    "baal, batch 4": (4, False),
    "baal, replicated": (1, True),
}


def _megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(rf"{field}:\s+(\d+)", status)[0]) / 1024


def measure(who: str, model: BNNClassifier, X: np.ndarray, n_draws: int) -> tuple:
    """Return the seconds, CPU seconds and megabytes of one query."""
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(40))
    if who in BAAL:
        size, replicate = BAAL[who]
        settings = TrainingArgs(
            batch_size=size, workers=0, use_cuda=False, replicate_in_memory=replicate
        )
        wrapper = ModelWrapper(patch_module(model.module_), settings)
        pool = TensorDataset(torch.tensor(X[:, None]) / 255)

    def query(n_rows: int, n_draws: int) -> None:
        if who not in BAAL:
            bald_sampling(model, X[:n_rows], n_samples=n_draws)
            return
        rows = torch.utils.data.Subset(pool, range(n_rows))
        draws = wrapper.predict_on_dataset_generator(rows, n_draws, verbose=False)
        BALD(reduction="mean")(draws)

    before = _megabytes("VmRSS")
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    query(1, 2)  # loads the kernels
    start = time.perf_counter(), time.process_time()
    query(len(X), n_draws)
    spent = time.perf_counter() - start[0], time.process_time() - start[1]
    return *spent, _megabytes("VmHWM") - before


def run(args: argparse.Namespace) -> None:
    X, y = load_cracks(args.data)
    model = BNNClassifier(UNet, module__everywhere=args.everywhere, device="cpu")
    model.set_params(max_epochs=150, lr=0.01, class_weight={1: 8}, random_state=0)
    model.set_params(augment=crop_and_flip).fit(X[:2], y[:2])
    pool = X[2 : 2 + args.rows]

    draws = model.predict_proba_samples(pool[:4], 20).transpose(1, 4, 2, 3, 0)
    theirs, ours = (
        BALD().compute_score(draws),
        score_maps(model, pool[:4], n_samples=20),
    )
    print(f"{machine()}; {len(pool)} photos; dropout everywhere: {args.everywhere}")
    print(
        f"BALD maps on the same draws reach {theirs.max():.3f}, and differ by at most "
        f"{abs(theirs - ours.bald).max():.1e}"
    )
    print(f"{'':18}{'draws':>6}{'s':>8}{'CPU s':>8}{'MiB':>8}")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["baal.modelwrapper", "baal.active.heuristics", "skbayes_al.neural_network"]
    )
    for n_draws in args.draws:
        for who in ("ours", *BAAL):
            with ProcessPoolExecutor(1, context) as worker:
                job = worker.submit(measure, who, model, pool, n_draws)
                wall, cpu, memory = job.result()
            print(f"{who:18}{n_draws:6}{wall:8.2f}{cpu:8.2f}{memory:8.0f}", flush=True)


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--rows", type=int, default=8)
    parser.add_argument("--draws", type=int, nargs="+", default=[20, 60])
    parser.add_argument("--everywhere", action="store_true")
    args = parser.parse_args()
    with saved_output(args.out / "report.txt"):
        run(args)


if __name__ == "__main__":
    main()
