"""Making a step's result independent of the process that runs it."""

import random
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache

import numpy as np
from threadpoolctl import ThreadpoolController

# Generators and thread counts are global, and a Dask worker may have many threads.
_LOCK = threading.RLock()


@contextmanager
def single_threaded() -> Iterator[None]:
    """Run one step at a time on one thread, as rounding depends on the thread count."""
    with _LOCK, ExitStack() as undo:
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(1)
            cudnn = torch.backends.cudnn
            for flag, value in [("deterministic", True), ("benchmark", False)]:
                undo.callback(setattr, cudnn, flag, getattr(cudnn, flag))
                setattr(cudnn, flag, value)
        undo.enter_context(_thread_pools(len(sys.modules)).limit(limits=1))
        yield


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    # The search for libraries is slow, so repeat it only after an import.
    return ThreadpoolController()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators, for code that takes no random_state."""
    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        random.seed(seed)
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            undo.callback(torch.set_rng_state, torch.get_rng_state())
            # manual_seed reseeds the GPUs too.
            cuda, mps = torch.cuda, torch.mps
            if cuda.is_initialized():
                undo.callback(cuda.set_rng_state_all, cuda.get_rng_state_all())
            if torch.backends.mps.is_available():
                undo.callback(mps.set_rng_state, mps.get_rng_state())
            torch.manual_seed(seed)
        yield
