import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.special import softmax
from scipy.stats import chisquare, entropy
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.validation import check_is_fitted

from skbayes_al import predict_proba_samples
from skbayes_al._base import check_features
from skbayes_al._containers import check_finite
from skbayes_al._draws import _chunks
from skbayes_al.strategies import (
    auto_sampling,
    badge_sampling,
    bald_sampling,
    batchbald_sampling,
    coverage_sampling,
    entropy_sampling,
    epig_sampling,
    margin_sampling,
    mean_std_sampling,
    power_bald_sampling,
    random_sampling,
    variation_ratios_sampling,
)


class RandomLinear(ClassifierMixin, BaseEstimator):
    """Draws linear models from the prior: enough to give each row its own score."""

    def __init__(self, n_samples=20, spread=1.0, random_state=0):
        self.n_samples = n_samples
        self.spread = spread
        self.random_state = random_state

    def fit(self, X, y):
        check_features(self, X, reset=True)
        self.classes_, self.n_samples_fit_ = np.unique(y), len(y)
        return self

    def predict_proba_samples(self, X, n_samples=None, random_state=None):
        check_is_fitted(self)
        X = check_features(self, X, reset=False)
        check_finite(X)
        rng = np.random.default_rng(random_state or 0)
        shape = (X.shape[1], len(self.classes_))
        mean = rng.normal(size=shape)
        noise = rng.normal(size=(n_samples or self.n_samples, *shape))
        X = X.toarray() if sp.issparse(X) else X
        # Unlike a matrix product, einsum rounds the same way for any number of rows.
        return softmax(np.einsum("nd,sdc->snc", X, mean + self.spread * noise), axis=2)

    def embed(self, X):
        X = check_features(self, X, reset=False)
        check_finite(X)
        return X

    def predict(self, X):
        return self.classes_[self.predict_proba_samples(X).mean(0).argmax(1)]


def negative_margin(draws):
    ordered = np.sort(draws.mean(0), axis=1)
    return ordered[:, -2] - ordered[:, -1]


FORMULAS = {
    bald_sampling: lambda p: entropy(p.mean(0), axis=1) - entropy(p, axis=2).mean(0),
    mean_std_sampling: lambda p: p.std(0).mean(1),
    entropy_sampling: lambda p: entropy(p.mean(0), axis=1),
    variation_ratios_sampling: lambda p: -p.mean(0).max(1),
    margin_sampling: negative_margin,
}
POINT = [entropy_sampling, variation_ratios_sampling, margin_sampling]
vote_sampling = partial(variation_ratios_sampling, votes=True)
every_top_k = pytest.mark.parametrize("strategy", FORMULAS)
FROM_DRAWS = [batchbald_sampling, epig_sampling, power_bald_sampling]
COLD = [auto_sampling, coverage_sampling]
BATCH = [*FROM_DRAWS, badge_sampling, *COLD]
every_strategy = pytest.mark.parametrize(
    "strategy", [*FORMULAS, *BATCH, random_sampling]
)
# The top-k strategies differ only in their score, so one stands for all.
every_kind = pytest.mark.parametrize(
    "strategy", [bald_sampling, *BATCH, random_sampling]
)

POOL = np.random.default_rng(0).normal(size=(200, 4))
POOL.flags.writeable = False
X_SEED, Y_SEED = np.random.default_rng(1).normal(2, 3, (12, 4)), np.arange(12) % 3
MODEL = RandomLinear().fit(X_SEED, Y_SEED)


def best(strategy, draws, k):
    return np.argsort(-FORMULAS[strategy](draws))[:k]


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 16)


@every_top_k
@pytest.mark.parametrize("n_samples", [None, 3])
def test_picks_are_the_best_scores_in_order(strategy, n_samples, small_chunks):
    picks = strategy(MODEL, POOL, 25, n_samples=n_samples, random_state=5)
    assert picks.dtype == np.intp
    draws = MODEL.predict_proba_samples(POOL, n_samples)
    assert_array_equal(picks, best(strategy, draws, 25))
    assert strategy(MODEL, POOL).shape == (1,)


def test_votes_pick_the_most_divided_rows():
    votes = MODEL.predict_proba_samples(POOL).argmax(2)
    winners = np.array([np.bincount(row).max() for row in votes.T])
    assert_array_equal(winners[vote_sampling(MODEL, POOL, 30)], np.sort(winners)[:30])


@pytest.mark.parametrize("strategy", POINT)
def test_models_with_only_predict_proba(strategy):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X_SEED, Y_SEED)
    expected = best(strategy, model.predict_proba(POOL)[None], 10)
    assert_array_equal(strategy(model, POOL, 10), expected)


def test_a_cross_validated_model_is_not_taken_for_an_unfitted_search():
    model = TunedThresholdClassifierCV(LogisticRegression(), cv=2)
    model.fit(X_SEED, np.arange(12) % 2)
    expected = best(entropy_sampling, model.predict_proba(POOL)[None], 10)
    assert_array_equal(entropy_sampling(model, POOL, 10), expected)


@pytest.mark.parametrize("strategy", POINT)
def test_a_model_that_knows_one_class_picks_at_random(strategy):
    model = DecisionTreeClassifier(random_state=0).fit(X_SEED, np.zeros(12))
    assert np.ptp(strategy(model, POOL, 20)) > 100


@pytest.mark.parametrize(
    "strategy",
    [
        bald_sampling,
        mean_std_sampling,
        vote_sampling,
        *FROM_DRAWS,
        partial(entropy_sampling, n_samples=5),
    ],
)
def test_a_model_without_draws_is_refused_by_name(strategy):
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(X_SEED, Y_SEED)
    with pytest.raises(TypeError, match=r"predict_proba_samples .* LogisticRegression"):
        strategy(model, POOL)


def test_a_model_without_probabilities_is_refused_by_name():
    with pytest.raises(TypeError, match=r"predict_proba method, and LinearSVC"):
        entropy_sampling(LinearSVC().fit(X_SEED, Y_SEED), POOL)


def test_a_model_without_features_is_refused_by_name():
    with pytest.raises(TypeError, match="embed method, and LogisticRegression"):
        badge_sampling(LogisticRegression().fit(X_SEED, Y_SEED), POOL)


def test_draws_with_swapped_axes_are_refused():
    class Swapped(RandomLinear):
        def predict_proba_samples(self, X):
            return super().predict_proba_samples(X).swapaxes(0, 1)

    with pytest.raises(ValueError, match=r"200 rows .* \(200, 20, 3\)"):
        bald_sampling(Swapped().fit(X_SEED, Y_SEED), POOL)


@pytest.mark.parametrize(
    "model",
    [
        RandomLinear(),
        make_pipeline(StandardScaler(), RandomLinear()),
        GridSearchCV(MODEL, {"spread": [1, 2]}),
    ],
)
def test_only_some_strategies_accept_an_unfitted_model(model):
    for strategy in [*COLD, random_sampling]:
        assert_array_equal(strategy(model, POOL, 5), strategy(model, POOL, 5))
    for strategy in [*FORMULAS, *FROM_DRAWS, badge_sampling]:
        with pytest.raises(NotFittedError):
            strategy(model, POOL)


def test_draws_are_reached_through_every_wrapper_and_transformed_once():
    double = FunctionTransformer(lambda X: 2 * X)
    inner = Pipeline([("double", double), ("none", None), ("model", RandomLinear())])
    search = GridSearchCV(inner, {"model__spread": [0.5]}, cv=2)
    steps = [("scale", make_pipeline(StandardScaler())), ("skip", "passthrough")]
    model = Pipeline([*steps, ("search", search)]).fit(X_SEED, Y_SEED)

    features = 2 * StandardScaler().fit(X_SEED).transform(POOL)
    bare = RandomLinear(spread=0.5).fit(X_SEED, Y_SEED)
    draws = bare.predict_proba_samples(features)
    assert_array_equal(predict_proba_samples(model, POOL), draws)
    assert_array_equal(predict_proba_samples(FrozenEstimator(model), POOL), draws)
    assert_array_equal(
        predict_proba_samples(model, POOL, 3, random_state=7),
        bare.predict_proba_samples(features, 3, 7),
    )
    assert_array_equal(bald_sampling(model, POOL, 9), best(bald_sampling, draws, 9))
    assert_array_equal(random_sampling(model, POOL, 9), random_sampling(bare, POOL, 9))


@every_strategy
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(
    exclude=st.lists(st.integers(0, 59), max_size=50),
    k=st.integers(1, 20),
    subsample=st.sampled_from([None, 20, 45, 1000]),
    chunk=st.integers(1, 30),
)
@example(exclude=[0], k=16, subsample=None, chunk=3)
def test_excluding_is_deleting_whatever_the_chunks(
    strategy, exclude, k, subsample, chunk
):
    pool = POOL[np.arange(60) % 4]  # full of ties
    kept = np.delete(np.arange(60), exclude)
    expected = kept[strategy(MODEL, pool[kept], k, subsample=subsample)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_chunks, "_MAX_ROWS", chunk)
        picks = strategy(MODEL, pool, k, exclude=exclude, subsample=subsample)
    assert_array_equal(picks, expected)
    assert len(set(picks)) == min(k, len(kept))


@pytest.mark.parametrize(
    "convert",
    [
        set,
        tuple,
        iter,
        torch.tensor,
        pd.Series,
        np.uint8,
        lambda positions: np.reshape(positions, (2, 2)),
        lambda positions: np.isin(np.arange(200), positions),
        lambda positions: np.isin(np.arange(200), positions).tolist(),
    ],
)
def test_forms_of_exclude(convert):
    ranking = bald_sampling(MODEL, POOL, 8).tolist()
    picks = bald_sampling(MODEL, POOL, 4, exclude=convert(ranking[:4]))
    assert picks.tolist() == ranking[4:]


@every_strategy
def test_the_end_of_the_pool(strategy):
    asked, sizes = [], []
    for _ in range(3):
        picks = strategy(MODEL, POOL[:23], 10, exclude=asked)
        asked.extend(picks)
        sizes.append(len(picks))
    assert sizes == [10, 10, 3]
    assert sorted(asked) == list(range(23))
    with pytest.raises(ValueError, match="covers all 23 rows"):
        strategy(MODEL, POOL[:23], 10, exclude=asked)
    with pytest.raises(ValueError, match="X_pool is empty"):
        strategy(MODEL, POOL[:0])


@every_kind
@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"n_instances": n}, f"n_instances .* {n}") for n in (0, -1, 2.5, True)),
        ({"n_samples": 0}, "n_samples"),
        ({"subsample": 0.5}, "subsample"),
        ({"subsample": 3, "n_instances": 4}, "subsample=3 .* n_instances=4"),
        ({"random_state": -1}, "random_state"),
        ({"exclude": [200]}, "200, .* 0 to 199"),
        ({"exclude": [-1, 5]}, "-1, .* 0 to 199"),
        ({"exclude": [1.5]}, "float64"),
        ({"exclude": [True, False]}, r"200 rows; got shape \(2,\)"),
        ({"exclude": [0, 1] * 100}, r"astype\(bool\)"),
        ({"exclude": [[1, 2], [3]]}, "extend"),
    ],
)
def test_bad_arguments(strategy, options, message):
    with pytest.raises(ValueError, match=message):
        strategy(MODEL, POOL, **options)


@every_strategy
@pytest.mark.parametrize(
    "pool",
    [iter(POOL), "text", None],
)
def test_pools_without_rows_are_refused(strategy, pool):
    with pytest.raises(TypeError, match="array"):
        strategy(MODEL, pool)


@every_strategy
def test_duplicate_rows_give_distinct_positions(strategy):
    assert len(set(strategy(MODEL, np.repeat(POOL[:3], 10, axis=0), 8))) == 8


@every_kind
@pytest.mark.parametrize("exclude", [None, range(0, 200, 3)])
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        tuple,
        torch.tensor,
        lambda X: list(torch.tensor(X)),
        sp.csr_matrix,
        sp.csc_array,
        sp.coo_array,
        lambda X: pd.DataFrame(X, index=1000 + np.arange(len(X))[::-1]),
    ],
)
def test_containers_give_the_arrays_picks(strategy, exclude, convert, small_chunks):
    assert_array_equal(
        strategy(MODEL, convert(POOL), 10, exclude=exclude),
        strategy(MODEL, POOL, 10, exclude=exclude),
    )


@pytest.mark.parametrize(
    "strategy", [bald_sampling, mean_std_sampling, vote_sampling, *FROM_DRAWS]
)
@pytest.mark.parametrize("options", [{"spread": 0}, {"n_samples": 1}])
def test_equal_draws_warn_and_spread_the_picks(strategy, options, small_chunks):
    model = RandomLinear(**options).fit(X_SEED, Y_SEED)
    with pytest.warns(UserWarning, match="draws are equal") as caught:
        picks = strategy(model, POOL, 40)
    assert [warning.filename for warning in caught] == [__file__]
    assert set(picks // 50) == {0, 1, 2, 3}


@pytest.mark.parametrize("strategy", [entropy_sampling, *BATCH, random_sampling])
@pytest.mark.parametrize("subsample", [None, 5])
def test_ties_are_broken_uniformly(strategy, subsample, monkeypatch):
    monkeypatch.setattr(_chunks, "_MAX_ROWS", 7)
    pool = np.ones((10, 4))
    picks = [
        strategy(MODEL, pool, subsample=subsample, random_state=seed)[0]
        for seed in range(200)
    ]
    assert chisquare(np.bincount(picks, minlength=10)).pvalue > 0.001


def test_the_seed_the_labels_and_the_pool_all_move_the_generator():
    def rows(model=MODEL, **options):
        return frozenset(bald_sampling(model, POOL, 10, subsample=10, **options))

    assert rows() == rows() == rows(random_state=0)
    unseeded = RandomLinear(random_state=None).fit(X_SEED, Y_SEED)
    others = [
        rows(),
        rows(random_state=1),
        rows(RandomLinear().fit(X_SEED[:9], Y_SEED[:9])),
        rows(exclude=[199]),
        rows(unseeded),
        rows(unseeded),
    ]
    assert len(set(others)) == len(others)


@every_strategy
@pytest.mark.parametrize("make", [np.random.RandomState, np.random.default_rng])
def test_a_query_changes_no_state(strategy, make):
    model, given = RandomLinear(random_state=make(0)).fit(X_SEED, Y_SEED), make(1)

    def state():
        return pickle.dumps((model, given, np.random.get_state()))  # noqa: NPY002

    before = state()
    strategy(model, POOL, 5, subsample=50)
    strategy(model, POOL, 5, subsample=50, random_state=given)
    assert state() == before


class Careless(RandomLinear):
    def predict_proba_samples(self, X):
        return np.where(np.isfinite(X[None, :, :2]), 0.5, np.nan)


@pytest.mark.parametrize(
    "model",
    [
        RandomLinear(),
        Careless(),
        LogisticRegression(),
        make_pipeline(StandardScaler(), RandomLinear()),
    ],
)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_bad_row_is_named_by_its_position_in_the_pool(model, value, small_chunks):
    model.fit(X_SEED, Y_SEED)
    pool = POOL.copy()
    pool[[9, 137, 139], 1] = value
    with pytest.raises(ValueError, match=r"[Rr]ow 137 "):
        entropy_sampling(model, pool, exclude=[2, 9, 130])
    assert len(entropy_sampling(model, pool, exclude=[9, 137, 139])) == 1


@pytest.mark.parametrize("strategy", BATCH)
@pytest.mark.parametrize("model", [RandomLinear(), Careless()])
@pytest.mark.parametrize("row", [1, 137])
def test_every_pass_over_the_pool_names_a_bad_row(strategy, model, row, small_chunks):
    pool = POOL.copy()
    pool[[0, row], 1] = np.nan
    with pytest.raises(ValueError, match=f"[Rr]ow {row} "):
        strategy(model.fit(X_SEED, Y_SEED), pool, exclude=[0])


def test_rows_that_an_imputer_handles_are_not_blamed():
    model = make_pipeline(SimpleImputer(), LogisticRegression()).fit(X_SEED, Y_SEED)
    pool = POOL.copy()
    pool[5, 0] = np.nan
    assert len(entropy_sampling(model, pool)) == 1
    with pytest.raises(ValueError, match="3 features"):
        entropy_sampling(model, pool[:, :3])
    pool[77, 0] = np.inf
    with pytest.raises(ValueError, match="Row 77 "):
        entropy_sampling(model, pool)


class Recorder:
    """A model that gives flat draws, and notes the chunks that it is given."""

    def __init__(self, n_samples, n_classes, *, declared=True):
        self.shape, self.chunks = (n_samples, n_classes), []
        if declared:
            self.n_samples, self.classes_ = n_samples, np.arange(n_classes)

    def predict_proba_samples(self, X):
        self.chunks.append(X)
        n_samples, n_classes = self.shape
        return np.broadcast_to(1 / n_classes, (n_samples, X.shape[0], n_classes))


@pytest.mark.parametrize(
    ("model", "shape", "sizes"),
    [
        (Recorder(100, 10), (6000, 784), [5000, 1000]),
        (Recorder(100, 100), (700, 784), [500, 200]),
        (Recorder(100, 100, declared=False), (700, 784), [1, 500, 199]),
        (Recorder(2, 2), (40, 1024, 1024), [32, 8]),
        (Recorder(1, 2), (12_000, 1), [10_000, 2000]),
    ],
)
def test_chunks_are_large_bounded_views(model, shape, sizes):
    pool = np.zeros(shape, dtype=np.uint8)
    entropy_sampling(model, pool)
    assert [len(chunk) for chunk in model.chunks] == sizes
    assert all(chunk.base is pool for chunk in model.chunks)


def test_a_subsample_is_all_that_the_model_sees():
    model = Recorder(2, 2)
    entropy_sampling(model, sp.csr_array(POOL), 5, subsample=30)
    (chunk,) = model.chunks
    assert sp.issparse(chunk)
    assert chunk.shape == (30, 4)


@pytest.mark.parametrize("exclude", [None, [5, 70, 20_000]])
def test_memory_does_not_grow_with_a_memmap(tmp_path, exclude, peak_of):
    model = RandomLinear(n_samples=2).fit(X_SEED, Y_SEED)
    np.save(tmp_path / "pool.npy", np.tile(POOL.astype(np.float32), (1500, 1)))
    pool = np.load(tmp_path / "pool.npy", mmap_mode="r")

    def peak(n_rows):
        return peak_of(bald_sampling, model, pool[:n_rows], 10, exclude=exclude)

    assert peak(300_000) < 1.05 * peak(30_000)


@pytest.mark.parametrize("strategy", [bald_sampling, *BATCH])
def test_progress_is_shown_only_on_request(strategy, capsys):
    strategy(MODEL, POOL)
    assert capsys.readouterr() == ("", "")
    strategy(MODEL, POOL, exclude=[0], progress=True)
    assert "199/199" in capsys.readouterr().err


@pytest.mark.parametrize("strategy", [bald_sampling, *BATCH])
def test_an_in_place_step_leaves_the_pool_alone(strategy):
    model = make_pipeline(StandardScaler(copy=False), RandomLinear())
    pool = POOL.copy()
    strategy(model.fit(X_SEED.copy(), Y_SEED), pool, 3)
    assert_array_equal(pool, POOL)


@pytest.mark.parametrize("strategy", BATCH)
def test_saturated_draws_and_many_picks(strategy):
    pool = 1000 * POOL
    assert {0, 1} <= set(MODEL.predict_proba_samples(pool).ravel())
    assert len(set(strategy(MODEL, pool, 150))) == 150
