"""Monte Carlo dropout for skorch's own nets, which are used as they are.

Shapes in comments: S draws, N rows, C classes, T tags.
"""

# ruff: noqa: F401
from ._adapter import StockNet
