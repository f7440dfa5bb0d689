"""Time ``fit`` beside a stock skorch net that does the same work.

    python benchmarks/fit_speed.py [--data DIR]

Both train the same module with Adam, on shuffled batches, with weight decay and no
validation split. The stock net gets images that are already scaled floats.

Data: MNIST (LeCun, Cortes and Burges). See `_common.py` for its source.
"""

import argparse
from functools import partial

import numpy as np
import torch
from _common import add_data_argument, load_images, machine, median_times
from skorch import NeuralNetClassifier
from torch import nn

from skbayes_al import BNNClassifier
from skbayes_al.nn import MnistCNN


def dense_net() -> nn.Module:
    layers = [nn.Linear(784, 128), nn.ReLU(), nn.Dropout(), nn.Linear(128, 10)]
    return nn.Sequential(*layers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_data_argument(parser)
    parser.add_argument("--repeats", type=int, default=7)
    args = parser.parse_args()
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


if __name__ == "__main__":
    main()
