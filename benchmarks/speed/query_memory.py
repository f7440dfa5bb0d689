"""How do a BALD query's memory and time grow with a memory-mapped pool?

    python -m benchmarks.speed.query_memory [--data DATA] [--many-classes]

The pools are MNIST's training images, once and ten times over, with MnistCNN.
``--many-classes`` queries 20,000 and 200,000 random rows with 100 classes and the
built-in MLP instead. Each query runs once, in a process of its own, on Linux with
glibc. Every 10 ms it reads the bytes that malloc has handed out, which counts torch's
and numpy's, and the resident anonymous pages, which also counts freed blocks that
malloc keeps. Neither counts the mapped file.

Data: MNIST (LeCun, Cortes and Burges). For the address, see shared/images.py.
"""

import argparse
import ctypes
import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
from modAL.models import ActiveLearner

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.images import load_images
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine, seconds
from skbayes_al import BNNClassifier
from skbayes_al.nn import MnistCNN
from skbayes_al.strategies import bald_sampling


class HeapInfo(ctypes.Structure):
    """glibc's ``struct mallinfo2``."""

    _fields_ = [(f"field{i}", ctypes.c_size_t) for i in range(10)]


def memory_mib(libc: ctypes.CDLL) -> np.ndarray:
    """Return what is allocated now, and what is resident, mapped files aside."""
    heap = libc.mallinfo2()
    in_use = heap.field4 + heap.field7  # in blocks of their own, and in the heap
    resident = re.findall(r"RssAnon:\s+(\d+)", Path("/proc/self/status").read_text())
    return np.array([in_use / 2**20, int(resident[0]) / 2**10])


def measure(learner: ActiveLearner, path: Path) -> tuple[float, float, float]:
    """Return the query's seconds, and the MiB of each kind that it adds at most."""
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = HeapInfo
    pool = np.load(path, mmap_mode="r")
    peak = before = memory_mib(libc)
    with ThreadPoolExecutor(1) as thread:
        query = thread.submit(seconds, lambda: learner.query(pool, n_instances=10))
        while not wait([query], timeout=0.01).done:
            peak = np.maximum(peak, memory_mib(libc))
    return query.result(), *(peak - before)


def run(args: argparse.Namespace) -> None:
    if args.many_classes:
        X = np.random.default_rng(0).normal(size=(20000, 32)).astype(np.float32)
        y, module = np.arange(len(X)) % 100, None
    else:
        data = load_images("mnist", args.data)
        X, y, module = data.X_train, data.y_train, MnistCNN
    model = BNNClassifier(module, max_epochs=10, random_state=0, device="cpu")
    learner = ActiveLearner(model, bald_sampling, X[:200], y[:200])
    print(machine())
    print(f"{'rows':>8}{'ms a row':>10}{'allocated MiB':>15}{'resident MiB':>14}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "pool.npy"
        for copies in (1, 10):
            np.save(path, np.concatenate([X] * copies))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                found = fresh.submit(measure, learner, path)
            elapsed, allocated, resident = found.result()
            n_rows = copies * len(X)
            each = elapsed / n_rows * 1e3
            print(f"{n_rows:>8}{each:>10.3f}{allocated:>15.1f}{resident:>14.1f}")


def main() -> None:
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("--many-classes", action="store_true")
    args = parser.parse_args()
    name = "many_classes" if args.many_classes else "mnist"
    with saved_output(args.out / f"{name}.txt"):
        run(args)


if __name__ == "__main__":
    main()
