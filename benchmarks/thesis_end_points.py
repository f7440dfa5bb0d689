"""The end of a thesis study's random curve, by one fit on random labels.

    python benchmarks/thesis_end_points.py --data DIR cifar10

The net, its training and the score are the protocol's. A set's row is added to
results/thesis/end_points.csv when its fit ends, and is not computed again. A fit that
is stopped goes on from its last whole epoch, which is kept under --checkpoints. Fits
run on the CPU, whose generator is the one saved. `_common` names the data's sources.
"""

import argparse
import io
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from _common import add_data_argument, load_images
from skorch import NeuralNet
from skorch.callbacks import Callback

from skbayes_al import BNNClassifier
from skbayes_al._utils import write_atomically
from skbayes_al.experiments._protocols import PROTOCOLS, point_accuracy

LABELS = {"cifar10": 39_100}
RESULTS = Path(__file__).parent / "results" / "thesis" / "end_points.csv"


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


def read() -> list[dict]:
    return pd.read_csv(RESULTS).to_dict("records") if RESULTS.exists() else []


def end_point(name: str, folder: Path | None, checkpoint: Path) -> dict:
    data = load_images(name, folder)
    rows = np.random.default_rng(0).permutation(len(data.y_train))[: LABELS[name]]
    X, y = data.X_train[rows], data.y_train[rows]
    model = fit(PROTOCOLS[name].model, X, y, checkpoint)
    accuracy = point_accuracy(model, data.X_test, data.y_test)
    return {"data": name, "n_labels": len(rows), "accuracy": round(accuracy, 4)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_argument(parser)
    parser.add_argument("sets", nargs="+", choices=LABELS)
    parser.add_argument("--checkpoints", type=Path, default=Path("runs/end-points"))
    args = parser.parse_args()
    args.checkpoints.mkdir(parents=True, exist_ok=True)
    for name in args.sets:
        if all(row["data"] != name for row in read()):
            checkpoint = args.checkpoints / f"{name}.pt"
            found = end_point(name, args.data, checkpoint)
            table = pd.DataFrame([*read(), found])
            write_atomically(RESULTS, table.to_csv(index=False))
            checkpoint.unlink()  # or a rerun would score these weights again
    print(pd.DataFrame(read()).to_string(index=False))


if __name__ == "__main__":
    main()
