"""How long does ``fit`` take, beside a stock skorch net that does the same work?

    python -m benchmarks.speed.fit [--data DATA]

Both train the same module with Adam, on shuffled batches, with weight decay and no
validation split or calibration. The images are already scaled floats. The two take
turns, and times are medians of seven.

Data: MNIST (LeCun, Cortes and Burges). For the address, see shared/images.py.
"""

import argparse
from functools import partial

import numpy as np
import torch
from skorch import NeuralNetClassifier
from torch import nn

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.images import load_images
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine, median_times
from skbayes_al import BNNClassifier
from skbayes_al.nn import MnistCNN


def dense_net() -> nn.Module:
    layers = [nn.Linear(784, 128), nn.ReLU(), nn.Dropout(), nn.Linear(128, 10)]
    return nn.Sequential(*layers)


def run(args: argparse.Namespace) -> None:
    data = load_images("mnist", args.data)
    print(machine())
    print(f"{'net':<11}{'rows':>6}{'epochs':>8}  ours, s  skorch, s  ratio")
    for module, shape, n_rows, n_epochs in [
        (MnistCNN, (1, 28, 28), 20, 50),
        (MnistCNN, (1, 28, 28), 1000, 3),
        (dense_net, (784,), 20, 200),
        (dense_net, (784,), 10000, 3),
    ]:
        X = (data.X_train[:n_rows].reshape(-1, *shape) / 255).astype(np.float32)
        y = data.y_train[:n_rows].astype(np.int64)
        both = {"max_epochs": n_epochs, "batch_size": 128, "lr": 1e-3, "verbose": 0}
        ours = BNNClassifier(module, classes=range(10), **both)
        stock = NeuralNetClassifier(
            module,
            criterion=nn.CrossEntropyLoss,
            optimizer=torch.optim.Adam,
            optimizer__weight_decay=0.01 / n_rows,
            iterator_train__shuffle=True,
            train_split=None,
            device=ours.fit(X, y).device_,
            **both,
        )
        runs = {net: partial(net.fit, X, y) for net in (ours, stock)}
        times = median_times(runs, args.repeats)
        print(
            f"{module.__name__:<11}{n_rows:>6}{n_epochs:>8}{times[ours]:>9.2f}"
            f"{times[stock]:>11.2f}{times[ours] / times[stock]:>7.2f}"
        )


def main() -> None:
    parser = make_parser(__doc__, __file__, data="optional")
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
    with saved_output(args.out / "report.txt"):
        run(args)


if __name__ == "__main__":
    main()
