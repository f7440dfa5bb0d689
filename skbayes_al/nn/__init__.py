"""Plain torch modules: the thesis's three nets."""

from ._device import resolve_device as resolve_device
from ._thesis import CatsDogsCNN, Cifar10CNN, MnistCNN

__all__ = ["CatsDogsCNN", "Cifar10CNN", "MnistCNN"]
