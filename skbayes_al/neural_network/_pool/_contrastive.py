"""Learning features without labels: SimCLR (Chen et al. 2020).

Later on, a row's partner is a view of one of its nearest neighbours, as in NNCLR
(Dwibedi et al. 2021), which draws each cluster together. The constants were chosen on
images held out of MNIST's and CIFAR-10's training sets.
"""

import hashlib
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from tqdm.auto import tqdm

from ...nn import (
    CNN,
    Inputs,
    State,
    computing_in,
    frozen,
    reuse_large_blocks,
    seeded,
    start_training,
)
from ...posteriors import diverged, last_layer_features
from .._training import annealing
from ._propagation import directions, nearest
from ._sample import DeviceRows
from ._views import contrastive_view, laid_out

MAX_STEPS = 500
_TEMPERATURE, _PHOTO_TEMPERATURE = 0.5, 0.2
_HIDDEN, _PROJECTED = 256, 64
_N_PARTNERS = 5
_SEARCHES = (0.4, 0.6, 0.8)  # when neighbours are recomputed, as shares of the steps
_ROWS_PER_PARTNER = 50  # in a smaller sample, neighbours are often of another class

# The last built-in CNN's weights, on the CPU, keyed by all that they depend on.
_cached_weights: dict[tuple, State] = {}


def contrastive_loss(z: Tensor, temperature: float) -> Tensor:
    """Return the NT-Xent loss of (2 N, D) views, in which i and i + N are a pair."""
    z = F.normalize(z)
    own = torch.eye(len(z), dtype=torch.bool, device=z.device)
    logits = (z @ z.T / temperature).masked_fill(own, -torch.inf)
    partners = torch.arange(len(z), device=z.device).roll(len(z) // 2)
    return F.cross_entropy(logits, partners)


@dataclass(frozen=True)
class Contrastive:
    """The settings of the stage that needs no labels."""

    augment: Any
    n_steps: int
    n_pairs: int
    lr: float
    precision: str
    seed: int
    #: Whether to show a bar in a terminal or notebook.
    progress: bool = field(default=False, compare=False)

    def features(self, module: nn.Module, x: Inputs) -> Tensor:
        """Return what the module's last layer sees of a batch."""
        with computing_in(self.precision, x.device.type):
            return last_layer_features(module, x).float()

    def train(self, module: nn.Module, rows: DeviceRows) -> State:
        """Train the layers before the last, and return a copy of what has changed."""
        reuse_large_blocks()
        with seeded(self.seed, rows.device), torch.enable_grad():
            self._train(module, rows)
        learnt = {n: w for n, w in module.named_parameters() if w.grad is not None}
        module.eval().zero_grad()
        if not all(w.isfinite().all() for w in learnt.values()):
            raise diverged("the weights learnt from X_unlabeled are not finite")
        stored = module.state_dict().keys()
        buffers = {n: b for n, b in module.named_buffers() if n in stored}
        return {n: w.detach().clone() for n, w in (learnt | buffers).items()}

    def train_cnn(
        self, rows: DeviceRows, hashes: np.ndarray, settings: dict[str, Any]
    ) -> State:
        """`train` a new built-in CNN, unless the last call was the same.

        No label is used, so a loop's first query and all its fits share one run.
        """
        key = None
        if isinstance(self.augment, str):  # a function may have changed
            digest = hashlib.blake2b(hashes.tobytes()).digest()
            sizes = repr(settings.get("hidden_sizes"))
            key = self, digest, rows.spec.shape, rows.device, sizes
            if (known := _cached_weights.get(key)) is not None:
                return known
        module = new_cnn(rows, settings, self.seed)
        state = {name: w.cpu() for name, w in self.train(module, rows).items()}
        if key is not None:
            _cached_weights.clear()
            _cached_weights[key] = state
        return state

    def _train(self, module: nn.Module, rows: DeviceRows) -> None:
        device, size = rows.device, min(self.n_pairs, len(rows))
        with frozen(module):
            width = self.features(module, rows[:2]).shape[1]
        head = nn.Sequential(
            nn.Linear(width, _HIDDEN),
            nn.BatchNorm1d(_HIDDEN),
            nn.ReLU(),
            nn.Linear(_HIDDEN, _PROJECTED),
        ).to(device)
        weights = [*module.parameters(), *head.parameters()]
        optimizer = torch.optim.Adam(weights, fused=device != "mps")
        n_partners = min(_N_PARTNERS, len(rows) // _ROWS_PER_PARTNER)
        searches = {round(share * self.n_steps) for share in _SEARCHES if n_partners}
        partners = torch.arange(len(rows), device=device)[:, None]
        temperature = (
            _PHOTO_TEMPERATURE if self.augment == "flip_crop" else _TEMPERATURE
        )
        start_training(module)
        label, hide = "Learning features", None if self.progress else True
        for step in tqdm(range(self.n_steps), label, leave=False, disable=hide):
            if step in searches:
                with frozen(module), frozen(head):
                    z = torch.cat([head(self.features(module, x)) for x in rows])
                partners = nearest(directions(z), n_partners)[1]
            some = torch.randperm(len(rows))[:size].to(device)
            which = torch.randint(partners.shape[1], (size,), device=device)
            x = rows[torch.cat([some, partners[some, which]])]
            x = laid_out(contrastive_view(x, rows.spec, self.augment), rows.spec)
            optimizer.zero_grad()
            contrastive_loss(head(self.features(module, x)), temperature).backward()
            done = (step + 0.5) / self.n_steps
            optimizer.param_groups[0]["lr"] = self.lr * annealing(done)
            optimizer.step()


def new_cnn(rows: DeviceRows, settings: dict[str, Any], seed: int) -> CNN:
    """Build the built-in CNN for these rows, with no regard to any classes."""
    with seeded(seed, rows.device):
        module = CNN(rows.spec.shape, 1, **settings)
    module.standardize.adapt(cast(Tensor, rows[:: -(-len(rows) // 512)]))
    return module.to(rows.device)
