"""How often are honest columns taken for leaks or groups, and planted leaks found?

    python -m benchmarks.labelling.column_checks --data DATA

Up to 3,000 rows of each table are labelled in five random orders and, for classes, in
five runs of margin sampling with a logistic regression. The checks run at 10 to 300
labels. The thresholds were set on these same tables.

Data: every table in tables/ and regression/ (UCI, Ames and Enamine 10k), and Palmer
penguins. For the makers and addresses, see tables.py, regression_tables.py and
command_user.py in shared/, and regression/best_row.py.
"""

from collections import Counter, defaultdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.results import saved_output
from skbayes_al.labeling import Job, Notes, open_source
from skbayes_al.labeling._source._columns import read_columns
from skbayes_al.labeling._source._encoders import _table_encoder
from skbayes_al.labeling._source._leaks import find_leaks
from skbayes_al.labeling._source._likely_groups import GroupFinder
from skbayes_al.labeling._task import TASKS

SIZES = (10, 20, 30, 50, 100, 200, 300)


def planted(y, task, rng):
    """Return leaks of each kind."""
    stale = y.mask(rng.random(len(y)) < 0.02, rng.permutation(y))
    if task == "number":
        y, stale = y.astype(float), stale.astype(float)
        return {
            "copy": y,
            "rescaled": 32 + 1.8 * y,
            "rescaled, 2% corrected": 32 + 1.8 * stale,
            "rescaled, half filled": (-y).mask(rng.random(len(y)) < 0.5),
            "rounded": (2 * y / y.std()).round(),
            "binned": pd.qcut(y, 4, duplicates="drop").cat.codes.map(
                "wxyz".__getitem__
            ),
        }
    codes = pd.Series(pd.factorize(y)[0])
    leaks = {
        "copy": y,
        "recoded": codes,
        "recoded, 2% corrected": pd.factorize(stale)[0],
        "recoded, half filled": codes.mask(rng.random(len(y)) < 0.5),
        "filled for one class": y.index.to_series().where(y == y.mode()[0]) / 7,
        "finer": (3 * codes + rng.integers(3, size=len(y))).map("k{}".format),
    }
    return leaks | ({"coarser": codes // 2} if y.nunique() > 2 else {})


def margin_order(X, y, rng):
    order = list(rng.permutation(len(y))[:10])
    while len(order) < SIZES[-1]:
        margin = rng.random(len(y))
        if len(set(y[order])) > 1:
            model = LogisticRegression(tol=1e-2).fit(X[order], y[order])
            margin = np.diff(np.sort(model.predict_proba(X))[:, -2:])[:, 0]
        margin[order] = np.inf
        order += list(np.argsort(margin)[:10])
    return np.array(order)


def open_frame(frame, task):
    with TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "data.csv"), index_label="id")
        data = open_source(job := Job(path, task=task), Notes())
    return job, data, read_columns(data, Notes())


def main():
    parser = make_parser(__doc__, __file__)
    parser.add_argument("--seeds", type=int, default=5)
    args, rng = parser.parse_args(), np.random.default_rng(0)
    files = [*args.data.glob("tables/*.gz"), *args.data.glob("regression/*.gz")]
    rates, wrong = defaultdict(lambda: defaultdict(list)), defaultdict(Counter)
    for file in sorted([*files, args.data / "penguins.csv"]):
        task = "number" if file.parent.name == "regression" else "classes"
        frame = pd.read_csv(file, dtype=str, keep_default_na=False)
        frame = frame.sample(min(len(frame), 3000), random_state=0, ignore_index=True)
        y = frame.pop("species" if "species" in frame else frame.columns[-1])
        leaks = {f"{task}: {k}": v for k, v in planted(y, task, rng).items()}
        job, data, honest = open_frame(frame, task)
        leaky = open_frame(pd.DataFrame(leaks), task)[2]
        finder, y = GroupFinder(job, data, honest), y.to_numpy(object)
        orders = [("random", rng.permutation(len(y))) for _ in range(args.seeds)]
        if task == "classes":
            X = _table_encoder(honest, None).transform(honest.frame)
            orders += [("margin", margin_order(X, y, rng)) for _ in range(args.seeds)]
        for how, order in orders:
            for n in SIZES:
                labels = np.full(len(y), "", dtype=object)
                labels[order[:n]] = y[order[:n]]
                dropped = list(find_leaks(job, honest, labels, TASKS[task].split))
                found = list(find_leaks(job, leaky, labels, TASKS[task].split))
                group = finder.find(labels)
                rates[f"an honest column left out, {how}"][n].append(bool(dropped))
                rates["a group named"][n].append(group is not None)
                for name in leaks:
                    rates[name][n].append(name in found)
                for name in [*dropped, *([f"{group} (as a group)"] if group else [])]:
                    wrong[f"{file.name.split('.')[0]}: {name}"][n] += 1
    table = {k: {n: 100 * np.mean(x) for n, x in v.items()} for k, v in rates.items()}
    with saved_output(args.out / "report.txt"):
        print("Per cent of runs, by the number of labels")
        print(pd.DataFrame(table).T.sort_index().round().astype(int).to_string())
        print("\nRuns in which a table's own column was named, by the number of labels")
        for name, counts in wrong.items():
            print(f"{name}: {dict(sorted(counts.items()))}")


if __name__ == "__main__":
    main()
