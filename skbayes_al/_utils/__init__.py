"""Argument checks, seeds, pickling and atomic writes."""

# ruff: noqa: F401
from typing import TYPE_CHECKING, Any

from ._arguments import (
    PRECISIONS,
    check_choice,
    check_flag,
    check_integer,
    check_number,
    check_share,
)
from ._atomic import check_not_in_use, write_atomically
from ._imports import when_imported
from ._moved import forward_removed_modules, forwarding
from ._pickling import Versioned, stamp, unstamp
from ._shell import VERBATIM, shell_words
from ._wording import count, listing

if TYPE_CHECKING:
    from ._seeds import RandomStateLike, as_seed, child_seed
else:

    def __getattr__(name: str) -> Any:
        """Load the seeds on use, so that ``--help`` does not wait for numpy."""
        if name in ("RandomStateLike", "as_seed", "child_seed"):
            from . import _seeds

            return getattr(_seeds, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
