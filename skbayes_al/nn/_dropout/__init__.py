"""Monte Carlo dropout for any module.

Shapes in comments: S draws, G draws in a group, N rows, D features, K outputs.
"""

# ruff: noqa: F401
from ._calls import DropoutCall, DropoutMode, NoiseOff, Sites, point_pass
from ._fast import FastSampler
from ._masks import Masks, PlainSampler
from ._rough import rough_sites
from ._tape import CannotSplit
