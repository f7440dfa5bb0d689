"""Taking a fit's rows in larger batches than training does."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor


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
