"""Text to features."""

import os
import unicodedata
from numbers import Number
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from .._containers import RowError
from .._utils import check_choice
from ._base import Embedder, Work, one_column
from ._cache import Cache, digest
from ._long_texts import LONG_TEXT_MODES
from ._source import find_model

#: How much of a text is read: about 16,000 words of English.
MAX_CHARACTERS = 100_000
_ADDED_TOKENS = 4  # at most, such as [CLS] and [SEP]


class TextEmbedder(Embedder):
    """Turn texts into the features of a pretrained model.

    Tokens are pooled as the model's sentence-transformers settings say, and are
    otherwise averaged. The transformer is stateless: it needs no `fit`, and its
    pickle holds no weights.

    Parameters
    ----------
    model : str or path, default="sentence-transformers/all-MiniLM-L6-v2"
        A name on the Hugging Face Hub, or a folder written by ``save_pretrained``
        that holds a model and its tokenizer. Code that comes with it is never run.
        The default is for English.
    long_texts : {"mean", "sentences", "truncate"}, default="mean"
        "mean" splits a text that is too long for the model into passages, and averages
        them: that gives its topic. "sentences" embeds each sentence of any text, and
        pools them so that what is said once counts nearly as much as what is said
        often. "truncate" reads only the start: 256 tokens with the default model.
    batch_size : int or "auto", default="auto"
        How many texts pass through the model at a time: by default 32 on the CPU and
        256 on a GPU. A batch that does not fit in a GPU's memory is split.
    device : str, default="auto"
        Where the model runs. "auto" takes CUDA, then MPS, then the CPU.
    precision : {"auto", "float32", "bfloat16"}, default="auto"
        The precision of the forward pass. "auto" takes bfloat16 only on hardware that
        supports it natively. Features cached in float32 are reused for any precision.
    cache : bool or path, default=True
        The folder in which features are cached, so that no text is embedded twice.
        True is the user's cache folder, and False turns caching off.
    progress : bool, default=None
        Whether long passes show a bar. By default they do in a terminal or notebook.

    See Also
    --------
    ImageEmbedder : The same for images.

    Notes
    -----
    A sentence-transformers model's pooling, lower-casing and token limit apply. Dense
    layers after its pooling do not, and no prompt is added. The default model is a
    90 MB download, and gives 384 features.

    "sentences" is generalised max pooling: a ridge solution for the vector whose dot
    product with each sentence's unit vector is 1.

    Cache entries are keyed by the text, the model and ``long_texts``. The cache holds
    no text, and is safe to delete.

    Examples
    --------
    >>> from skbayes_al.embedding import TextEmbedder
    >>> TextEmbedder().transform(["Where is my card?"]).shape  # doctest: +SKIP
    (1, 384)
    """

    _as_released: ClassVar = Embedder._as_released | {"long_texts": "truncate"}
    _batch_sizes = 32, 256

    def __init__(
        self,
        model: str | os.PathLike[str] = "sentence-transformers/all-MiniLM-L6-v2",
        *,
        long_texts: str = "mean",
        batch_size: int | str = "auto",
        device: str = "auto",
        precision: str = "auto",
        cache: bool | str | os.PathLike[str] = True,
        progress: bool | None = None,
    ) -> None:
        self.model = model
        self.long_texts = long_texts
        self.batch_size = batch_size
        self.device = device
        self.precision = precision
        self.cache = cache
        self.progress = progress

    def transform(self, X: Any) -> np.ndarray:
        """Give each text's features.

        Parameters
        ----------
        X : array-like of length n_rows
            A list, array, Series or one-column frame of strings. A missing value
            counts as the empty string, and a number as its digits. Nothing past a
            text's first 100,000 characters is read.

        Returns
        -------
        ndarray of float32, of shape (n_rows, n_features)
            Each row has a root mean square of 1.
        """
        return self._transform(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _count_features(self) -> int:
        return self._transform([""]).shape[1]

    def _check_settings(self) -> Cache:
        check_choice(self.long_texts, "long_texts", (*LONG_TEXT_MODES, "truncate"))
        return super()._check_settings()

    def _transform(self, X: Any) -> np.ndarray:
        cache = self._check_settings()
        rows = one_column(X, "one column of text (join several into one)")
        texts = [_to_text(item, row) for row, item in enumerate(rows)]
        source = find_model(self.model, "text", cache)
        room = source.safe_token_limit() - _ADDED_TOKENS

        def is_one_piece(text: str) -> bool:
            """Decide without the tokenizer, as each token takes at least a byte."""
            if self.long_texts != "mean" or len(text) > room:
                return self.long_texts == "truncate"
            return len(unicodedata.normalize("NFKD", text).encode()) <= room

        def encode(batch: list[str], device: str, precision: str) -> np.ndarray:
            from ._networks import encode_in_pieces, encode_texts

            if all(map(is_one_piece, batch)):
                return encode_texts(source, batch, device, precision)
            size, choice = self._batch_size(device), (device, precision)
            return encode_in_pieces(source, batch, self.long_texts, size, choice)

        def key(text: str) -> bytes:
            # The plain key may hold the features of a text that was cut.
            return digest(text) if is_one_piece(text) else digest(self.long_texts, text)

        # Texts of similar length share a batch, so that little of it is padding.
        order = sorted(range(len(texts)), key=lambda row: -len(texts[row]))
        keys = {row: key(texts[row]) for row in order}
        version = digest("text", source.version)
        return self._embed(Work(version, keys, texts.__getitem__, encode), cache)


def _to_text(item: Any, row: int) -> str:
    if isinstance(item, str):
        # Tokenizers refuse the lone surrogates that bad decoding leaves.
        return item.strip()[:MAX_CHARACTERS].encode(errors="replace").decode()
    if pd.isna(item) is True or pd.isna(item) is np.True_:
        return ""
    if isinstance(item, Number | np.bool_):  # a spreadsheet's cell that says 404
        return str(item)
    raise RowError(
        row,
        f"is of type {type(item).__name__}, but must "
        "be a string or missing. Convert or decode it first.",
    )
