"""Taking a fit's rows other than one epoch at a time."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from ._base import Training


def augments(training: Training) -> bool:
    """Tell whether augmentation changes the batches."""
    for _ in range(8):  # it may leave some batches alone
        with torch.random.fork_rng(devices=[]):  # so that both shuffle alike
            plain, _ = next(iter(training.batches(augment=False)))
        if not torch.equal(plain, next(iter(training.batches()))[0]):
            return True
    return False


def merged(
    batches: Iterable[tuple[Tensor, Tensor]], n_rows: int
) -> Iterator[tuple[Tensor, Tensor]]:
    """Join batches until they have at least ``n_rows``, or run out."""
    xs, ys, count = [], [], 0
    for x, y in batches:
        xs.append(x)
        ys.append(y)
        count += len(y)
        if count >= n_rows:
            yield torch.cat(xs), torch.cat(ys)
            xs, ys, count = [], [], 0
    if xs:
        yield torch.cat(xs), torch.cat(ys)
