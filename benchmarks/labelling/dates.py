"""What does the default model learn from a date, and what does a useless date cost?

    python -m benchmarks.labelling.dates --data DATA [--tables tuning]

Up to 3,000 rows of each table get random times over two years. For the cost, the
table's own labels are kept. For the gain, the label follows the date, with 5% of the
training labels flipped, and the table's columns are useless. Accuracies are at 100
random labels, as means of ten splits. The date features were chosen on the seven tuning
tables, and the results are from the other eight.

Data: UCI tables. For the makers and the address, see shared/tables.py.
"""

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.tables import HELD_OUT, TUNING, encode_frame, split
from skbayes_al import GPClassifier

N_ROWS, N_LABELS = 3000, 100
LABELS = {
    "weekend": lambda at: at.day_of_week >= 5,
    "Monday or Thursday": lambda at: at.day_of_week.isin([0, 3]),
    "June to August": lambda at: at.month.isin([6, 7, 8]),
    "after a day": lambda at: at > "2024-03-15",
    "9 to 17 o'clock": lambda at: (at.hour >= 9) & (at.hour < 17),
}


def encoded(frame: pd.DataFrame) -> np.ndarray:
    return encode_frame(frame.reset_index(names="id"))


def accuracy(X: np.ndarray, y: np.ndarray, seed: int, noise: float = 0) -> float:
    rows = split(X, np.asarray(y), seed)
    given = rows.y_train[:N_LABELS]
    if noise:
        given = given ^ (np.random.default_rng([seed, 1]).random(N_LABELS) < noise)
    model = GPClassifier(random_state=0).fit(rows.X_train[:N_LABELS], given)
    return 100 * model.score(rows.X_test, rows.y_test)


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--tables", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--seeds", type=int, default=10)
    args, rng, runs = parser.parse_args(), np.random.default_rng(0), []
    for name in TUNING if args.tables == "tuning" else HELD_OUT:
        file = args.data / "tables" / f"{name}.csv.gz"
        frame = pd.read_csv(file, dtype=str, keep_default_na=False)
        frame = frame.sample(min(len(frame), N_ROWS), random_state=0, ignore_index=True)
        y = pd.factorize(frame.pop(frame.columns[-1]))[0]
        minutes = rng.integers(730 * 1440, size=len(y))
        at = pd.Timestamp("2023") + pd.to_timedelta(minutes, "min")
        features = {
            "the table": encoded(frame),
            "the table and dates": encoded(frame.assign(sent=at.date)),
            "the table and times": encoded(frame.assign(sent=at)),
            "times alone": encoded(pd.DataFrame({"sent": at})),
        }
        labels = {"the table's own": y} | {k: rule(at) for k, rule in LABELS.items()}
        for label, truth in labels.items():
            for columns, X in features.items():
                noise = 0.05 * (label in LABELS)
                scores = [accuracy(X, truth, seed, noise) for seed in range(args.seeds)]
                runs.append((name, label, columns, np.mean(scores)))
    results = pd.DataFrame(runs, columns=["table", "label", "columns", "accuracy"])
    results.round(2).to_csv(args.out / f"{args.tables}.csv", index=False)
    table = results.pivot_table("accuracy", "label", "columns", sort=False)
    print(f"Accuracy in per cent at {N_LABELS} random labels")
    print(table.round(1).to_string())
    own = results[results["label"] == "the table's own"]
    print(
        own.pivot_table("accuracy", "table", "columns", sort=False).round(1).to_string()
    )


if __name__ == "__main__":
    main()
