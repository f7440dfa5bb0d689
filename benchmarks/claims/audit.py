"""How often does the audit's 95% interval hold the true accuracy?

    python -m benchmarks.claims.audit [--trials 200]

Each trial makes a new table of 600 rows, whose text is three words that hint at one of
twelve classes, so many rows are copies. Through the commands, a scripted user labels 40
picks, then 60 more with an audit of 50 beside them, then 60 more. So a third of the
rows end up labelled, the hardest among them, and the model is refitted after the audit:
the case that biases a naive audit.

The printed interval is compared with the saved Pipeline's accuracy on those of 5,000
new rows that copy no training row, and with the accuracy of the model's labels in
predictions.csv. The data are synthetic, so there is no ``--data``.
"""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.careless_user import printed_interval
from benchmarks.shared.command_user import User, make_table, read

WORDS = np.array([letter * 3 for letter in "abcdefghijkl"], dtype=object)


def make_rows(n_rows: int, rng: np.random.Generator) -> pd.DataFrame:
    y = rng.integers(len(WORDS), size=n_rows)
    noise = rng.integers(len(WORDS), size=(n_rows, 3))
    words = WORDS[np.where(rng.random((n_rows, 3)) < 0.7, y[:, None], noise)]
    return pd.DataFrame({"text": [*map(" ".join, words)], "kind": y.astype(str)})


def trial(seed: int, folder: Path) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    data, truth = make_table(make_rows(600, rng), "kind", folder / "rows.csv")
    user = User(data, truth, folder, "--seed", seed, "--model", "builtin")
    user.label("-n", 40)
    user.label("-n", 60, "--audit", 50)
    user.label("-n", 60)
    predictions = user.predict("--save-model", model := folder / "model.pkl")
    low, high = printed_interval(user.output)
    trained = pd.concat(map(read, user.files)).query("status == ''")["text"]
    new = make_rows(5000, rng)
    new = new[~new["text"].isin(trained)]
    return {
        "low": low,
        "high": high,
        "new_rows": pickle.loads(model.read_bytes()).score(new, new["kind"]),
        "rows_left": user.accuracy(predictions[predictions["source"] == "model"]),
    }


def main() -> None:
    parser = make_parser(__doc__, __file__, data=None)
    parser.add_argument("--trials", type=int, default=200)
    args, trials = parser.parse_args(), []
    for seed in range(args.trials):
        with tempfile.TemporaryDirectory() as folder:
            trials.append(trial(seed, Path(folder)))
    frame = pd.DataFrame(trials)
    summary = pd.DataFrame(
        {
            "truth": truth,
            "trials": len(frame),
            "mean_truth": frame[truth].mean(),
            "inside": frame[truth].between(frame["low"], frame["high"]).mean(),
            "below": (frame[truth] < frame["low"]).mean(),
            "above": (frame[truth] > frame["high"]).mean(),
        }
        for truth in ("new_rows", "rows_left")
    ).round(3)
    summary.to_csv(args.out / "coverage.csv", index=False)
    print(summary.to_string(index=False))


if __name__ == "__main__":
    main()
