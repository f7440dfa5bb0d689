"""How accurate, calibrated and fast is each posterior on one classification task?

    python -m benchmarks.probabilities.posteriors [--labels 200] [--repeats 5]

Each repeat trains the built-in MLP on a random, class-balanced set of digits, and
scores 1,000 others with 100 draws. The net for "hmc" is smaller. Calibration is off, to
show each posterior as it is. Scores are means, and times are medians.

Data: Alpaydin and Kaynak's optical digits, which come with scikit-learn.
"""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.classifiers import POSTERIORS
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine, seconds
from skbayes_al import BNNClassifier
from skbayes_al.metrics import expected_calibration_error


def measure(posterior: str, n_labels: int, repeat: int) -> dict:
    X, y = load_digits(return_X_y=True)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=n_labels, test_size=1000, stratify=y, random_state=repeat
    )
    model = BNNClassifier(posterior=posterior, calibration=None, random_state=repeat)
    fit = seconds(partial(model.fit, X, y))
    proba = model.predict_proba(X_test)
    return {
        "posterior": posterior,
        "accuracy": np.mean(proba.argmax(1) == y_test),
        "log_likelihood": -log_loss(y_test, proba),
        "calibration_error": expected_calibration_error(y_test, proba),
        "fit_s": fit,
        "draw_ms": 1e3 * seconds(partial(model.predict_proba_samples, X_test)),
    }


def main() -> None:
    parser = make_parser(__doc__, __file__, data=None)
    parser.add_argument("--labels", type=int, default=200)
    parser.add_argument("--repeats", type=int, default=5)
    args = parser.parse_args()
    runs = pd.DataFrame(
        measure(posterior, args.labels, repeat)
        for repeat in range(args.repeats)
        for posterior in POSTERIORS
    ).groupby("posterior", sort=False)
    times = ["fit_s", "draw_ms"]
    table = runs.mean().drop(columns=times).join(runs.median()[times])
    table.insert(1, "standard_error", runs.accuracy.sem())
    with saved_output(args.out / "report.txt"):
        print(machine(), table.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main()
