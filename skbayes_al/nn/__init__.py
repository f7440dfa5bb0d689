"""Plain torch modules: the thesis's three nets, and the estimators' machinery."""

# ruff: noqa: F401
from ._augment import AUGMENTATIONS
from ._backbone import frozen_parts, hold_modes, release_modes, start_training
from ._backbone_cache import backbone_cache
from ._builtin import CNN, MLP
from ._device import (
    count_devices,
    is_device_fault,
    is_out_of_memory,
    one_thread_on,
    resolve_device,
    reuse_large_blocks,
    seeded,
)
from ._dropout import (
    DropoutCall,
    FastSampler,
    Masks,
    NoiseOff,
    PlainSampler,
    Sites,
    point_pass,
    rough_sites,
)
from ._keywords import Inputs, Keywords, join_rows, row_shapes, tensors_of
from ._memory import limits_of
from ._noisy import (
    PRODUCTS,
    ConcreteNoise,
    GaussianNoise,
    MultiplicativeNoise,
    Noise,
    NoiseSite,
    NoisySampler,
    Prior,
    add_noise,
    find_layers,
    noisy_layers,
    remove_noise,
    start_noisy_training,
    stop_noisy_training,
)
from ._precision import computing_in, resolve_precision
from ._pretrained import is_transformers_model, pretrained_weights
from ._running import (
    BATCH_NORMS,
    State,
    agree,
    deep_copy,
    find_all,
    frozen,
    run_module,
    shortcut,
    snapshot,
)
from ._survey import Survey, accepts_channels_last, first_layer, survey
from ._thesis import CatsDogsCNN, Cifar10CNN, MnistCNN

__all__ = ["CatsDogsCNN", "Cifar10CNN", "MnistCNN"]
