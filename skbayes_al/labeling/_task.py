"""Classes, tags or a number: their parsing, their wording and their default model."""

import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import entr
from sklearn.pipeline import make_pipeline

from .._containers import take_rows
from .._draws import call_estimator, unwrap
from .._tables import as_text, read_number
from ..gaussian_process import GPClassifier, GPRegressor
from ._job import Job
from ._source import Flatten, Positions

MAX_CLASSES = 1000
_ROWS_AT_ONCE = 5000
Z95 = 1.96
_NO_TAGS = ";"  # as an empty cell means that nobody has looked yet


def split_tags(label: str) -> list[str]:
    """Return a label's tags, sorted."""
    return sorted({tag.strip() for tag in re.split("[;\uff1b]", label)} - {""})


def join_tags(tags: Iterable[str]) -> str:
    """Return the label of a row with these tags."""
    return ";".join(sorted(set(tags))) or _NO_TAGS


@dataclass(frozen=True)
class Task(ABC):
    """A kind of label. An instance with ``names`` describes a model's outputs."""

    name: ClassVar[str]
    noun: ClassVar[str]  # for a class or a tag; numbers have none
    needs: ClassVar[str]
    how_to_fill: ClassVar[str]
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, labels: Sequence[str]) -> Self:
        """Return the task of a model that learns from these labels."""
        return cls(tuple(sorted(cls.counts(labels))))

    @staticmethod
    @abstractmethod
    def split(label: str) -> list[str]:
        """Return the classes or the tags that a label names."""

    @staticmethod
    @abstractmethod
    def tidy(label: str) -> str:
        """Normalise a typed label, or raise if it is invalid."""

    @classmethod
    def renamed(cls, label: str, rename: Callable[[str], str]) -> str:
        """Return a label with each class or tag in it renamed."""
        return (
            cls.tidy(";".join(map(rename, cls.split(label))) or label) if label else ""
        )

    @classmethod
    def counts(cls, labels: Iterable[str]) -> Counter[str]:
        """Count the rows of each class or tag."""
        counts: Counter[str] = Counter()
        for label, n_rows in Counter(iter(labels)).items():  # few, among many rows
            for name in cls.split(label):
                counts[name] += n_rows
        return counts

    @classmethod
    def has(cls, labels: Iterable[str], name: str) -> np.ndarray:
        """Say which of the labels name this class or tag."""
        return np.array([name in cls.split(label) for label in labels], dtype=bool)

    @staticmethod
    @abstractmethod
    def estimator(job: Job, on_pixels: bool) -> tuple[Any, str]:
        """Return the default model, unfitted, and its description."""

    @abstractmethod
    def y(self, labels: Sequence[str]) -> np.ndarray:
        """Return what the estimator is fitted to."""

    def outputs(self, estimator: Any, X: Any, rows: Positions) -> np.ndarray:
        """Return a row of outputs for each of these rows of the features."""
        rows = np.asarray(rows, dtype=int)
        parts = [
            self._outputs(estimator, take_rows(X, rows[i : i + _ROWS_AT_ONCE]))
            for i in range(0, len(rows), _ROWS_AT_ONCE)
        ]
        return np.concatenate(parts) if parts else np.empty((0, len(self.names) or 4))

    @abstractmethod
    def _outputs(self, estimator: Any, X: Any) -> np.ndarray: ...

    @abstractmethod
    def best(self, outputs: np.ndarray) -> np.ndarray:
        """Return the model's labels."""

    @abstractmethod
    def describe(self, outputs: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        """Return the confidence in these labels, as columns of predictions.csv."""

    @abstractmethod
    def error_score(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Score how wrong each label looks, given held-out outputs."""

    def matrix(self, labels: Iterable[str], names: Sequence[str]) -> np.ndarray:
        """Say which of the names each label has, as an array (N, C)."""
        codes, distinct = pd.factorize(np.asarray(labels, dtype=object))
        column = {name: i for i, name in enumerate(names)}
        matrix = np.zeros((len(distinct), len(names)), dtype=bool)
        for row, label in zip(matrix, distinct, strict=True):
            row[[column[name] for name in self.split(label) if name in column]] = True
        return matrix[codes]


@dataclass(frozen=True)
class Classes(Task):
    """One class a row. Outputs are probabilities, in the order of ``names``."""

    name, noun = "classes", "class"
    needs = "labels of at least two classes"
    how_to_fill = "Fill in its label column"

    @staticmethod
    def split(label: str) -> list[str]:
        return [label]

    @staticmethod
    def tidy(label: str) -> str:
        return label.strip()

    @staticmethod
    def estimator(job: Job, on_pixels: bool) -> tuple[Any, str]:
        if on_pixels:
            return _net(job), "a small Bayesian convolutional network"
        return GPClassifier(random_state=job.seed), "a Gaussian process"

    def y(self, labels: Sequence[str]) -> np.ndarray:
        return np.array(labels, dtype=object)

    def _outputs(self, estimator: Any, X: Any) -> np.ndarray:
        return estimator.predict_proba(X)

    def best(self, outputs: np.ndarray) -> np.ndarray:
        return np.array(self.names, dtype=object)[outputs.argmax(axis=1)]

    def describe(self, outputs: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        chosen = self.matrix(labels, self.names)
        others = np.where(chosen, -1, outputs)
        columns = {
            "confidence": (outputs * chosen).sum(axis=1),
            "uncertainty": entr(outputs).sum(axis=1),
            "runner_up": np.array(self.names, dtype=object)[others.argmax(axis=1)],
            "runner_up_confidence": others.max(axis=1),
        }
        return pd.DataFrame(columns)

    def error_score(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        return -self.describe(outputs, labels)["confidence"].to_numpy()


@dataclass(frozen=True)
class Tags(Classes):
    """Any tags a row. Outputs are each tag's probability.

    Unless a row was labelled as having none, every row gets its likeliest tag.
    """

    name, noun = "tags", "tag"
    needs = "at least two rows with different tags"
    how_to_fill = "Under label, type tags with ; between them, or ; alone for none"
    may_be_empty: bool = False

    @classmethod
    def of(cls, labels: Sequence[str]) -> Self:
        empty = not all(map(split_tags, labels))
        return cls(tuple(sorted(cls.counts(labels))), empty)

    @staticmethod
    def split(label: str) -> list[str]:
        return split_tags(label)

    @staticmethod
    def tidy(label: str) -> str:
        return join_tags(split_tags(label)) if label.strip() else ""

    @staticmethod
    def estimator(job: Job, on_pixels: bool) -> tuple[Any, str]:
        model, words = Classes.estimator(job, on_pixels=False)
        return make_pipeline(Flatten(), model) if on_pixels else model, words

    def y(self, labels: Sequence[str]) -> np.ndarray:
        y = self.matrix(labels, self.names).astype(int)
        # A single column would be taken for two classes.
        return y if len(self.names) > 1 else np.c_[y, 1 - y]

    def _outputs(self, estimator: Any, X: Any) -> np.ndarray:
        return estimator.predict_proba(X)[:, : len(self.names)]

    def best(self, outputs: np.ndarray) -> np.ndarray:
        chosen = outputs > 0.5
        if not self.may_be_empty:
            chosen[np.arange(len(outputs)), outputs.argmax(axis=1)] = True
        names = np.array(self.names, dtype=object)
        return np.array([join_tags(names[row]) for row in chosen], dtype=object)

    def describe(self, outputs: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        view = super().describe(outputs, labels)
        chosen = self.matrix(labels, self.names)
        view["confidence"] = np.where(chosen, outputs, 1 - outputs).prod(axis=1)
        view["uncertainty"] += entr(1 - outputs).sum(axis=1)
        view.loc[chosen.all(axis=1), ["runner_up", "runner_up_confidence"]] = np.nan
        return view

    def error_score(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        # How much likelier the model's own tags are than those given.
        own, given = (
            self.describe(outputs, tags)["confidence"].to_numpy().clip(1e-300)
            for tags in (self.best(outputs), labels)
        )
        return np.log(own / given) + (1 - given) * 1e-3


@dataclass(frozen=True)
class Number(Task):
    """A number a row. Outputs are the mean, standard deviation and 95% interval.

    If it ``is_normal``, the interval is 1.96 deviations either way, whatever the model.
    """

    name, noun = "number", ""
    needs = "at least two different numbers"
    how_to_fill = "Type a number under label for each row"
    is_normal: bool = False

    @staticmethod
    def split(label: str) -> list[str]:
        return []

    @staticmethod
    def tidy(label: str) -> str:
        values = {value for value in read_number(label) if value is not None}
        if len(values) > 1 and "," not in label:
            values = {read_number(label)[0] or 0.0}
        if len(values) != 1 or not math.isfinite(value := values.pop()):
            if not label.strip():
                return ""
            raise ValueError(
                f"{label[:40]!r} is not one clear number. Write it like 1234.5."
            )
        return as_text(value)

    @classmethod
    def renamed(cls, label: str, rename: Callable[[str], str]) -> str:
        return label

    @staticmethod
    def estimator(job: Job, on_pixels: bool) -> tuple[Any, str]:
        if on_pixels:
            return _net(job), "a small Bayesian convolutional network"
        return GPRegressor(random_state=job.seed), "a Gaussian process"

    def y(self, labels: Sequence[str]) -> np.ndarray:
        return np.array(labels, dtype=float)

    def _outputs(self, estimator: Any, X: Any) -> np.ndarray:
        mean, deviation = self._moments(estimator, X)
        ends = None
        if not self.is_normal and hasattr(unwrap(estimator)[1], "predict_interval"):
            ends = call_estimator(estimator, "predict_interval", X)
        # A user's own regressor may lack that method, or mean something else by it.
        if getattr(ends, "shape", None) != (len(mean), 2):
            ends = mean[:, None] + Z95 * np.outer(deviation, [-1, 1])
        return np.c_[mean, deviation, ends].astype(float)

    def _moments(self, estimator: Any, X: Any) -> tuple[np.ndarray, np.ndarray]:
        return estimator.predict(X, return_std=True)

    def best(self, outputs: np.ndarray) -> np.ndarray:
        return _rounded(outputs[:, 0], outputs[:, 1])

    def describe(self, outputs: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
        _, deviation, low, high = outputs.T
        columns = {
            "confidence": np.nan,
            "uncertainty": _rounded(deviation, deviation),
            "low": _rounded(low, deviation),
            "high": _rounded(high, deviation),
        }
        return pd.DataFrame(columns)

    def error_score(self, outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        # Not a z-score: an outlier inflates the deviations of folds that include it.
        return np.abs(self.y(list(labels)) - outputs[:, 0])


TASKS: dict[str, type[Task]] = {t.name: t for t in (Classes, Tags, Number)}


def _rounded(values: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Format numbers to the third significant digit of their standard deviations."""
    # A smaller one, such as a positive target's lower bound, keeps its first digit.
    sizes = np.where(values, np.minimum(deviations, 100 * np.abs(values)), deviations)
    sizes = np.maximum(sizes, deviations / 1e6)
    sizes = np.where(sizes > 0, sizes, 1e-30)
    decimals = (2 - np.floor(np.log10(sizes))).clip(0).astype(int)
    texts = [f"{value:.{n}f}" for value, n in zip(values, decimals, strict=True)]
    return np.array(texts, dtype=object)


def _net(job: Job) -> Any:
    # Imported here, since torch is slow to load.
    from ..neural_network import BNNClassifier, BNNRegressor

    net = BNNRegressor if job.task == "number" else BNNClassifier
    return net(random_state=job.seed, device=job.device)
