import numpy as np
import pytest


@pytest.fixture
def simulate():
    """Make features and labels from a logistic or softmax model."""

    def make(n_rows=200, n_features=3, n_classes=2, seed=0):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((n_rows, n_features))
        logits = X @ rng.standard_normal((n_features, n_classes))
        return X, np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)

    return make
