"""Features from pretrained models, as scikit-learn transformers.

The embedders need the extra: ``pip install "skbayes-al[embedding]"``.
"""

# ruff: noqa: F401
from ._cache import Cache, digest
from ._image import ImageEmbedder
from ._smoother import NeighborSmoother
from ._text import MAX_CHARACTERS, TextEmbedder

__all__ = ["ImageEmbedder", "NeighborSmoother", "TextEmbedder"]
