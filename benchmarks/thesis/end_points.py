"""Where does a thesis study's random curve end?

    python -m benchmarks.thesis.end_points [--data DATA] cifar10

The end of a random curve needs no queries, so this is one fit on random labels, with
one seed. The net, its training and the score are the protocol's. A fit that is stopped
goes on from its last whole epoch. Fits run on the CPU, whose random generator is the
one saved.

Data: CIFAR-10 (Krizhevsky, Nair and Hinton). For the address, see shared/images.py.
"""

import io
from pathlib import Path

import numpy as np
import torch
from skorch import NeuralNet
from skorch.callbacks import Callback

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.images import load_images
from benchmarks.shared.results import Results
from skbayes_al import BNNClassifier
from skbayes_al._utils import write_atomically
from skbayes_al.experiments._protocols import PROTOCOLS, point_accuracy

LABELS = {"cifar10": 39_100}


class Resume(Callback):
    """Keep all that the next epoch depends on. skorch's checkpoints lack the seed."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def on_train_begin(self, net: NeuralNet, **_: object) -> None:
        self.epochs_ = 0
        if self.path.exists():
            saved = torch.load(self.path)
            for name, part in self._parts(net).items():
                part.load_state_dict(saved[name])
            torch.set_rng_state(saved["rng"])
            self.epochs_ = saved["epochs"]

    def on_epoch_end(self, net: NeuralNet, **_: object) -> None:
        self.epochs_ += 1
        state = {name: part.state_dict() for name, part in self._parts(net).items()}
        state |= {"rng": torch.get_rng_state(), "epochs": self.epochs_}
        torch.save(state, buffer := io.BytesIO())
        write_atomically(self.path, buffer.getvalue())

    @staticmethod
    def _parts(net: NeuralNet) -> dict:
        schedule = dict(net.callbacks_)["LRScheduler"].lr_scheduler_
        return {"module": net.module_, "optimizer": net.optimizer_, "lr": schedule}


def fit(settings: dict, X: np.ndarray, y: np.ndarray, path: Path) -> BNNClassifier:
    done = torch.load(path)["epochs"] if path.exists() else 0
    print(f"{done} of {settings['max_epochs']} epochs are done.", flush=True)
    left = {
        "max_epochs": settings["max_epochs"] - done,
        "callbacks": [*settings["callbacks"], Resume(path)],
    }
    model = BNNClassifier(**settings | left, device="cpu", random_state=0, verbose=1)
    return model.fit(X, y)


def end_point(name: str, folder: Path | None, checkpoint: Path) -> dict:
    data = load_images(name, folder)
    rows = np.random.default_rng(0).permutation(len(data.y_train))[: LABELS[name]]
    X, y = data.X_train[rows], data.y_train[rows]
    model = fit(PROTOCOLS[name].model, X, y, checkpoint)
    accuracy = point_accuracy(model, data.X_test, data.y_test)
    return {"n_labels": len(rows), "accuracy": accuracy}


def main() -> None:
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("sets", nargs="+", choices=LABELS)
    args = parser.parse_args()
    results = Results(args.out / "accuracy.csv", ["data"])
    for name in args.sets:
        if (name,) not in results:
            checkpoint = args.out / f"{name}.pt"
            results.add((name,), end_point(name, args.data, checkpoint))
            checkpoint.unlink()  # or a rerun would score these weights again
    print(results.frame.to_string(index=False))


if __name__ == "__main__":
    main()
