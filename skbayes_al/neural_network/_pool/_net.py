"""What a classifier does differently when ``fit`` is given ``X_unlabeled``."""

import math
import warnings
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
from skorch.callbacks import ParamMapper
from torch import Tensor

from ..._utils import check_integer, child_seed
from ...nn import (
    BATCH_NORMS,
    MLP,
    join_rows,
    pretrained_weights,
    row_shapes,
    run_module,
    start_training,
)
from ...posteriors import MAP, Batch, Ensemble, MCDropout, posterior_class
from .._calibration import FOLD, Calibration
from .._fine_tuning import DEFAULT_LR, is_sgd
from .._prediction import PredictingNet
from .._temperature import HeldOutScores
from .._training import NetTraining
from ._cold_start import learn_embedding
from ._contrastive import MAX_STEPS, Contrastive
from ._folds import PoolCalibration
from ._pseudo_labels import PseudoLabels, soft_loss
from ._sample import (
    MAX_ROWS,
    DeviceRows,
    HarmfulPool,
    NoUnlabeledRows,
    Pool,
    count_pool,
    sample_positions,
)
from ._views import laid_out, student_view

#: The share of ``max_epochs="auto"``'s steps that a fold's net takes.
POOL_FOLD_STEP_SHARE = 0.3
_N_ROUNDS, _N_FOLD_ROUNDS = 4, 2  # of pseudo-labels
_MAX_PRETRAINED_ROWS = 2000  # as each costs far more
_POSTERIORS = (MCDropout, MAP, Ensemble)
_FIT_ONLY = ("_pool", "_pseudo_labels")
_SAMPLE_SEED, _CONTRASTIVE_SEED = 4, 5  # `child_seed` keys, after the folds'


def _marks_unlabeled(y: np.ndarray) -> bool:
    """Return whether -1 seems to mean "no label", as in sklearn.semi_supervised."""
    return y.dtype.kind in "if" and y.min() == -1 and not np.isin(y, (-1, 1)).all()


class PoolNet(PredictingNet):
    """Adds learning from unlabelled rows to a classifier."""

    #: The current fit's unlabelled rows, and their pseudo-labels.
    _pool: Pool | None = None
    _pseudo_labels: PseudoLabels | None = None
    #: Whether the weights have learnt from any, and so need calibrating.
    _has_used_pool = False
    _held_out: HeldOutScores | None

    def _fit_with_pool(self, X: Any, y: Any, weight: Any, X_unlabeled: Any) -> Self:
        self._check_takes_pool()
        try:
            if count_pool(X_unlabeled):  # a loop may have used it up
                self._pool = Pool(X_unlabeled)
                return self._fit(X, y, weight, partial=False)
        except NoUnlabeledRows:
            pass
        except HarmfulPool as found:
            warnings.warn(
                f"{found}, so X_unlabeled is not used. Check that its rows are like "
                "X's, and that augment leaves a row's class as it is.",
                stacklevel=3,
            )
        finally:
            self.__dict__.pop("_pool", None)
        return self._fit(X, y, weight, partial=False)

    def _check_takes_pool(self) -> None:
        if self.augment is None:
            raise ValueError(
                "X_unlabeled needs augment, as the net learns from augmented copies of "
                "those rows. Pass augment='affine' for handwriting, 'flip_crop' for "
                "photos, or a function that changes a batch but not its classes."
            )
        if not issubclass(kind := posterior_class(self.posterior), _POSTERIORS):
            raise ValueError(
                f"{kind.__name__} does not take X_unlabeled. Use posterior='dropout', "
                "'ensemble' or 'map', or leave X_unlabeled out."
            )
        if self.max_epochs == 0:
            raise ValueError(
                "max_epochs=0 trains nothing, so X_unlabeled cannot be used. Raise "
                "max_epochs, or leave X_unlabeled out."
            )

    def _train(
        self,
        X: Any,
        array: Any,
        y: np.ndarray,
        weight: np.ndarray | None,
        continuing: bool,
        partial: bool,
    ) -> None:
        if self._pool is not None:
            if y.ndim > 1:
                raise ValueError(
                    f"X_unlabeled needs one class a row, but y has shape {y.shape}. "
                    "For tags, pixels or tokens, leave X_unlabeled out."
                )
            if self.classes is None and _marks_unlabeled(y):
                warnings.warn(
                    "y holds -1, which is learnt as a class. If it marks unlabelled "
                    "rows, move them to X_unlabeled. If not, list it in classes=[...].",
                    stacklevel=5,
                )
            if not self._has_used_pool:  # earlier folds were of another kind of net
                self._held_out = None
            self._has_used_pool = True
        elif not continuing:
            self.__dict__.pop("_has_used_pool", None)
        super()._train(X, array, y, weight, continuing, partial)

    def _train_posterior(
        self, training: NetTraining, then: Callable[[], None] = lambda: None
    ) -> None:
        if self._pool is not None:
            if self._pool.probe is None:
                self._read_sample(self._pool, training.X)
            training.before_loop = partial(self._begin_run, self._pool, training)
        super()._train_posterior(training, then)
        self.__dict__.pop("_pseudo_labels", None)

    def _read_sample(self, pool: Pool, X: Any) -> None:
        row_size = sum(shape.numel() for shape in self._row_shapes or ())
        most = _MAX_PRETRAINED_ROWS if pretrained_weights(self.module_) else MAX_ROWS
        positions = self._pool_positions(count_pool(pool.source), row_size, most)
        pool.read(positions, self._check_rows, self._inputs, X)

    def _pool_seed(self, key: int) -> int:
        # Without a number the seed is fixed, so that rounds can share their features.
        given = self.random_state
        return child_seed(int(given) if isinstance(given, Integral) else 0, key)

    def _pool_positions(
        self, n_rows: int, row_size: int, most: int = MAX_ROWS
    ) -> np.ndarray:
        return sample_positions(n_rows, row_size, self._pool_seed(_SAMPLE_SEED), most)

    def _batch_rows(self) -> int:
        if self.batch_size == -1:
            return 64
        return check_integer(self.batch_size, "batch_size")

    def _contrastive(self, n_steps: int, precision: str) -> Contrastive:
        return Contrastive(
            self.augment if isinstance(self.augment, str) else self._augment,
            min(n_steps, MAX_STEPS),
            n_pairs=2 * self._batch_rows(),
            lr=DEFAULT_LR if is_sgd(self.optimizer) else self._lr(),
            precision=precision,
            seed=self._pool_seed(_CONTRASTIVE_SEED),
        )

    def _embed_before_fit(
        self, pool: Any, n_candidates: int
    ) -> Callable[[Any], np.ndarray] | None:
        """Return features learnt from the pool, for a strategy's first picks."""
        if not issubclass(posterior_class(self.posterior), _POSTERIORS):
            return None  # no fit would reuse the work
        return learn_embedding(self, pool, n_candidates)

    def _begin_run(self, pool: Pool, training: NetTraining) -> None:
        """Give a new module the pool's features, and start its pseudo-labels."""
        module, per_pass = self.module_, self._chunk_size(MAX_ROWS)
        rows = DeviceRows(pool.sample, self._inputs, self.device_, per_pass)
        if not training._continues and self._learns_features():
            stage = self._contrastive(training.n_steps, self.precision_)
            if self.module is None and isinstance(module, MLP):
                stage.train(module, rows)  # not shared, as labels have set its scaling
            else:
                if pool.start is None and self.module is None:
                    settings = self.get_params_for("module")
                    pool.start = stage.train_cnn(rows, pool.hashes, settings)
                elif pool.start is None:
                    pool.start = stage.train(module, rows)
                module.load_state_dict(pool.start, strict=False)
        rows.keep(pool.unlabeled)
        n_rounds = _N_FOLD_ROUNDS if self.calibration is FOLD else _N_ROUNDS
        self._pseudo_labels = PseudoLabels(training, rows, n_rounds, self._compute)

    def _learns_features(self) -> bool:
        """Return whether to pretrain: only if no layer is trained or frozen."""
        norms = [m for m in self.module_.modules() if isinstance(m, BATCH_NORMS)]
        return (
            not any(m.num_batches_tracked for m in norms)
            and all(w.requires_grad for w in self.module_.parameters())
            and not pretrained_weights(self.module_)
            and not any(isinstance(c, ParamMapper) for _, c in self.callbacks_)
        )

    def train_step_single(self, batch: Batch) -> dict[str, Tensor]:
        """Compute one batch's loss and its gradients."""
        if self._pseudo_labels is None:
            return super().train_step_single(batch)
        module, (x, y) = self.module_, batch
        # Fine-tuning takes small batches, of rows that are costly.
        size = math.ceil(1.5 * (len(y) if self._fine_tunes else self._batch_rows()))
        others, targets = self._pseudo_labels.next_batch(size)
        if self.callbacks or not module.training:  # a callback may freeze layers
            start_training(module)
        parts = (
            self._prepare(x, True),
            student_view(others, self._inputs, self._augment),
        )
        if row_shapes(parts[0]) == row_shapes(parts[1]):  # BatchNorm should see both
            both = laid_out(join_rows(parts), self._inputs)
            output = self._compute(run_module, module, both)
            output, guesses = output.split([len(y), size])
        else:
            output, guesses = (self._compute(run_module, module, p) for p in parts)
        # The prior is weighed against the labels alone, in get_loss.
        loss = self.get_loss(output, y, X=x, training=True)
        loss = loss + soft_loss(self.criterion_.logits(guesses), targets)
        loss.backward()
        return {"loss": loss, "y_pred": output}

    def _with_pool(self, calibration: Calibration) -> Calibration:
        """Have the calibration's folds learn from the unlabelled rows, if any."""
        if self._pool is None:
            return calibration
        return PoolCalibration.beside(calibration, self._pool)

    def __getstate__(self) -> dict[str, Any]:
        # A callback may pickle the net in mid-fit.
        passing = {k: self.__dict__.pop(k) for k in _FIT_ONLY if k in vars(self)}
        try:
            return super().__getstate__()
        finally:
            self.__dict__.update(passing)
