"""Features from pretrained models, as scikit-learn transformers.

These need the extra: ``pip install "skbayes-al[embedding]"``.
"""

from ._image import ImageEmbedder
from ._text import TextEmbedder

__all__ = ["ImageEmbedder", "TextEmbedder"]
