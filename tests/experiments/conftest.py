import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import ExtraTreesClassifier

from skbayes_al.experiments import compare_strategies


@pytest.fixture(scope="session")
def data():
    X, y = make_classification(
        200, 6, n_informative=4, n_classes=3, weights=[0.6, 0.3], random_state=0
    )
    return {
        "X_train": X[:120],
        "y_train": y[:120],
        "X_test": X[120:],
        "y_test": y[120:],
    }


@pytest.fixture(scope="session")
def compare(data):
    """Run a small study of a model whose results depend on its seed."""

    def run(**changes):
        settings = {
            "estimator": ExtraTreesClassifier(2, min_samples_leaf=2),
            "strategies": ["entropy", "random"],
            "n_initial": 9,
            "n_instances": 4,
            "n_steps": 3,
            "n_repeats": 2,
            "subsample": 40,
        }
        return compare_strategies(**data | settings | changes)

    return run


@pytest.fixture(scope="session")
def unbroken(compare):
    return compare()


@pytest.fixture
def fits(monkeypatch):
    """List the number of rows in each fit of the study's model."""
    sizes, fit = [], ExtraTreesClassifier.fit

    def counted(self, X, y):
        sizes.append(len(y))
        return fit(self, X, y)

    monkeypatch.setattr(ExtraTreesClassifier, "fit", counted)
    return sizes
