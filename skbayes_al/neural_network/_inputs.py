"""From the user's rows to the tensors that a module takes."""

import hashlib
import math
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor, nn

from .._containers import check_finite
from ..nn import AUGMENTATIONS, Inputs, Keywords, row_shapes, tensors_of
from ._reading import Fields, LazyRows, Reader

_SCAN_VALUES = 2**22
_MAX_DIM = 32  # whole pixels that never pass this have fewer than 8 bits


@dataclass(frozen=True)
class InputSpec:
    """How rows are laid out and scaled for the module, as inferred at ``fit``."""

    shape: tuple[int, ...]  # of one row, as the module gets it
    dtype: torch.dtype
    pixel_scale: float | None = None  # None unless the rows are images
    pixel_peak: float = 255.0  # the brightest pixel at fit, if above the scale
    channels_last: bool = False
    any_length: bool = False  # whether a row's first axis is free, as a sequence's is
    fields: Fields = Fields()  # noqa: RUF009 (it is frozen)
    origin: np.ndarray | None = None  # subtracted before the cast to float32

    def orient(self, X: Any) -> Any:
        """View an array or a tensor with the module's shape, or refuse it."""
        shape = tuple(X.shape[1:])
        if shape == self.shape:
            return X
        if self.any_length and shape and shape[1:] == self.shape[1:]:
            return X
        if self.pixel_scale is not None:
            if (1, *shape) == self.shape:
                return X[:, None]
            if shape[-1:] + shape[:-1] == self.shape:
                return X.swapaxes(1, 3).swapaxes(2, 3)
        layout = "" if self.pixel_scale is None else " (channels, height, width)"
        raise ValueError(
            f"Each row of X has shape {shape}, but the model was fitted on rows of "
            f"shape {self.shape}{layout}. Rows are never reshaped or resized."
        )

    def check_finite(self, X: Any, first_row: int) -> None:
        """Refuse rows that are not finite once they are cast."""
        if X.dtype.kind == "f" and X.dtype.itemsize > 4 and self.dtype != torch.float64:
            with np.errstate(over="ignore"):
                X = X.astype(np.float32)
        check_finite(X, first_row)

    def check_values(self, X: Any, first_row: int) -> None:
        """Refuse rows that are not finite, and warn of pixels on another scale."""
        self.check_finite(X, first_row)
        if self.pixel_scale is not None and (found := self._other_scale(X)):
            warnings.warn(
                f"Some images seem to have pixels on a scale of {found}, but the "
                f"model's scale, inferred at fit, is 0 to {self.pixel_scale:g}. "
                "Give all images on one scale.",
                stacklevel=2,
            )

    def _other_scale(self, X: np.ndarray) -> str | None:
        if self.pixel_scale == 1:
            found = _pixel_scale(X)
            return f"0 to {found:g}" if found > 1 else None
        peaks = X.max(axis=(1, 2, 3))
        low, high = float(X.min()), float(peaks.max())
        # One very dark image among integers is more likely real than rescaled.
        checked = peaks if X.dtype.kind == "f" else peaks.max()
        if np.any((checked > 0) & (checked <= 1)):
            return "0 to 1"
        if high > 8 * self.pixel_peak or (low < 0 and _pixel_scale(X) == 1):
            return f"{low:.3g} to {high:g}"
        return None

    def prepare(self, x: Tensor, device: str | None = None) -> Tensor:
        """Return a new tensor of the rows ``x``, cast and scaled for the module."""
        if x.dtype == torch.float64:  # which MPS cannot hold, even in passing
            x = x.to(self.dtype)
        x = x.to(device)
        x = self.orient(x).to(self.dtype, memory_format=self.layout(x), copy=True)
        return x if self.pixel_scale in (None, 1) else x.div_(self.pixel_scale)

    def layout(self, x: Tensor) -> torch.memory_format:
        """Return the order in memory in which the module takes this batch."""
        # A model may have come to MPS, whose kernels have faults in channels-last.
        fast = self.channels_last and not x.is_mps
        return torch.channels_last if fast else torch.contiguous_format

    def tensor(self, X: Any, device: str) -> Tensor:
        """Copy a few rows to the device. Bytes stay bytes, which is less to move."""
        X = X.toarray() if sp.issparse(X) else X
        if self.origin is not None:
            X = np.subtract(X, self.origin, dtype=np.float64)
        if X.dtype == np.uint8:
            dtype: Any = np.uint8
        elif self.dtype.is_floating_point:
            dtype = np.float64 if self.dtype == torch.float64 else np.float32
        else:
            dtype = np.int64
            if X.dtype.kind == "f" and np.any(X % 1):
                raise ValueError(
                    "The module was fitted on integers, as an embedding layer takes, "
                    "but X holds fractions."
                )
        return torch.from_numpy(np.array(X, dtype=dtype)).to(device)


@dataclass(frozen=True)
class KeywordSpec:
    """An `InputSpec` for each keyword that the module takes."""

    specs: dict[str, InputSpec]
    fields: Fields
    dtype: torch.dtype  # the module's

    @property
    def pixel_scale(self) -> float | None:
        return next(filter(None, (s.pixel_scale for s in self.specs.values())), None)

    def orient(self, X: dict[str, Any]) -> dict[str, Any]:
        return {name: spec.orient(X[name]) for name, spec in self.specs.items()}

    def check_finite(self, X: dict[str, Any], first_row: int) -> None:
        for name, spec in self.specs.items():
            spec.check_finite(X[name], first_row)

    def check_values(self, X: dict[str, Any], first_row: int) -> None:
        for name, spec in self.specs.items():
            spec.check_values(X[name], first_row)

    def prepare(self, x: Keywords, device: str | None = None) -> Keywords:
        return Keywords({k: s.prepare(x[k], device) for k, s in self.specs.items()})

    def tensor(self, X: dict[str, Any], device: str) -> Keywords:
        return Keywords({k: s.tensor(X[k], device) for k, s in self.specs.items()})


#: An `InputSpec` or a `KeywordSpec`. Their methods pair up, but not their types.
Spec: TypeAlias = Any


def readable(X: Any, spec: Spec) -> Any:
    """Wrap lazy rows in a reader that gives them in the module's layout."""
    if not isinstance(X, LazyRows):
        return X
    fields = spec.fields
    return Reader(X, fields.pad, lambda chunk: spec.orient(fields.pick(chunk)))


def prepared(rows: Any, spec: Spec, device: Any) -> Any:
    """Return rows that are in memory as the module takes them."""
    return spec.prepare(spec.tensor(rows, device))


def row_hashes(X: Any, spec: Spec) -> np.ndarray:
    """Hash each row, as the module gets it on the CPU."""
    if isinstance(X, LazyRows):  # one at a time, so that none is padded
        reader = readable(X, spec)
        chunks: Any = (reader[i : i + 1] for i in range(len(X)))
    else:
        chunks = (rows for _, rows in scan(X))
    digests = []
    for rows in chunks:
        batch = tensors_of(prepared(rows, spec, "cpu"))
        for parts in zip(*(x.float().numpy() for x in batch), strict=True):
            content = b"".join(part.tobytes() for part in parts)
            digests.append(hashlib.blake2b(content, digest_size=8).digest())
    return np.frombuffer(b"".join(digests), np.uint64)


def augmented(x: Inputs, spec: Spec, augment: str | Callable) -> Inputs:
    """Augment a prepared batch: a function gets all of it, a name only its images."""
    if isinstance(augment, str):
        if spec.pixel_scale is None:
            shapes = " and ".join(str(tuple(shape)) for shape in row_shapes(x))
            raise ValueError(
                f"augment={augment!r} needs images, but rows of shape {shapes} reach "
                "the module raw. Use input_format='image'."
            )
        if isinstance(x, Keywords):
            images = {k: s for k, s in spec.specs.items() if s.pixel_scale is not None}
            return Keywords(
                x, **{k: augmented(x[k], images[k], augment) for k in images}
            )
        changed = AUGMENTATIONS[augment](x)
    else:
        changed = augment(x)
    if isinstance(x, Keywords):
        if isinstance(changed, Mapping) and all(
            isinstance(v, Tensor) and v.shape[:1] == (len(x),) for v in changed.values()
        ):
            return Keywords(changed)
    elif isinstance(changed, Tensor) and changed.shape[:1] == x.shape[:1]:
        return changed.contiguous(memory_format=spec.layout(x))
    raise ValueError(
        f"augment must return {'a tensor' if isinstance(x, Tensor) else 'a dict'} with "
        f"as many rows as it got, {len(x)}; got "
        f"{getattr(changed, 'shape', type(changed).__name__)}."
    )


def scan(X: Any) -> Iterator[tuple[int, Any]]:
    """Yield each chunk's first row and its rows, so that a memmap is never whole."""
    size = max(1, _SCAN_VALUES // max(1, math.prod(X.shape[1:])))
    for start in range(0, X.shape[0], size):
        yield start, X[start : start + size]


def _pixel_scale(X: np.ndarray) -> float:
    """Infer the scale from the values, so that an image's dtype makes no difference."""
    low, high = float(X.min()), float(X.max())
    # Standardised images pass 1 too, but not by far, and not in whole numbers.
    if high > _MAX_DIM and low > -high / 4:
        return 255.0
    whole = high > 1 and low >= 0 and (X.dtype.kind != "f" or not np.any(X % 1))
    # A power of two, so that further images seldom change it.
    return 2.0 ** math.ceil(math.log2(high)) if whole else 1.0


def _image_shape(shape: tuple[int, ...], channels: int | None) -> tuple[int, ...]:
    if len(shape) not in (3, 4):
        raise ValueError(
            "Images must come as (n, H, W), (n, H, W, C) or (n, C, H, W); X has "
            f"shape {shape}. Reshape it, or use input_format='raw'."
        )
    row = shape[1:]
    options = [(1, *row)] if len(row) == 2 else [row, row[-1:] + row[:-1]]
    if channels is None:
        # A row of 4 by 4 by 3 has three channels, and one of 3 by 2 by 2 has too.
        return min(options, key=lambda option: (option[0] not in (1, 3), option[0]))
    for option in options:
        if option[0] == channels:
            return option
    raise ValueError(
        f"The module's first convolution takes images of shape ({channels}, H, W), "
        f"but each row of X has shape {row}. Convert the images to {channels} "
        "channel(s), or use input_format='raw' if the module does that itself."
    )


def infer_input_spec(
    X: Any, input_format: str, first: nn.Module | None, dtype: torch.dtype
) -> InputSpec:
    """Decide how to feed ``X`` to a module whose first layer is ``first``."""
    if input_format == "raw":
        embeds = isinstance(first, nn.Embedding | nn.EmbeddingBag)
        integers = embeds and X.dtype.kind in "iu"
        dtype = torch.int64 if integers else dtype
        return InputSpec(X.shape[1:], dtype, any_length=integers)
    channels = first.in_channels if isinstance(first, nn.Conv2d) else None
    shape = _image_shape(X.shape, channels or None)  # a lazy layer says 0
    with np.errstate(invalid="ignore"):  # rows that are not finite are reported later
        found = [(_pixel_scale(rows), float(rows.max())) for _, rows in scan(X)]
    scale, peak = np.max(found, axis=0).tolist()
    return InputSpec(shape, dtype, scale, max(peak, 255.0 if scale == 1 else scale))


def infer_keyword_spec(
    X: Reader, input_format: str, convolution: nn.Conv2d | None, dtype: torch.dtype
) -> InputSpec:
    """Decide how to feed one of several inputs. Integers and masks keep their kind."""
    fits = convolution is not None and convolution.in_channels in X.shape[1::2]
    if X.ndim == 4 and (input_format == "image" or (input_format == "auto" and fits)):
        return infer_input_spec(X, "image", convolution, dtype)
    kinds = {"b": torch.bool, "i": torch.int64, "u": torch.int64}
    dtype = kinds.get(X.dtype.kind, dtype)
    return InputSpec(X.shape[1:], dtype, any_length=X.ndim > 1)
