"""The baselines for a BALD query's time: baal's query, and one plain forward pass.

pip install --no-deps baal==2.1.0 structlog torchmetrics lightning-utilities
"""

import logging

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset


def as_tensor(pool: np.ndarray, device: str) -> Tensor:
    """Give uint8 images as a module takes them, in torch's usual layout."""
    images = np.moveaxis(pool.reshape(*pool.shape[:3], -1), -1, 1)
    x = torch.tensor(images.ravel() / 255, dtype=torch.float32, device=device)
    return x.view(images.shape)


def baal_query(
    module: nn.Module, x: Tensor, batch_size: int, n_draws: int, *, cache: bool
) -> None:
    import structlog
    from baal.active.heuristics import BALD
    from baal.bayesian import caching_utils, dropout
    from baal.modelwrapper import ModelWrapper, TrainingArgs

    quiet = structlog.make_filtering_bound_logger(logging.WARNING)
    structlog.configure(wrapper_class=quiet)
    module = dropout.patch_module(module, inplace=False)
    if cache:
        module = caching_utils.patch_module(module)
    settings = TrainingArgs(
        batch_size=batch_size, workers=0, use_cuda=x.is_cuda, replicate_in_memory=False
    )
    batches = ModelWrapper(module, settings).predict_on_dataset_generator(
        TensorDataset(x), n_draws, verbose=False
    )
    BALD()(batches)


@torch.no_grad()
def plain_pass(module: nn.Module, x: Tensor, batch_size: int, n_draws: int) -> None:
    torch.cat([module(batch).softmax(1) for batch in x.split(batch_size)]).cpu()
