"""Measure how a BALD query's memory and time grow with a memory-mapped pool.

    python benchmarks/query_memory.py [--data DIR]

The pools are MNIST's training images, once and ten times over. Each query runs in a
process of its own. Memory is the peak of its anonymous resident pages, read from
Linux's /proc every 5 ms: that counts torch's allocations, and not the mapped file.
`--many-classes` queries 20,000 and 200,000 random rows with 100 classes instead.

Data: MNIST (LeCun, Cortes and Burges). See `_common.py` for its source.
"""

import argparse
import multiprocessing
import re
import tempfile
import time
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from _common import add_data_argument, load_images, machine, seconds
from modAL.models import ActiveLearner

from skbayes_al import BNNClassifier
from skbayes_al.nn import MnistCNN
from skbayes_al.strategies import bald_sampling


def query(learner: ActiveLearner, path: Path, parent: Connection) -> None:
    pool = np.load(path, mmap_mode="r")
    parent.send("ready")
    parent.recv()
    parent.send(seconds(lambda: learner.query(pool, n_instances=10)))
    parent.recv()


def allocated_mib(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1024


def measure(learner: ActiveLearner, path: Path) -> tuple[float, float]:
    """Return the query's seconds, and the MiB that it added at its peak."""
    context = multiprocessing.get_context("spawn")
    child, parent = context.Pipe()
    process = context.Process(target=query, args=(learner, path, parent))
    process.start()
    parent.close()
    child.recv()
    peak = before = allocated_mib(process.pid)
    child.send("go")
    while not child.poll():
        peak = max(peak, allocated_mib(process.pid))
        time.sleep(0.005)
    elapsed = child.recv()
    child.send("stop")
    process.join()
    return elapsed, peak - before


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_argument(parser)
    parser.add_argument("--many-classes", action="store_true")
    args = parser.parse_args()
    if args.many_classes:
        X = np.random.default_rng(0).normal(size=(20000, 32)).astype(np.float32)
        y, module = np.arange(len(X)) % 100, None
    else:
        data = load_images("mnist", args.data)
        X, y, module = data.X_train, data.y_train, MnistCNN
    model = BNNClassifier(module, max_epochs=10, random_state=0, device="cpu")
    learner = ActiveLearner(model, bald_sampling, X[:200], y[:200])
    print(machine())
    print(f"{'rows':>8}{'seconds':>9}{'ms a row':>10}{'peak MiB':>10}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pool.npy"
        for copies in (1, 10):
            np.save(path, np.concatenate([X] * copies))
            elapsed, peak = measure(learner, path)
            n_rows = copies * len(X)
            print(
                f"{n_rows:>8}{elapsed:>9.1f}{elapsed / n_rows * 1e3:>10.3f}{peak:>10.1f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
