"""Prediction for each pixel or token, where all draws of even one row may be large.

Shapes: G draws of a group, N rows, T tokens, C classes, D features.
"""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .._base import UNLABELED, put_rows, with_width
from .._containers import renumbering
from .._draws import DrawSummary
from ..nn import Inputs, point_pass
from ..posteriors import last_layer_input
from ._dense import DenseCategorical
from ._padding import real_tokens
from ._prediction import PredictingNet
from ._reading import Reader

# Outputs of a group of draws on one chunk, and of the rows whose sums are under way.
_GROUP_VALUES = {"cpu": 2**20, "gpu": 2**25}
_BLOCK_VALUES = 2**19
_MIN_CHUNKS, _MAX_TEXTS = 4, 256
# Each group costs one more pass, in which the fast sampler records the module.
_MIN_GROUP, _MAX_GROUP = 4, 32


class DensePredictingNet(PredictingNet):
    """Adds what a `DenseCategorical` needs, and changes nothing for the others."""

    @property
    def _dense(self) -> bool:
        return isinstance(vars(self).get("criterion_"), DenseCategorical)

    @property
    def _padding(self) -> bool:
        """Whether the outputs follow tokens, of which some may be padding."""
        return self._dense and self.criterion_.layout.has_padding

    def _probabilities(self, output: Tensor) -> Tensor:
        raise NotImplementedError

    def forward_iter(
        self, X: Any, training: bool = False, device: str = "cpu"
    ) -> Iterator[Tensor]:
        """Yield the module's own outputs, with the noise off."""
        if training or not self._padding:
            yield from super().forward_iter(X, training, device)
            return
        layout = self.criterion_.layout
        outputs = self._one_pass(X, point_pass, layout.classes_last)
        # For tokens, the same move takes the classes back.
        yield layout.classes_last(torch.from_numpy(outputs)).to(device)

    def _draws_at_once(self) -> int:
        if not self._dense:
            return super()._draws_at_once()
        budget = _GROUP_VALUES["cpu" if self.device_ == "cpu" else "gpu"]
        outputs = self._chunk_size(1) * self.criterion_.outputs_per_row
        return min(max(budget // outputs, _MIN_GROUP), _MAX_GROUP)

    def _chunk_size(self, n_rows: int, shapes: list[torch.Size] | None = None) -> int:
        size = super()._chunk_size(n_rows, shapes)
        given = self.get_params_for("iterator_valid")
        # On large images, half the rows are as fast
        # (benchmarks/speed/segmentation_query.py).
        halves = self._dense and not given and self.device_ == "cpu" and size < 16
        return max(1, size // 2) if halves else size

    def _padded(self, x: Inputs, size: int) -> Inputs:
        # A large image is a chunk of its own, and a copy would double the work.
        return x if self._dense and self._takes_one_row else super()._padded(x, size)

    def _stream(
        self, X: Any, run: Callable[[Inputs], Tensor], link: Callable[[Tensor], Tensor]
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Give all chunks the longest row's length, with zeros at padding."""
        chunks = super()._stream(X, run, link)
        if not self._padding:
            yield from chunks
            return
        real, _ = real_tokens(X, self.criterion_.pad_token)
        for rows, values in chunks:  # (G, N, T, ...)
            values = with_width(values, real.shape[1], axis=2)
            values[:, ~real[rows]] = 0
            yield rows, values

    def _summaries(
        self, X: Any, fields: Collection[str], n_samples: int | None
    ) -> Iterator[tuple[slice, DrawSummary]]:
        """Yield a block of rows at a time, with these fields of its summary."""
        X, n_samples, n_distinct = self._plan(X, n_samples)
        shares = np.bincount(np.arange(n_samples) % n_distinct) / n_samples
        n_rows, chunk, names = X.shape[0], self._chunk_size(X.shape[0]), sorted(fields)
        # Each block rebuilds the groups' samplers, which costs a pass on one chunk.
        outputs = chunk * self.criterion_.outputs_per_row
        size = chunk * max(_MIN_CHUNKS, _BLOCK_VALUES // outputs)
        if self._padding:  # later rows may be far longer
            size = chunk * max(1, min(size, _MAX_TEXTS) // chunk)
        for start in range(0, n_rows, size):
            rows = slice(start, min(start + size, n_rows))
            block = X.view(rows) if isinstance(X, Reader) else X[rows]
            order = np.arange(len(block))
            if self._padding and isinstance(block, Reader):
                # Chunks are padded less, and the first one's dropout masks serve all.
                order = (-real_tokens(block, None)[1]).argsort(kind="stable")
                block = block.view(order)
            with renumbering(start + order):
                means = self._means(block, names, shares)
            proba, *rest = means[:, order.argsort()] if self._padding else means
            yield rows, DrawSummary(proba, **dict(zip(names, rest, strict=True)))

    def _means(self, X: Any, fields: list[str], shares: np.ndarray) -> np.ndarray:
        """Return the mean probabilities and then the fields, on a first axis."""
        sums, done = np.empty(0), 0.0
        for draws, sampler in self._samplers(len(shares), None):
            share = float(shares[draws].sum())
            link = partial(self._group_means, fields, shares[draws] / share)
            for rows, means in self._stream(X, sampler, link):
                if not sums.size:
                    sums = np.zeros((len(means), X.shape[0], *means.shape[2:]), "f4")
                if "variances" in fields and done:  # that between the groups, too
                    gap = means[0] - sums[0, rows] / done
                    means[1 + fields.index("variances")] += (
                        gap**2 * done / (done + share)
                    )
                sums[:, rows] += share * means
            done += share
        return sums

    def _group_means(
        self, fields: list[str], shares: np.ndarray, output: Tensor
    ) -> Tensor:
        """Reduce a group of draws on its device, so that little has to be moved."""
        proba = self._probabilities(output).movedim(-1, 0)  # (C, G, N, ...)
        weights = torch.tensor(shares, dtype=proba.dtype).to(proba.device)

        def mean(values: Tensor) -> Tensor:
            if np.ptp(shares) == 0:
                return values.mean(1)
            flat = values.flatten(2) * weights[:, None]  # a matmul may be in TF32
            return flat.sum(1).view(len(values), *values.shape[2:])

        means = [mean(proba)]
        for field in fields:
            if field == "entropies":
                logs = proba.clamp_min(torch.finfo(proba.dtype).tiny).log_()
                means.append(mean(logs.mul_(proba)).abs_())
            elif field == "variances":
                means.append(mean((proba - means[0][:, None]).square_()))
            else:
                votes = torch.zeros_like(proba)
                means.append(mean(votes.scatter_(0, proba.max(0, True).indices, 1.0)))
        return torch.stack([values.movedim(0, -1) for values in means])

    def _likeliest_codes(self, X: Any) -> np.ndarray:
        """Return each likeliest class's position, without holding the probabilities."""
        n_rows, codes = self._check_rows(X).shape[0], None
        dtype = np.min_scalar_type(-self._n_outputs)
        for rows, summary in self._summaries(X, (), None):
            part = summary.proba.argmax(-1).astype(dtype)
            if self._padding:
                part[~summary.proba.any(-1)] = UNLABELED
            codes = put_rows(codes, n_rows, rows, part, UNLABELED)
        assert codes is not None
        return codes

    def _sampled_draws(
        self, X: Any, link: Callable, n_draws: int, places: np.ndarray
    ) -> np.ndarray:
        """Return `_draws` at some positions of each flattened map, (S, N, P, C)."""
        X, _, n_distinct = self._plan(X, n_draws)
        found = np.empty((n_distinct, *places.shape, self._n_outputs), np.float32)
        for draws, rows, values in self._blocks(X, link, n_distinct, None):
            flat = values.reshape(*values.shape[:2], -1, values.shape[-1])
            found[draws, rows] = np.take_along_axis(
                flat, places[None, rows, :, None], 2
            )
        return found

    def _features(self, X: Any) -> np.ndarray:
        """Average the last layer's inputs, weighted by each position's uncertainty.

        A plain mean would describe the background, and the padding.
        """
        if not self._dense:
            return super()._features(X)

        def run(x: Inputs) -> Tensor:
            features, output = last_layer_input(self.module_, x)
            proba = self.criterion_.probabilities(output)
            weight = (1 - proba.amax(-1, keepdim=True)).clamp_min(1e-12)
            if features.shape[:-1] != weight.shape[:-1]:  # the logits were resized
                pooled = features.reshape(len(x), -1, features.shape[-1]).mean(1)
                if not self._padding:
                    return torch.cat([pooled, torch.ones_like(pooled[:, :1])], 1)[None]
                features = pooled[:, None]
            return torch.cat([features * weight, weight], -1)[
                None
            ]  # (1, N, ..., D + 1)

        sums = np.concatenate(
            [
                values[0].reshape(values.shape[1], -1, values.shape[-1]).sum(1, "f8")
                for _, values in self._stream(self._check_rows(X), run, Tensor.float)
            ]
        )
        return (sums[:, :-1] / np.maximum(sums[:, -1:], 1e-30)).astype(np.float32)
