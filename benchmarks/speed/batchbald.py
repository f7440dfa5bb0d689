"""How long does BatchBALD take, beside batchbald-redux on the same draws?

    pip install --no-deps batchbald-redux==2.0.5 toma psutil
    python -m benchmarks.speed.batchbald [--data DATA]

The uncalibrated built-in MLP is trained on 100 or 1,000 images. Its 100 dropout draws
on 2,000 candidates are computed beforehand, so only the selection of ten is timed. Both
sides weigh every candidate, with up to 4,096 label combinations. Ours is a median of
three, and the peer runs once. It gets its input ready made, in float32 with subnormal
numbers flushed, which is its fastest. It is timed as released, and again with its
chunks of 1,024 rows cut to suit a processor's cache. Each batch's mutual information is
then estimated by the peer, from 100,000 combinations.

Data: MNIST (LeCun, Cortes and Burges). For the address, see shared/images.py.
"""

import argparse
import contextlib
import io
import statistics
from unittest.mock import patch

import numpy as np
import torch
from batchbald_redux.batchbald import compute_conditional_entropy, get_batchbald_batch
from batchbald_redux.joint_entropy import SampledJointEntropy

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.images import load_images
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine, seconds
from skbayes_al import BNNClassifier
from skbayes_al.strategies import batchbald_sampling

N_COMBINATIONS = 4096  # ours, which is fixed
N_EXACT = 4  # picks made before the combinations of 10 classes outgrow that
PEER_CHUNK = 16


class Replay:
    """A model whose rows are positions in draws that are already made."""

    def __init__(self, draws: np.ndarray) -> None:
        self.draws = draws

    def predict_proba_samples(self, X: np.ndarray) -> np.ndarray:
        return self.draws[:, X]


def small_chunks(tensor: torch.Tensor, *_: int, **__: int):
    """Stand in for the decorator that runs the peer's code chunk by chunk."""

    def run(function):
        for start in range(0, len(tensor), PEER_CHUNK):
            stop = min(start + PEER_CHUNK, len(tensor))
            function(tensor[start:stop], start, stop)

    return run


def information(log_draws: torch.Tensor, rows: list[int]) -> float:
    batch = log_draws[rows].double()
    torch.manual_seed(0)
    joint = SampledJointEntropy.sample(batch.exp(), 100_000).compute()
    return float(joint - compute_conditional_entropy(batch).sum())


def compare(draws: np.ndarray, k: int) -> str:
    log_draws = torch.from_numpy(draws).transpose(0, 1).clamp(min=1e-30).log()
    log_draws, pool = log_draws.contiguous(), np.arange(draws.shape[1])
    picks = {}

    def ours() -> None:
        picks["ours"] = list(batchbald_sampling(Replay(draws), pool, k, random_state=0))

    def peer() -> None:
        torch.manual_seed(0)
        batch = get_batchbald_batch(log_draws, k, N_COMBINATIONS, dtype=torch.float32)
        picks["peer"] = batch.indices

    mine = statistics.median(seconds(ours) for _ in range(3))
    torch.set_flush_denormal(True)
    with patch("toma.toma.execute.chunked", small_chunks):
        tuned = seconds(peer)
    theirs = seconds(peer)
    torch.set_flush_denormal(False)
    nats = [f"{information(log_draws, rows):.3f}" for rows in picks.values()]
    return (
        f"ours {mine:.3f} s, peer {theirs:.2f} s ({theirs / mine:.1f} times), "
        f"with small chunks {tuned:.2f} s ({tuned / mine:.1f} times);\n  first "
        f"{N_EXACT} picks equal: {picks['ours'][:N_EXACT] == picks['peer'][:N_EXACT]}; "
        f"{len({*picks['ours']} & {*picks['peer']})} shared; nats {' and '.join(nats)}"
    )


def run(args: argparse.Namespace) -> None:
    data = load_images("mnist", args.data)
    X = data.X_train.reshape(len(data.X_train), -1) / np.float32(255)
    print(f"{machine()}; batches of {args.batch}")
    for n_labels in args.labels:
        model = BNNClassifier(calibration=None, random_state=0).fit(
            X[:n_labels], data.y_train[:n_labels]
        )
        for n_rows in args.rows:
            draws = model.predict_proba_samples(X[-n_rows:])
            with contextlib.redirect_stderr(io.StringIO()):  # the peer's progress bars
                result = compare(draws, args.batch)
            print(f"{n_labels} labels, {n_rows} candidates: {result}", flush=True)


def main() -> None:
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("--labels", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--rows", type=int, nargs="+", default=[2000])
    parser.add_argument("--batch", type=int, default=10)
    args = parser.parse_args()
    with saved_output(args.out / "report.txt"):
        run(args)


if __name__ == "__main__":
    main()
