"""modAL's own classes, repaired, with scikit-learn's estimators."""

import pickle
import threading

import modAL
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from modAL.batch import uncertainty_batch_sampling
from modAL.models import ActiveLearner, BayesianOptimizer, Committee
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skbayes_al import _modal
from skbayes_al._containers import stack_rows
from skbayes_al.strategies import entropy_sampling, random_sampling

pytestmark = pytest.mark.modal
has_metrics = pytest.mark.skipif(
    not hasattr(modAL.models, "DeepActiveLearner"), reason="needs modAL 0.4.2.1"
)

X, Y = make_blobs(60, n_features=3, cluster_std=4, random_state=0)
X.flags.writeable = Y.flags.writeable = False
BAD_ROW = np.array([[np.nan, 500, 500]])


class Accepting(BaseEstimator):
    """Takes anything, so that only the learner can object."""

    def fit(self, X, y, **kwargs):
        self.X_, self.y_, self.kwargs_ = X, y, kwargs
        return self


def taught(X_old, y_old, X_new, y_new):
    learner = ActiveLearner(Accepting(), random_sampling, X_old, y_old)
    learner.teach(X_new, y_new)
    return learner.estimator.X_, learner.estimator.y_


def shuffled_index(n):
    return 1000 + np.random.default_rng(0).permutation(n)


def dense(rows):
    return rows.toarray() if sp.issparse(rows) else np.asarray(rows)


ROWS = {
    "array": np.array,
    "list": np.ndarray.tolist,
    "arrays": list,
    "tensor": torch.tensor,
    "frame": lambda X: pd.DataFrame(X, index=shuffled_index(len(X))),
    "csr_matrix": sp.csr_matrix,
    "coo_array": sp.coo_array,
}
LABELS = {
    "array": np.array,
    "list": np.ndarray.tolist,
    "tuple": tuple,
    "series": lambda y: pd.Series(y, index=shuffled_index(len(y))),
    "categorical": lambda y: pd.Series(y, dtype="category"),
    "objects": lambda y: y.astype(object),
    "column": lambda y: y[:, None],
    "frame": pd.DataFrame,
    "tensor": torch.tensor,
    "tensors": lambda y: list(torch.tensor(y)),
}


@pytest.mark.parametrize("convert", ROWS.values(), ids=ROWS)
@pytest.mark.parametrize("k", [1, 2, 3])
def test_what_query_returns_goes_to_teach(convert, k):
    def loop(convert):
        model = LogisticRegression(tol=1e-8)
        learner = ActiveLearner(model, entropy_sampling, convert(X[:9]), Y[:9])
        pool, asked = convert(X), list(range(9))
        for _ in range(2):
            positions, rows = learner.query(pool, n_instances=k, exclude=asked)
            assert type(rows) is type(pool)
            learner.teach(rows, Y[positions])
            asked.extend(positions)
        assert_array_equal(dense(learner.X_training), X[asked])
        return asked

    assert loop(convert) == loop(np.array)


@pytest.mark.parametrize("first", ROWS.values(), ids=ROWS)
def test_rows_stack_in_any_mix(first):
    for second in ROWS.values():
        joined, _ = taught(first(X[:4]), Y[:4], second(X[4:6]), Y[4:6])
        assert_array_equal(dense(joined), X[:6])
        with pytest.raises(ValueError, match=r"\(1, 2\).*\(4, 3\)|columns"):
            taught(first(X[:4]), Y[:4], second(X[:1, :2]), Y[:1])


@pytest.mark.parametrize("first", LABELS)
def test_labels_stack_in_any_mix(first):
    for second in LABELS:
        _, y = taught(X[:4], LABELS[first](Y[:4]), X[4:6], LABELS[second](Y[4:6]))
        y = np.asarray(y)
        assert_array_equal(y.ravel(), Y[:6])
        assert y.dtype.kind == ("O" if first == "objects" else "i"), second


@pytest.mark.parametrize("first", list(LABELS)[:-2])
def test_text_labels_are_neither_cut_short_nor_mixed_with_numbers(first):
    words, numbers = np.array(["ox", "yak"]), np.array([0, 1])
    for second in list(LABELS.values())[:-2]:
        _, y = taught(X[:2], LABELS[first](words), X[:1], second(np.array(["zebra"])))
        assert np.ravel(y).tolist() == ["ox", "yak", "zebra"]
        with pytest.raises(ValueError, match=r"holds text, .* hold numbers"):
            taught(X[:2], LABELS[first](words), X[:2], second(numbers))
        with pytest.raises(ValueError, match=r"holds numbers, .* hold text"):
            taught(X[:2], LABELS[first](numbers), X[:2], second(words))


def test_missing_and_stray_labels_do_not_become_text():
    words = np.array(["ox", "yak"])
    for missing in ([np.nan], [None], np.array([np.nan])):
        assert pd.isna(taught(X[:2], words, X[:1], missing)[1][-1])
    with pytest.raises(ValueError, match="numbers and text"):
        taught(X[:2], words, X[:2], [3, "ox"])


def test_a_float_row_is_not_truncated_to_the_seeds_dtype():
    joined, _ = taught(np.ones((2, 2), np.uint8), [0, 1], [[0.5, 300.0]], [0])
    assert joined.tolist() == [[1, 1], [1, 1], [0.5, 300]]


def test_token_lists_and_records_stack():
    tokens = [["a"], ["b", "c"]]
    assert taught(tokens, [0, 1], [["d", "e"]], [0])[0] == [*tokens, ["d", "e"]]
    assert taught([{"a": 1}], [0], [{"b": 2}], [1])[0] == [{"a": 1}, {"b": 2}]
    mixed = [[1, "a"], [2, "b"]]
    assert np.array(taught(mixed, [0, 1], [[3, "c"]], [0])[0], object)[2, 0] == 3
    with pytest.raises(ValueError, match="column 0 of X holds numbers"):
        taught(mixed, [0, 1], [["c", 3]], [0])


def test_frames_keep_their_columns_and_types():
    old = pd.DataFrame({"age": [1, 2], "town": pd.Categorical(["b", "a"])}, [7, 5])
    new = pd.DataFrame({"age": [2.5], "town": ["c"]}, [9])
    joined, _ = taught(old, [0, 1], new, [0])
    expected = {"age": [1, 2, 2.5], "town": pd.Categorical(["b", "a", "c"])}
    pd.testing.assert_frame_equal(joined, pd.DataFrame(expected, [7, 5, 9]))
    with pytest.raises(ValueError, match=r"expected \['age', 'town'\], got \['town'"):
        taught(old, [0, 1], new[["town", "age"]], [0])
    with pytest.raises(ValueError, match="column 'age' of X holds numbers"):
        taught(old, [0, 1], new.astype(str), [0])


@pytest.mark.parametrize(
    ("X_new", "y_new", "error", "message"),
    [
        (X[:2], Y[:3], ValueError, "X has 2 rows and y has 3"),
        (X[0], Y[:1], ValueError, r"X\[\[i\]\]"),
        (X[:0], Y[:0], ValueError, "at least one row"),
        (X[:1], Y[0], TypeError, "single entry in a list"),
        (X[:3], "cat", TypeError, "single entry in a list"),
        ({"x": X[:1]}, Y[:1], ValueError, "expected ndarray"),
    ],
)
def test_teach_refuses_bad_rows(X_new, y_new, error, message):
    with pytest.raises(error, match=message):
        taught(X[:4], Y[:4], X_new, y_new)


@pytest.mark.parametrize("convert", [list, np.array, LABELS["series"]])
def test_text(convert):
    texts = ["good film", "bad film", "good plot", "so so", "bad bad plot", "good"]
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    learner = ActiveLearner(model, entropy_sampling, convert(texts[:2]), ["+", "-"])
    positions, rows = learner.query(convert(texts), exclude=[0, 1])
    assert positions.tolist() == [3]
    learner.teach(rows, ["?"])
    assert list(learner.X_training) == ["good film", "bad film", "so so"]
    assert learner.predict(["so so"]) == ["?"]


@pytest.mark.parametrize(
    "attempt",
    [
        lambda learner: learner.teach(BAD_ROW, [0]),
        lambda learner: learner.teach(BAD_ROW, [0], only_new=True),
        lambda learner: learner.teach(BAD_ROW.repeat(30, 0), [0] * 30, bootstrap=True),
        lambda learner: learner.teach(X[:1], ["cat"]),
        lambda learner: learner.fit(np.r_[X, BAD_ROW], [*Y, 0]),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")
def test_a_failure_leaves_the_learner_as_it_was(attempt):
    scaler = StandardScaler()
    model = make_pipeline(make_pipeline(scaler), LogisticRegression())
    learner = ActiveLearner(model, entropy_sampling, X[:20], Y[:20])
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=r"NaN|text"):
        attempt(learner)
    assert_array_equal(learner.predict_proba(X), before)
    assert len(learner.X_training) == len(learner.y_training) == 20

    learner.teach(X[20:22], Y[20:22])
    assert learner.estimator is model
    assert_allclose(scaler.mean_, X[:22].mean(axis=0))


def test_a_failed_first_teach_leaves_the_learner_unfitted():
    learner = ActiveLearner(LogisticRegression())
    with pytest.raises(ValueError, match="class"):
        learner.teach(X[:2], [0, 0])
    assert learner.X_training is None
    assert vars(learner.estimator) == vars(LogisticRegression())


class Interrupted(ClassifierMixin, BaseEstimator):
    def __init__(self, warm_start=True, callbacks=None):
        self.warm_start = warm_start
        self.callbacks = callbacks

    def fit(self, X, y):
        vars(self).setdefault("sizes_", []).append(len(y))
        if len(y) == 5:
            raise KeyboardInterrupt
        return self


def test_an_interrupted_warm_start_is_undone():
    callbacks = [object()]
    model = Interrupted(callbacks=callbacks)
    learner = ActiveLearner(model, random_sampling, X[:4], Y[:4])
    with pytest.raises(KeyboardInterrupt):
        learner.teach(X[:1], Y[:1])
    learner.teach(X[:2], Y[:2])
    assert model.sizes_ == [4, 6]
    assert model.callbacks is callbacks


def test_estimators_that_cannot_be_copied_or_inspected_can_be_taught():
    class Plain:
        def fit(self, X, y):
            self.sizes_ = [len(y)]

    locked = Interrupted()
    locked.lock_ = threading.Lock()
    for model in (Plain(), locked):
        ActiveLearner(model).teach(X[:4], Y[:4])
        assert model.sizes_ == [4]


def test_nan_reaches_an_imputer():
    model = make_pipeline(SimpleImputer(), DecisionTreeClassifier(random_state=0))
    learner = ActiveLearner(model, entropy_sampling, X[:20], Y[:20])
    learner.teach(BAD_ROW, [7])
    assert learner.predict(BAD_ROW) == [7]


def test_fit_arguments_arrive_and_force_all_finite_does_not():
    learner = ActiveLearner(
        Accepting(), X_training=X, y_training=Y, force_all_finite=False, epochs=2
    )
    assert learner.estimator.kwargs_ == {"epochs": 2}
    learner.teach(X, Y, only_new=True, bootstrap=True, epochs=3)
    assert learner.estimator.kwargs_ == {"epochs": 3}


@pytest.mark.parametrize("convert", ROWS.values(), ids=ROWS)
def test_the_bootstrap_keeps_rows_with_their_labels_and_weights(convert):
    learner = ActiveLearner(Accepting())
    ids = np.arange(60)
    learner.fit(convert(X), LABELS["series"](ids), bootstrap=True, sample_weight=ids)
    drawn = np.asarray(learner.estimator.y_)
    assert len(set(drawn)) < len(drawn) == 60
    assert_array_equal(dense(learner.estimator.X_), X[drawn])
    assert_array_equal(learner.estimator.kwargs_["sample_weight"], drawn)


def make_committee(*strategy):
    models = DecisionTreeClassifier(random_state=0), LogisticRegression(max_iter=1000)
    members = [ActiveLearner(m, X_training=X[:20], y_training=Y[:20]) for m in models]
    return Committee(members, *strategy)


@pytest.mark.parametrize("strategy", [(), (entropy_sampling,), (random_sampling,)])
def test_a_committee_queries_and_learns(strategy):
    committee = make_committee(*strategy)
    positions, rows = committee.query(X, n_instances=2)
    assert_array_equal(rows, X[positions])
    committee.teach(rows, [5, 5])
    assert committee.classes_.tolist() == [0, 1, 2, 5]
    committee.rebag()
    assert [len(member.X_training) for member in committee] == [22, 22]


def test_one_members_failure_is_undone_in_all():
    committee = make_committee()
    before = committee.vote_proba(X)
    with pytest.raises(ValueError, match="NaN"):
        committee.teach(BAD_ROW, [5])  # the tree takes NaN, and is fitted first
    assert_array_equal(committee.vote_proba(X), before)
    assert [len(member.X_training) for member in committee] == [20, 20]


def test_bayesian_optimization():
    optimizer = BayesianOptimizer(
        GaussianProcessRegressor(optimizer=None), X_training=X[:5], y_training=X[:5, 0]
    )
    _, rows = optimizer.query(X[5:])
    optimizer.teach(rows, np.array([99.0]))
    assert_array_equal(optimizer.get_max()[0], rows[0])


def test_ranked_batches_on_transformed_rows():
    model = make_pipeline(StandardScaler(), LogisticRegression())
    learner = ActiveLearner(
        model, uncertainty_batch_sampling, X[:9], Y[:9], on_transformed=True
    )
    assert len(set(learner.query(X, n_instances=4)[0])) == 4


@pytest.mark.parametrize("convert", ROWS.values(), ids=ROWS)
@pytest.mark.parametrize("positions", [[2, 0], np.arange(2)[::-1], np.array([-1])])
def test_a_strategy_runs_once_and_its_positions_are_rows(convert, positions):
    calls = []

    def strategy(learner, pool):
        calls.append(pool)
        return positions

    found, rows = ActiveLearner(Accepting(), strategy).query(convert(X))
    assert len(calls) == 1
    assert found is positions
    assert_array_equal(dense(rows), X[positions])


def test_a_failing_strategy_runs_once():
    calls = []
    learner = ActiveLearner(Accepting(), lambda *_: calls.append(1) or 1 / 0)
    with pytest.raises(ZeroDivisionError):
        learner.query(X)
    assert calls == [1]


@has_metrics
def test_return_metrics():
    learner = ActiveLearner(LogisticRegression(), X_training=X, y_training=Y)
    _, rows, metrics = learner.query(X, 2, return_metrics=True)
    assert_allclose(metrics, 1 - learner.predict_proba(rows).max(axis=1))
    assert make_committee().query(X, True, 3)[2].shape == (3,)
    learner.query_strategy = entropy_sampling
    with pytest.warns(UserWarning, match="return_metrics"):
        assert learner.query(X, 2, return_metrics=True)[2] is None


def test_a_learner_can_be_shown_cloned_and_pickled():
    learner = ActiveLearner(LogisticRegression(), entropy_sampling, X, Y)
    assert "LogisticRegression" in repr(learner)
    for other in (clone(learner), pickle.loads(pickle.dumps(learner))):
        assert_array_equal(other.query(X, 3)[0], learner.query(X, 3)[0])


def test_repairing_twice_changes_nothing():
    owners = ActiveLearner, BayesianOptimizer, modAL.models.base.BaseCommittee
    before = [dict(vars(owner)) for owner in owners]
    _modal.repair()
    assert [dict(vars(owner)) for owner in owners] == before


@pytest.mark.parametrize("container", [list, tuple])
@pytest.mark.parametrize("convert", [np.asarray, torch.as_tensor, Image.fromarray])
@pytest.mark.parametrize("sizes", [(8, 8, 9, 10), (9, 10, 8, 8), (8, 8, 9, 9)])
def test_pictures_of_any_sizes_stack_in_any_order(container, convert, sizes):
    pictures = [np.full((n, n, 3), i, np.uint8) for i, n in enumerate(sizes)]
    old, new = container(map(convert, pictures[:2])), pictures[2:]
    joined = stack_rows([old, new, old])
    for found, picture in zip(joined, [*old, *new, *old], strict=True):
        assert isinstance(found, Image.Image) == isinstance(picture, Image.Image)
        assert_array_equal(np.asarray(found), np.asarray(picture))


def test_token_lists_stack_though_the_first_agree_in_length():
    old, new = [["a", "b"]], [["c"], ["d", "e", "f"]]
    assert taught(old, [0], new, [0, 1])[0] == [*old, *new]


@pytest.mark.parametrize("token", [str, int])
@pytest.mark.parametrize("lengths", [(2, 3, 1), (2, 2, 3), (3, 0, 3)])
def test_token_lists_stack_one_at_a_time(token, lengths):
    rows = [list(map(token, range(n))) for n in lengths]
    assert stack_rows([[row] for row in rows]) == rows


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ([[1.0, 2.0], [3.0, 4.0]], [["a"], ["b", "c"]], "holds numbers"),
        ([["a"], ["b", "c"]], [[1, 2]], "holds text"),
        ([[1.5, 2.0]], [[1.5, 2.0, 3.0]], "have shape"),
        ([["a", 1]], [["a", 1, 2]], "have shape"),
    ],
)
def test_a_table_in_lists_is_not_taken_for_tokens(old, new, message):
    with pytest.raises(ValueError, match=message):
        stack_rows([old, new])


@pytest.mark.parametrize("blocks", [(1, 1), (X, None), ("ab", "cd")])
def test_stacking_what_has_no_rows_is_a_type_error_as_in_modal(blocks):
    with pytest.raises(TypeError, match="must be an array"):
        modAL.utils.data_vstack(blocks)
