"""How fast are fits, queries and embedding on a device, in float32 and bfloat16?

    python -m benchmarks.speed.gpu [--device cuda] [--only BALD]
    python -m benchmarks.speed.gpu --device cpu --small

It first runs the device tests. It needs no network, and the package need not be
installed. It skips the tests without pytest, embedding without transformers, and baal
(see shared/peer_queries.py) without that. The peers run in float32. Each time is a
median, after one run that warms up, and the methods take turns. The report names the
hardware and the sizes, and is rewritten after each job.

Inputs and the embedding models' weights are random, which takes the same time. With
``--data``, the MNIST net learns MNIST (LeCun, Cortes and Burges; see shared/images.py
for the address), and its accuracy is reported too.
"""

import copy
import re
import subprocess
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.utils import Bunch
from skorch import NeuralNetClassifier
from tabulate import tabulate

from benchmarks.shared import untrained_models
from benchmarks.shared.arguments import ROOT, make_parser
from benchmarks.shared.images import load_images
from benchmarks.shared.peer_queries import as_tensor, baal_query, plain_pass
from benchmarks.shared.timing import machine, median_times
from skbayes_al import BNNClassifier
from skbayes_al.embedding import ImageEmbedder, TextEmbedder
from skbayes_al.nn import (
    CatsDogsCNN,
    Cifar10CNN,
    MnistCNN,
    resolve_device,
    resolve_precision,
)
from skbayes_al.strategies import bald_sampling

PRECISIONS = ("float32", "bfloat16")
N_DRAWS, SIDE, N_LABELS = 100, 182, 200
FULL = Bunch(
    train=5000, epochs=3, pool=20000, peer=2048, table=20000, photos=256, texts=10000
)
SMALL = Bunch(train=128, epochs=1, pool=64, peer=8, table=200, photos=8, texts=64)
FULL.nets, SMALL.nets = (MnistCNN, Cifar10CNN, CatsDogsCNN), (MnistCNN,)
HEADERS = ["job", "method", "ms a row", "times the first", "first run, s", "run, s"]

#: For each method, a call and the rows that it handles.
Runs = dict[str, tuple[Callable, int]]


def table_rows(job: str, runs: Runs, repeats: int) -> Iterator[list]:
    """Time the runs. The first is the one that the others are compared with."""
    calls = {name: call for name, (call, _) in runs.items()}
    cold, warm = median_times(calls, 1), median_times(calls, repeats)
    each = {name: 1000 * warm[name] / n_rows for name, (_, n_rows) in runs.items()}
    for name, ms in each.items():
        yield [job, name, ms, ms / next(iter(each.values())), cold[name], warm[name]]


class ThesisNet:
    """One of the thesis's nets in each precision, and its pictures."""

    def __init__(self, net: type, size: Bunch, device: str, mnist: Bunch | None):
        self.size, self.device, n_rows = size, device, size.train + size.pool
        if net is MnistCNN and mnist:
            X, y = mnist.X_train[:n_rows], mnist.y_train
        else:
            shape = {MnistCNN: (28, 28), Cifar10CNN: (32, 32, 3)}.get(net, (64, 64, 3))
            rng = np.random.default_rng(0)
            X = rng.integers(256, size=(n_rows, *shape), dtype=np.uint8)
            y = np.arange(n_rows) % (2 if net is CatsDogsCNN else 10)
        self.X, self.y, self.pool = X[: size.train], y[: size.train], X[size.train :]
        settings = {"max_epochs": size.epochs, "batch_size": 128, "lr": 1e-3}
        self.models = {
            name: BNNClassifier(
                net, precision=name, device=device, random_state=0, **settings
            )
            for name in PRECISIONS
        }

    def fits(self) -> Runs:
        X, y, ours = self.X, self.y, self.models["float32"]
        shared = ("max_epochs", "batch_size", "lr", "verbose")
        stock = NeuralNetClassifier(
            ours.module,
            criterion=torch.nn.CrossEntropyLoss,
            optimizer=torch.optim.Adam,
            optimizer__weight_decay=0.01 / len(y),
            iterator_train__shuffle=True,
            train_split=None,
            device=self.device,
            **{name: getattr(ours, name) for name in shared},
        )
        calls = {name: partial(model.fit, X, y) for name, model in self.models.items()}
        calls["skorch"] = partial(stock.fit, as_tensor(X, "cpu").numpy(), y)
        return {name: (call, len(y) * ours.max_epochs) for name, call in calls.items()}

    def fitted(self) -> dict[str, BNNClassifier]:
        return {
            name: model if model.initialized_ else model.fit(self.X, self.y)
            for name, model in self.models.items()
        }

    def queries(self) -> Runs:
        models, pool, n_peer = self.fitted(), self.pool, self.size.peer
        query = partial(bald_sampling, X_pool=pool, n_instances=10)
        calls = {name: partial(query, model) for name, model in models.items()}
        calls["float32, prescreened"] = partial(calls["float32"], prescreen=True)
        module = copy.deepcopy(models["float32"].module_)
        x, size = as_tensor(pool, self.device), 64 if self.device == "cpu" else 1024
        calls["plain pass"] = partial(plain_pass, module, x, size, 1)
        runs = {name: (call, len(pool)) for name, call in calls.items()}
        if find_spec("baal"):
            baal = partial(baal_query, module, x[:n_peer], size, N_DRAWS)
            runs["baal"] = partial(baal, cache=False), n_peer
            runs["baal, layer cache"] = partial(baal, cache=True), n_peer
        return runs


def table_loop(posterior: str, n_pool: int, device: str) -> Runs:
    """Fit the built-in net on a few rows and query it: here, and on the CPU."""
    X, y = make_classification(
        N_LABELS + n_pool, 40, n_informative=10, n_classes=4, random_state=0
    )

    def one_round(where: str) -> None:
        model = BNNClassifier(posterior=posterior, device=where, random_state=0)
        bald_sampling(model.fit(X[:N_LABELS], y[:N_LABELS]), X[N_LABELS:], 10)

    return {where: (partial(one_round, where), n_pool) for where in (device, "cpu")}


def in_each_precision(embedder: ImageEmbedder | TextEmbedder, rows: list) -> Runs:
    embedders = {
        name: clone(embedder).set_params(precision=name) for name in PRECISIONS
    }
    return {k: (partial(e.transform, rows), len(rows)) for k, e in embedders.items()}


def image_embeddings(folder: Path, n_photos: int, device: str) -> Runs:
    from transformers import AutoModel

    model = untrained_models.save_image_model(folder / "images")
    embedder = ImageEmbedder(model, image_size=SIDE, device=device, cache=False)
    network = AutoModel.from_pretrained(model).to(device).eval()
    pixels = torch.rand(n_photos, SIDE, SIDE, 3, device=device).permute(0, 3, 1, 2)

    @torch.inference_mode()
    def model_alone() -> None:
        batches = pixels.split(embedder._batch_size(device))
        torch.cat([network(batch).pooler_output for batch in batches]).cpu()

    runs = in_each_precision(embedder, untrained_models.random_photos(folder, n_photos))
    return runs | {"the model alone": (model_alone, n_photos)}


def text_embeddings(folder: Path, n_texts: int, device: str) -> Runs:
    model = untrained_models.save_text_model(folder / "texts")
    embedder = TextEmbedder(model, device=device, cache=False)
    return in_each_precision(embedder, untrained_models.random_texts(n_texts))


def run_tests(kind: str) -> str:
    if kind == "cpu":
        path, names = "tests/neural_network/test_device.py", "not pretended"
    else:
        path, names = "tests/neural_network", f"({kind} or gpu) and not pretended"
    command = [sys.executable, "-m", "pytest", "-q", path, "-k", names]
    return "FAILED" if subprocess.call(command, cwd=ROOT) else "passed"


def main() -> None:
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--small", action="store_true", help="sizes for a CPU")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="a pattern that jobs must match")
    parser.add_argument("--skip-tests", action="store_true")
    args = parser.parse_args()
    device, size = resolve_device(args.device), SMALL if args.small else FULL
    warnings.filterwarnings("ignore", "The net has learnt nothing")  # of random pixels

    kind, _, index = device.partition(":")
    if index:
        torch.cuda.set_device(device)  # baal sends its rows to the current GPU
    name = torch.cuda.get_device_name(device) if kind == "cuda" else device
    sizes = ", ".join(f"{key} {n}" for key, n in size.items() if key != "nets")
    notes = [
        f"Device: {name}, where auto is {resolve_precision('auto', device)}.",
        f"Host: {machine()}.",
        f"Sizes: {sizes}. Medians of {args.repeats}.",
    ]
    rows: list[list] = []

    def write() -> str:
        table = tabulate(rows, HEADERS, "pipe", floatfmt=".3g")
        report = "".join(f"- {note}\n" for note in notes) + f"\n{table}\n"
        (args.out / f"{kind}.md").write_text(report)
        return report

    if lacking := [p for p in ("pytest", "baal", "transformers") if not find_spec(p)]:
        notes.append(f"Skipped: what needs {' or '.join(lacking)}.")
    if not args.skip_tests and "pytest" not in lacking:
        notes.append(f"The device tests {run_tests(kind)}.")
    write()

    mnist = args.data and load_images("mnist", args.data)
    nets = {net: ThesisNet(net, size, device, mnist) for net in size.nets}
    with tempfile.TemporaryDirectory() as scratch:
        jobs: dict[str, Callable[[], Runs]] = {}
        for net, each in nets.items():
            jobs[f"fit {net.__name__}"] = each.fits
            jobs[f"BALD {net.__name__}"] = each.queries
        if "transformers" not in lacking:
            folder = Path(scratch)
            jobs["embed photos"] = partial(
                image_embeddings, folder, size.photos, device
            )
            jobs["embed texts"] = partial(text_embeddings, folder, size.texts, device)
        for posterior in ("dropout", "mean_field", "laplace"):
            loop = partial(table_loop, posterior, size.table, device)
            jobs[f"a round on a table, {posterior}"] = loop
        for job in filter(re.compile(args.only).search, jobs):
            try:
                rows += table_rows(job, jobs[job](), args.repeats)
            except Exception as error:  # the other jobs may still work
                traceback.print_exc()
                notes.append(f"The job {job!r} FAILED: {type(error).__name__}.")
            write()
    if mnist:
        for name, model in nets[MnistCNN].fitted().items():
            accuracy = model.score(mnist.X_test, mnist.y_test)
            notes.append(f"MNIST's test accuracy in {name}: {accuracy:.2%}.")
    report = write()
    print(report)
    sys.exit("FAILED" in report)


if __name__ == "__main__":
    main()
