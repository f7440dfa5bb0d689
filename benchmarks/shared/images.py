"""MNIST, CIFAR-10 and cats and dogs, and the thesis's net for each.

``--data`` is a folder with the archives below. Without it, they are downloaded.

- mnist.npz: MNIST (LeCun, Cortes and Burges),
  https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz
- cifar-10-binary.tar.gz: CIFAR-10 (Krizhevsky, Nair and Hinton),
  https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz
- *cats*dogs*.zip: the Kaggle Cats and Dogs Dataset (Microsoft Research and
  Petfinder.com; Elson et al. 2007),
  https://www.microsoft.com/download/details.aspx?id=54765. The committed results used a
  copy that was already shrunk to 64 by 64 JPEGs.
"""

from pathlib import Path

from sklearn.utils import Bunch

from skbayes_al import datasets
from skbayes_al.nn import CatsDogsCNN, Cifar10CNN, MnistCNN

CNNS = {"mnist": MnistCNN, "cifar10": Cifar10CNN, "cats-dogs": CatsDogsCNN}
_SETS = {
    "mnist": (datasets.fetch_mnist, "mnist.npz"),
    "cats-dogs": (datasets.fetch_cats_dogs, "*cats*dogs*.zip"),
    "cifar10": (datasets.fetch_cifar10, "cifar-10-binary.tar.gz"),
}


def load_images(name: str, folder: Path | None) -> Bunch:
    fetch, pattern = _SETS[name]
    if folder is None:
        return fetch()
    source = next(folder.glob(pattern), None)
    if source is None:
        raise SystemExit(f"{folder} holds no {pattern}.")
    return fetch(source=source)
