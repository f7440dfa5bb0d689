"""Running a skorch net by its own methods, without changing it."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from skorch import NeuralNet
from torch import Tensor, nn
from torch.utils.data import Subset

from ..._containers import copy_rows, from_tensor, is_frame
from ...nn import (
    NoiseOff,
    Survey,
    deep_copy,
    frozen,
    is_device_fault,
    is_out_of_memory,
    limits_of,
    reuse_large_blocks,
    seeded,
    survey,
)
from .._prediction import rows_per_pass

# These would reorder or drop rows, or start new processes for every chunk.
_LOADER_SETTINGS = (
    *("shuffle", "drop_last", "sampler", "batch_sampler"),
    *("num_workers", "persistent_workers", "prefetch_factor", "timeout"),
    "multiprocessing_context",
)


def _view(net: NeuralNet, **attributes: Any) -> Any:
    """Return a net that shares this one's modules, with some attributes replaced."""
    view = object.__new__(type(net))  # copy.copy would pickle the modules
    vars(view).update(vars(net), **attributes)
    return view


class Step(nn.Module):
    """A net's ``evaluation_step`` as a module, whose input is positions in a dataset.

    So the samplers see what a subclass's ``infer`` does, and a batch may be anything
    that the net's loader makes.
    """

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net
        for name, value in vars(net).items():
            if name.endswith("_") and isinstance(value, nn.Module):
                self.add_module(name, value)
        self.device = next((w.device for w in self.parameters()), torch.device("cpu"))
        self._kind: type = Tensor
        self._length = 1

    def select(self, dataset: Any, positions: list[int]) -> Tensor:
        """Load these rows, and return the input that stands for them."""
        loading = _view(self.net, iterator_valid__batch_size=len(positions))
        self._batch = next(iter(loading.get_iterator(Subset(dataset, positions))))
        self._dataset, self._positions = dataset, positions
        return torch.tensor(positions, device=self.device)

    def forward(self, positions: Tensor) -> Any:
        if positions.tolist() != self._positions:
            self.select(self._dataset, positions.tolist())
        output = self.net.evaluation_step(deep_copy(self._batch))  # it may overwrite
        self._kind = type(output)
        self._length = len(output) if isinstance(output, tuple) else 1
        return output

    def as_output(self, logits: Tensor) -> Any:
        """Put the one output that is drawn in the container that it came in."""
        if issubclass(self._kind, Mapping):
            return self._kind(logits=logits)  # type: ignore[call-arg]
        if issubclass(self._kind, tuple):  # NaN exposes any use of the others
            return logits, *[torch.full_like(logits, torch.nan)] * (self._length - 1)
        return logits


class _Reached(Exception):
    pass


class Runner:
    """Calls a prediction method of a net. Use it inside `isolated`."""

    def __init__(self, net: NeuralNet, method: str) -> None:
        # skorch would set the modes at every batch, and never set them back.
        self.net = _view(net, _set_training=lambda training=True: None)
        for name in _LOADER_SETTINGS:
            vars(self.net).pop(f"iterator_valid__{name}", None)
        module = getattr(net, "module_", None)  # a subclass may use other names
        if isinstance(module, nn.DataParallel):  # its threads hide the dropout
            inner = module.module
            vars(self.net).update(module_=inner, device=next(inner.parameters()).device)
        self.method = method
        self.step = Step(self.net)
        self.output: Tensor | None = None  # the module's, if the probe showed it
        self._convert: Callable[[Any], Any] = lambda rows: rows

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Use evaluation mode, then restore the modes and the global generators."""
        with ExitStack() as stack:
            # A DataLoader draws a seed even when it does not shuffle.
            stack.enter_context(seeded(0, str(self.step.device)))
            stack.enter_context(frozen(self.step))
            if "torch._dynamo" in sys.modules:  # or nothing has been compiled
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            yield

    def find_conversion(self, three_rows: Any) -> np.ndarray:
        """Find the least conversion that lets the net run, and return predictions."""
        self.probe, errors = three_rows, []
        floats = (w.dtype for w in self.step.parameters() if w.is_floating_point())
        dtype, infer = next(floats, torch.float32), self.net.infer
        for attempt in ("as given", "cast", "as an array"):
            if attempt == "cast":
                self.net.infer = lambda x, **more: infer(_cast(x, dtype), **more)
            elif attempt == "as an array":
                self._convert = _as_array
            try:
                return self.predict_probe()
            except Exception as error:  # the user's code may raise anything
                if is_device_fault(error):
                    raise
                errors.append(error)
        shape = getattr(three_rows, "shape", ())[1:]
        form = f" with rows of shape {tuple(shape)}" if shape else ""
        raise ValueError(
            f"This {type(self.net).__name__} cannot take X "
            f"({type(three_rows).__name__}{form}). Give rows as its {self.method} "
            "takes them, such as (n, C, H, W) for images, and several inputs in a "
            f"dict. It raised: {errors[0]}"
        ) from errors[0]

    def predict_probe(self) -> np.ndarray:
        """Return the predictions for the first three rows, with all dropout off."""

        def watched(*args: Any, **kwargs: Any) -> Any:
            result = self.net.evaluation_step(*args, **kwargs)
            output = result[0] if isinstance(result, tuple) else result
            output = output.get("logits") if isinstance(output, Mapping) else output
            if isinstance(output, Tensor) and output.ndim:
                self.output = output.clone()  # a nonlinearity may overwrite it
            return result

        found = self.point(self.prepare(self.probe), evaluation_step=watched)
        if found.shape[:1] != (3,):
            raise ValueError(f"for 3 rows, the predictions have shape {found.shape}.")
        return found

    def prepare(self, rows: Any) -> Any:
        """Return a copy of the rows, in a container that the net takes."""
        return self._convert(copy_rows(rows))

    def predict(self, rows: Any, **replaced: Any) -> np.ndarray:
        """Call the net's own method on prepared rows, with attributes replaced."""
        method = getattr(_view(self.net, **replaced), self.method)
        return np.asarray(from_tensor(method(rows)))

    def point(self, rows: Any, **replaced: Any) -> np.ndarray:
        """Return `predict` with all dropout off, even what is always on."""
        with NoiseOff(self.step):
            return self.predict(rows, **replaced)

    def module_rows(self, rows: Any) -> Any:
        """Return the rows as the method hands them on, after any change of its own."""

        def stop(X: Any, *args: Any, **kwargs: Any) -> None:
            raise _Reached(X)

        try:
            self.predict(rows, forward_iter=stop)
        except _Reached as reached:
            return reached.args[0]
        raise TypeError(f"its {self.method} does not call forward_iter")

    @cached_property
    def survey(self) -> Survey:
        """What the module does with the first three rows."""
        dataset = self.net.get_dataset(self.module_rows(self.prepare(self.probe)))
        return survey(self.step, self.step.select(dataset, [0, 1, 2]))

    def replay(self, rows: Any, sample: Callable[[Tensor], Tensor]) -> np.ndarray:
        """Return the method's predictions for each draw that ``sample`` gives.

        The module runs once for all draws. The method then runs once for each, and is
        handed that draw's outputs, so its nonlinearity and any override apply.
        """
        outputs: list[Tensor] = []  # (S, N, ...) for each of the method's calls

        def predict(draw: int) -> np.ndarray:
            n_calls = 0

            def forward_iter(X: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
                nonlocal n_calls
                if n_calls == len(outputs):
                    outputs.append(self.outputs(X, sample))
                n_calls += 1
                return iter([self.step.as_output(outputs[n_calls - 1][draw])])

            return self.predict(rows, forward_iter=forward_iter)

        first = predict(0)
        return np.stack([first, *map(predict, range(1, len(outputs[0])))])

    def outputs(self, X: Any, sample: Callable[[Tensor], Tensor]) -> Tensor:
        """Return ``sample`` of the rows, (S, N, ...), taken a chunk at a time."""
        reuse_large_blocks()
        size = self.net.get_params_for("iterator_valid").get("batch_size", -1)
        if size in (None, -1):
            found, device = self.survey, self.step.device.type
            size = rows_per_pass(device, found.values_per_row, found.output[0].numel())
        dataset, limits = self.net.get_dataset(X), limits_of(self.step)
        start, parts = 0, []
        while start < len(dataset):
            rows = list(range(start, min(start + min(size, limits.rows), len(dataset))))
            draws_before = limits.draws
            try:
                # A bare squeeze() in a module would drop a lone row's axis.
                x = self.step.select(dataset, rows * 2 if len(rows) == 1 else rows)
                parts.append(sample(x)[:, : len(rows)].cpu())
            except RuntimeError as error:
                can_shrink = len(rows) > 1 or limits.draws < draws_before
                if not (is_out_of_memory(error) and can_shrink):
                    raise
                limits.rows = (len(rows) + 1) // 2
                continue
            start += len(rows)
        return torch.cat(parts, dim=1)


def _cast(x: Any, dtype: torch.dtype) -> Any:
    """Cast a batch's floats. Integers stay, as they may be tokens or raw pixels."""
    if isinstance(x, Mapping):
        return {name: _cast(value, dtype) for name, value in x.items()}
    if isinstance(x, list):
        return [_cast(value, dtype) for value in x]
    return x.to(dtype) if isinstance(x, Tensor) and x.is_floating_point() else x


def _as_array(rows: Any) -> Any:
    """skorch would take a list's rows, or a table's columns, for several inputs."""
    if is_frame(rows):
        return np.array(rows.to_numpy())
    return np.array(from_tensor(rows)) if isinstance(rows, list | tuple) else rows
