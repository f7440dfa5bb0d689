"""Argument checks, seeds, pickling and atomic writes."""

# ruff: noqa: F401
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
from ._seeds import RandomStateLike, as_seed, child_seed
from ._shell import VERBATIM, shell_line, shell_word
from ._wording import count, listing
