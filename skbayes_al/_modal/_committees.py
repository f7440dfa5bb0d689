"""Methods of modAL's committees, for any container of rows and for tags."""

from typing import Any

import numpy as np

from .._base import likeliest
from .._draws import class_or_tag_proba, is_dense, is_multilabel, unwrap


def _classes(member: Any) -> Any:
    """Return the class of each column of the member's probabilities, or None."""
    return getattr(unwrap(member, allow_unfitted=True)[1], "classes_", None)


def set_classes(self: Any) -> None:
    """Record the classes that any member knows, or none if one is unfitted."""
    known = [_classes(member) for member in self]
    if any(classes is None for classes in known):
        self.classes_, self.n_classes_ = None, 0
        return
    if any(map(is_dense, self)):
        raise ValueError(
            "A Committee takes one label a row, not one for each pixel or token. Use "
            "one learner, with posterior='ensemble'."
        )
    if is_multilabel(self):
        self.classes_ = np.arange(len(known[0]))
    else:
        classes = np.concatenate(known)
        self.classes_ = np.unique(classes, axis=0 if classes.ndim > 1 else None)
    self.n_classes_ = len(self.classes_)


def vote(self: Any, X: Any, **kwargs: Any) -> np.ndarray:
    """Return each member's prediction, with the members on the second axis."""
    found = [np.asarray(member.predict(X, **kwargs)) for member in self]
    votes = np.stack([v[:, 0] if v.shape[1:] == (1,) else v for v in found], axis=1)
    return votes.astype(float) if votes.dtype.kind in "biuf" else votes


def vote_proba(self: Any, X: Any, **kwargs: Any) -> np.ndarray:
    """Return each member's probabilities, shaped (rows, members, classes or tags)."""
    found = [class_or_tag_proba(member, X, **kwargs) for member in self]
    if is_multilabel(self):
        return np.stack(found, axis=1)
    self._set_classes()  # the members may have been taught one by one
    proba = np.zeros((len(found[0]), len(found), self.n_classes_))
    for i, member in enumerate(self):
        columns = np.searchsorted(self.classes_, _classes(member))
        proba[:, i, columns] = found[i]
    return proba


def predict(self: Any, X: Any, **kwargs: Any) -> np.ndarray:
    """Return each row's likeliest class, or a 0/1 matrix of its likely tags."""
    proba = self.predict_proba(X, **kwargs)
    return likeliest(proba, self.classes_, is_multilabel(self))
