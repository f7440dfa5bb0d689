"""From DATA to features, by pretrained or built-in steps, and the model for them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)

from ..embedding import ImageEmbedder, TextEmbedder
from ..linear_model import BBVILogisticRegression
from ._answers import Answers
from ._columns import CATEGORY, MAX_CATEGORIES, NUMBER, TEXT, Columns, choose_columns
from ._data import Data
from ._job import Job
from ._steps import CategoryColumns, NumberColumns, TextColumns, Thumbnails
from ._words import count, listing, say

BUILTIN = "builtin"
# A weight's prior deviation, for features of root mean square 1 and of length 1.
_PRETRAINED_PRIOR = 1.0
_TFIDF_PRIOR = 10.0
# With many classes, the point estimate is as accurate, far quicker and less timid.
_MAX_BAYESIAN_CLASSES = 10


@dataclass
class Features:
    """Each row's features, which need no labels, and an unfitted model for them.

    ``encoder`` turns raw rows into ``X``. Rows that are not ``readable`` hold zeros.
    """

    encoder: Any
    X: Any
    readable: np.ndarray
    classifier: Any
    text_column: str | None = None


def make_features(job: Job, data: Data, answers: Answers) -> Features:
    """Choose the steps, say which, and pass every row through them."""
    if data.table is None:
        return _best_available(
            job,
            ImageEmbedder(),
            "a small CNN trained on your labels alone",
            lambda embedder: _from_images(job, data.ids, answers, embedder),
        )
    columns = choose_columns(data, answers)
    if not columns.by_role[TEXT]:
        if job.model not in (None, BUILTIN):
            raise ValueError(
                "--model is for images and text, and no column is read as text. Name "
                "one with --text, or leave --model out."
            )
        say("Model: a small Bayesian neural network.")
        return _from_table(job, columns, answers, None)
    return _best_available(
        job,
        TextEmbedder(),
        "TF-IDF and logistic regression",
        lambda embedder: _from_table(job, columns, answers, embedder),
    )


def _best_available(
    job: Job, embedder: Any, fallback: str, make: Callable[[Any], Features]
) -> Features:
    """Use the model asked for or fail; if none was, fall back where need be."""
    advice = ""
    if job.model is None and not _has_extra():
        advice = (
            " A pretrained one needs far fewer labels: "
            'pip install "skbayes-al[embedding]"'
        )
    elif job.model != BUILTIN:
        if job.model is not None:
            # A saved Pipeline must find the folder from anywhere.
            path = os.path.abspath(os.path.expanduser(job.model))
            embedder.set_params(model=path if os.path.isdir(path) else job.model)
        say(
            f"Model: pretrained features from {embedder.model}, and logistic "
            "regression. Only the first pass is slow."
        )
        try:
            return make(embedder)
        except (OSError, ImportError) as error:
            if job.model is not None:
                raise
            say(str(error))
            advice = (
                " It needs far more labels. Each run tries the pretrained one anew."
            )
    say(f"Model: the built-in fallback, {fallback}.{advice}")
    return make(None)


def _has_extra() -> bool:
    try:  # without importing it, which a full cache makes needless
        return find_spec("transformers") is not None
    except ImportError:
        return False


def _from_images(job: Job, ids: list[str], answers: Answers, embedder: Any) -> Features:
    encoder = embedder or Thumbnails()
    X, reasons = encoder._transform_readable([os.path.join(job.data, i) for i in ids])
    readable = np.ones(len(ids), dtype=bool)
    if reasons:
        faults = listing(f"{ids[row]} ({reason})" for row, reason in reasons.items())
        if len(reasons) == len(ids):
            raise ValueError(f"No image in {job.data} can be read: {faults}")
        say(f"Skipped {count(len(reasons), 'unreadable image')}: {faults}")
        readable[list(reasons)] = False
        X, found = np.zeros((len(ids), *X.shape[1:]), X.dtype), X
        X[readable] = found
    if embedder:
        return Features(
            encoder, X, readable, _linear(_PRETRAINED_PRIOR, job.seed, answers)
        )
    return Features(encoder, X, readable, _net(job.seed))


def _from_table(
    job: Job, columns: Columns, answers: Answers, embedder: Any
) -> Features:
    numbers, categories, texts = map(columns.by_role.get, (NUMBER, CATEGORY, TEXT))
    prior = _PRETRAINED_PRIOR if embedder else _TFIDF_PRIOR
    branches = {}
    if numbers:
        branches["numbers"] = make_pipeline(
            NumberColumns(numbers, columns.decimal_commas),
            RobustScaler(),
            FunctionTransformer(np.arcsinh),  # tames long tails and slips of the pen
            StandardScaler(),
            SimpleImputer(strategy="constant", fill_value=0, add_indicator=True),
        )
    if categories:
        one_hot = OneHotEncoder(
            handle_unknown="infrequent_if_exist",
            max_categories=MAX_CATEGORIES,
            sparse_output=False,
            dtype=np.float32,
        )
        branches["categories"] = make_pipeline(CategoryColumns(categories), one_hot)
    # Beside text, the other columns are scaled so that their weights' prior is 1.
    weights = dict.fromkeys(branches, 1 / prior) if texts else None
    if texts:
        branches["text"] = make_pipeline(TextColumns(texts), embedder or _tfidf())
    encoder = FeatureUnion(list(branches.items()), transformer_weights=weights)
    X = encoder.fit_transform(columns.frame)
    return Features(
        encoder,
        X,
        np.ones(X.shape[0], dtype=bool),
        _linear(prior, job.seed, answers) if texts else _net(job.seed),
        texts[-1] if texts else None,
    )


def _tfidf() -> TfidfVectorizer:
    # Letters, not words: they bear typing slips, and suit any language.
    return TfidfVectorizer(
        analyzer="char_wb",
        ngram_range=(2, 4),
        max_features=10_000,
        sublinear_tf=True,
        dtype=np.float32,
    )


def _linear(prior: float, seed: int, answers: Answers) -> Any:
    if len(answers.classes) > _MAX_BAYESIAN_CLASSES:
        return LogisticRegression(C=prior**2, max_iter=500)
    return BBVILogisticRegression(
        prior_scale=prior, covariance="diagonal", random_state=seed
    )


def _net(seed: int) -> Any:
    from ..neural_network import BNNClassifier  # only now: torch is slow to load

    return BNNClassifier(random_state=seed)
