"""Running a named protocol: the work behind ``skbayes-al run``."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import psutil
from sklearn.metrics import get_scorer

from ..gaussian_process import GPClassifier
from ..neural_network import BNNClassifier
from ..nn import count_devices, is_out_of_memory, resolve_device
from ._describe import describe
from ._folder import Folder, check_output_folder
from ._protocols import PROTOCOLS, point_accuracy, protocol_arms
from ._publish import publish
from ._report import ProtocolReport
from ._runner import run_study
from ._study import Study


def run_protocol(
    name: str,
    out: Path,
    *,
    source: str | None = None,
    strategies: list[str] | None = None,
    n_steps: int | None = None,
    n_repeats: int | None = None,
    epochs: int | None = None,
    n_jobs: int | None = None,
    scheduler: str | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str | None = None,
) -> str:
    """Run the steps that ``out`` lacks, and return the report. None is the default."""
    protocol = PROTOCOLS[name]
    arms = protocol_arms(list(dict.fromkeys(strategies or protocol.arms)))
    model = dict(protocol.model or {})
    if epochs is not None:
        model["max_epochs"] = epochs
    if precision is not None:
        model["precision"] = precision
    if protocol.model is None:
        if model or device not in ("auto", "cpu"):
            raise ValueError(
                f"{name} fits a Gaussian process on the CPU, so it takes no --epochs, "
                "--precision or --device. For a neural network, run digits."
            )
        device = "cpu"
    elif scheduler is None:  # a cluster's workers each resolve it
        device = resolve_device(device)
    check_output_folder(out)  # before a download
    data = protocol.load(source)
    classes = list(range(len(data.class_names)))
    X_train, X_test = data.X_train, data.X_test
    estimator: Any
    if protocol.model is None:
        estimator, scorer = GPClassifier(), get_scorer("accuracy")
        X_train, X_test = (X.reshape(len(X), -1) for X in (X_train, X_test))
    else:
        estimator = BNNClassifier(classes=classes, device=device, **model)
        scorer = point_accuracy
    study = Study(
        estimator,
        arms=arms,
        scorers={"accuracy": scorer},
        train=(X_train, data.y_train),
        test=(X_test, data.y_test),
        n_initial=protocol.n_initial,
        n_instances=protocol.n_instances,
        n_steps=protocol.n_steps if n_steps is None else n_steps,
        n_repeats=protocol.n_repeats if n_repeats is None else n_repeats,
        subsample=protocol.subsample,
        balanced=True,
        seed=seed,
    )
    settings = {
        "protocol": name,
        **study.settings(),
        "n_train": len(data.y_train),
        "n_test": len(data.y_test),
        "model": describe(model),
    }
    where = device.partition(":")[0] if scheduler is None else "cluster"
    if n_jobs is None:
        n_jobs = (
            _cpu_jobs(data.X_train.nbytes) if where == "cpu" else count_devices(device)
        )
    with Folder.lock(out, settings, describe(arms), where) as folder:
        try:
            run_study(
                study,
                folder,
                partial(publish, data=data),
                n_jobs=n_jobs,
                scheduler=scheduler,
                show_progress=True,
            )
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise MemoryError(
                "The GPU ran out of memory. Free some, or use fewer jobs, and run the "
                "same command to resume."
            ) from error
        return ProtocolReport(folder).brief()


def _cpu_jobs(data_bytes: int) -> int:
    """Count one process per core, as far as memory allows."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # a container's limit, if there is one
        free = min(free, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    # torch and its activations, then the images as bytes and as floats.
    each = 2**30 + 5 * data_bytes
    return max(1, min(joblib.cpu_count(), free // each))
