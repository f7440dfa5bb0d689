"""Pretrained features of Banking77 and two image sets, from the default embedders.

The first call for a set is slow, and later ones read the embedders' cache.

Banking77 (PolyAI; Casanueva et al. 2020; CC BY 4.0) is not downloaded: save train.csv
and test.csv from the folder banking_data of
https://github.com/PolyAI-LDN/task-specific-datasets under ``--data``, as
banking77_train.csv and banking77_test.csv. Six of its 3,080 test messages are also
training messages. images.py has the image sets' sources.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from benchmarks.shared.arguments import data_file
from benchmarks.shared.images import load_images
from skbayes_al.embedding import ImageEmbedder, TextEmbedder


def load_features(name: str, folder: Path | None) -> Bunch:
    """Give X_train, y_train, X_test and y_test, with classes numbered from 0.

    Banking77 is whole, and has its classes' ``names`` too. The image sets are a fixed
    sample of each split, with 10,000 training rows and 2,000 others.
    """
    if name == "banking77":
        return _banking77(folder)
    return _images(name, folder)


def _banking77(folder: Path | None) -> Bunch:
    files = ["banking77_train.csv", "banking77_test.csv"]
    train, test = (pd.read_csv(data_file(folder, file)) for file in files)
    classes = np.unique(train["category"])
    data = Bunch(names=[name.replace("_", " ") for name in classes])
    for split, table in (("train", train), ("test", test)):
        data[f"X_{split}"] = TextEmbedder().transform(table["text"])
        data[f"y_{split}"] = np.searchsorted(classes, table["category"].to_numpy())
    return data


def _images(name: str, folder: Path | None) -> Bunch:
    images, data = load_images(name, folder), Bunch()
    rng = np.random.default_rng(0)
    for split, size in (("train", 10_000), ("test", 2000)):
        X, y = images[f"X_{split}"], images[f"y_{split}"]
        rows = rng.permutation(len(X))[:size]
        data[f"X_{split}"] = ImageEmbedder().transform(X[rows])
        data[f"y_{split}"] = y[rows]
    return data
