"""What does it cost that ``--max-error`` holds however often the audit is enlarged?

    python -m benchmarks.claims.acceptance --data DATA

The worst case is a model that errs at just the limit, whatever its confidence, and a
user who looks after every row. It is simulated 10,000 times for each limit.

The cost is the share of rows accepted, beside that of `confidence_threshold`, which
holds for one look. A GPClassifier learns from 200 random labels of each of 15 tables,
and from 1,000 of Banking77's pretrained features. Then 200 audits of each size are
drawn from its test rows, with replacement. Where an audit of 100 fails and the command
forecasts a size that would pass, ``forecast_held`` says whether it did.

Data: UCI tables and Banking77 (PolyAI). For the makers and addresses, see tables.py and
features.py in shared/.
"""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.features import load_features
from benchmarks.shared.tables import NAMES, load_table
from skbayes_al import GPClassifier
from skbayes_al.labeling._claims import Outcomes, rows_to_pass, threshold
from skbayes_al.labeling._claims._acceptance import _passes
from skbayes_al.metrics import confidence_threshold

N_AUDITS, N_WORST, N_ERRORS = 200, 10_000, 150


def ever_passes(rng: np.random.Generator, max_error: float) -> bool:
    """Grow an audit until it has `N_ERRORS` errors. Later looks have next to no level.

    A test is nearest to passing just before an error, in size and in confidence. The
    level also falls with the size, so a flawless start is tried by itself.
    """
    sizes = np.cumsum(rng.geometric(max_error, N_ERRORS)) - 1
    if sizes[0] >= 5 / max_error:
        return True
    ranks = rng.random(sizes[-1] + 1)  # the surest rows first
    wrong, order = ranks[sizes], np.argsort(ranks[sizes])
    cells = np.searchsorted(wrong[order], ranks, side="right")
    counts = np.zeros(N_ERRORS + 1)
    for n_errors, size in enumerate(sizes):
        start = sizes[n_errors - 1] + 1 if n_errors else 0
        counts += np.bincount(cells[start:size], minlength=N_ERRORS + 1)
        n_right, n_wrong = counts.cumsum(), np.r_[0, np.cumsum(order < n_errors)]
        near = n_wrong < max_error * (n_right + n_wrong)
        if size and _passes(n_right[near], n_wrong[near], size, 1, max_error).any():
            return True
    return False


def models(folder: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield a name, the confidence in each test row, and whether that is right."""
    rng = np.random.default_rng(0)
    for name in [*NAMES, "banking77"]:
        text = name == "banking77"
        data = load_features(name, folder) if text else load_table(name, folder, 0)
        rows = rng.permutation(len(data.y_train))[: 1000 if text else 200]
        model = GPClassifier(random_state=0).fit(data.X_train[rows], data.y_train[rows])
        proba = model.predict_proba(data.X_test)
        right = model.classes_[proba.argmax(axis=1)] == data.y_test
        yield name, proba.max(axis=1), right


def audit(
    rng: np.random.Generator,
    confidence: np.ndarray,
    right: np.ndarray,
    size: int,
    max_error: float,
) -> dict[str, float]:
    def drawn(rows: np.ndarray) -> Outcomes:
        return Outcomes(confidence[rows], right[rows], is_in_order=True)

    rows = rng.integers(len(right), size=size)
    lowest = threshold([drawn(rows)], max_error)
    once = confidence_threshold(confidence[rows], right[rows], max_error)
    accepted, forecast_held = confidence >= lowest, math.nan
    may_ask = size == 100 and math.isinf(lowest)
    if n_more := may_ask and rows_to_pass(drawn(rows), max_error):
        rows = np.r_[rows, rng.integers(len(right), size=n_more)]
        forecast_held = threshold([drawn(rows)], max_error) < math.inf
    return {
        "one_look": (confidence >= once).mean(),
        "all_looks": accepted.mean(),
        "broken": (accepted & ~right).sum() > max_error * accepted.sum(),
        "forecast_held": float(forecast_held),
    }


def main() -> None:
    parser = make_parser(__doc__, __file__)
    args, rng = parser.parse_args(), np.random.default_rng(1)
    worst = pd.Series(
        {
            rate: 100 * np.mean([ever_passes(rng, rate) for _ in range(N_WORST)])
            for rate in (0.01, 0.05, 0.1, 0.2)
        },
        name="ever_passes",
    ).rename_axis("max_error")
    worst.round(2).to_csv(args.out / "worst_case.csv")
    print(worst.to_string(), flush=True)
    frame = pd.DataFrame(
        {"data": name, "max_error": max_error, "audit": size}
        | audit(rng, confidence, right, size, max_error)
        for name, confidence, right in models(args.data)
        for max_error in (0.05, 0.1)
        for size in (100, 300, 1000)
        for _ in range(N_AUDITS)
    )
    keys = ["data", "max_error", "audit"]
    (100 * frame.groupby(keys).mean()).round(1).to_csv(args.out / "accepted.csv")
    frame["data"] = frame["data"].where(frame["data"] == "banking77", "tables")
    print((100 * frame.groupby(keys).mean()).round(1).to_string())


if __name__ == "__main__":
    main()
