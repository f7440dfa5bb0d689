"""How often do ``estimate``'s 95% intervals cover, and what does the model save?

    pip install ppi-python
    python -m benchmarks.claims.estimates STUDY --data DATA

In the study ``shares``, a pool is up to 2,000 rows of one of 15 tables, and the truth
is its own shares. Names that end in 2% are tables whose smaller class was thinned to
that share. Each run draws a new audit, and calls the function behind the command, which
cross-fits the command's model. There are 400 runs at 100 and 300 labels, so coverage
has a standard error of 1.1, and 50 runs at 200. Settings were chosen on the seven
tuning tables. The methods are:

- estimate: the command's interval.
- alone: Wilson's interval on the audit, with the finite-population correction.
- ppi: ppi-python's `ppi_mean_ci`, on the same predictions. It estimates an infinite
  population's share, so it falls behind as the audit becomes a large part of the pool.
- useless: the command's, when the predictions are shuffled among the rows.
- ten_rows: the command's, for parts that hold ten audit rows. Parts are equal slices of
  the pool along its first principal component, so their shares differ.

A label's worth is the summed squared widths of ``alone`` over those of a method.

The study ``numbers`` measures `estimate_mean`, and the interval of a regressor's mean
absolute error, beside Student's. It draws 2,000 samples of each size from eight
regression tables, with extra trees that were fitted to 100 other rows, and from
log-normal values.

Data: UCI tables and Ames (De Cock). For the makers and addresses, see tables.py and
regression_tables.py in shared/.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from ppi_py import ppi_mean_ci
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.ensemble import ExtraTreesRegressor

from benchmarks.shared import regression_tables, tables
from benchmarks.shared.arguments import data_file, make_parser
from skbayes_al.estimation import _mean_interval, estimate_mean
from skbayes_al.labeling import Classes, Job, Session
from skbayes_al.labeling._claims import estimates, sample
from skbayes_al.labeling._model import CrossFit
from skbayes_al.labeling._source import Parts

RARE = ("adult 2%", "sick 2%")
MAX_POOL = 2000
Z = stats.norm.ppf(0.975)


def open_pool(name: str, data: Path, folder: Path) -> tuple[Session, np.ndarray]:
    file = data_file(data, f"tables/{name.split()[0]}.csv.gz")
    frame = pd.read_csv(file, dtype=str, keep_default_na=False)
    frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    if name in RARE:
        y = frame.iloc[:, -1]
        is_rare, n_rare = y == y.value_counts().idxmin(), MAX_POOL // 50
        frame = pd.concat(
            [frame[is_rare][:n_rare], frame[~is_rare][: MAX_POOL - n_rare]]
        )
    frame = frame[:MAX_POOL]
    frame.iloc[:, :-1].to_csv(path := folder / "pool.csv", index=False)
    y = frame.iloc[:, -1].to_numpy(object)
    (classes := folder / "classes.txt").write_text("\n".join(sorted(set(y))))
    session = Session(Job(path, classes=classes, model="builtin"))
    session.embed()
    return session, y


def wilson(y: np.ndarray, n_pool: int) -> tuple[np.ndarray, np.ndarray]:
    p, k = y.mean(axis=0), Z**2 * (n_pool - len(y)) / (len(y) * (n_pool - 1))
    half = np.sqrt(k * p * (1 - p) + k**2 / 4)
    return ((p + k / 2 - half) / (1 + k)).round(12), (p + k / 2 + half) / (1 + k)


def peer(y: np.ndarray, f: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """Tune the model's weight for each column apart, as ours is."""
    with np.errstate(all="ignore"):  # a class that no model knows has no variance
        found = [
            ppi_mean_ci(*column, alpha=0.05, lam=None if np.ptp(column[2]) else 0)
            for column in zip(y.T, f.T, rest.T, strict=True)
        ]
    return np.reshape(found, (-1, 2)).T


def run(session: Session, y: np.ndarray, ranks: np.ndarray, n: int, seed: int) -> list:
    """Return each method's share of intervals that cover, and summed squared widths."""
    rng, names = np.random.default_rng([n, seed]), sorted(set(y))
    order, Y = rng.permutation(len(y)), y[:, None] == np.array(names, dtype=object)
    rows, drawn = order[:n], np.argsort(order) < n
    answers = replace(
        session.answers,
        label=np.where(drawn, y, ""),
        reason=np.where(drawn, "audit", "").astype(object),
    )
    now = replace(session.now(), answers=answers, order=order)
    slices = ranks * (n // 10) // len(y)
    tens = np.flatnonzero(np.bincount(slices[rows]) == 10)
    parts = Parts("slice", list(map(str, tens)), pd.Index(tens).get_indexer(slices))
    F = CrossFit(session.model)(now, names)
    audit = sample(now)
    frame = estimates(now, audit, Classes, lambda *_: F, parts).frame
    F = np.zeros(Y.shape) if F is None else F.astype(float)
    shuffled = estimates(now, audit, Classes, lambda *_: rng.permutation(F), None).frame

    def ends(frame: pd.DataFrame, part: str) -> np.ndarray:
        table = frame[frame["part"] == part].set_index("name")
        return table.loc[names, ["low", "high"]].to_numpy().T

    found = [
        ("estimate", Y, ends(frame, "all")),
        ("alone", Y, wilson(Y[rows], len(y))),
        ("ppi", Y, peer(Y[rows] * 1.0, F[rows], F[~drawn])),
        ("useless", Y, ends(shuffled, "all")),
        *(("ten_rows", Y[slices == i], ends(frame, str(i))) for i in tens),
    ]
    return [
        (method, covers(pool.mean(axis=0), low, high), ((high - low) ** 2).sum())
        for method, pool, (low, high) in found
    ]


def covers(truth: np.ndarray | float, low: np.ndarray, high: np.ndarray) -> float:
    return 100 * np.mean((low - 1e-12 <= truth) & (truth <= high + 1e-12))


def shares(args: argparse.Namespace) -> pd.DataFrame:
    lines = []
    for name in args.tables:
        with TemporaryDirectory() as folder:
            session, y = open_pool(name, args.data, Path(folder))
        component = PCA(1, random_state=0).fit_transform(session.encoding.X)[:, 0]
        ranks = np.argsort(np.argsort(component))
        for n in args.labels:
            n_runs = args.runs // 8 if n == 200 else args.runs  # widths vary little
            seeds = range(args.seed, args.seed + n_runs)
            found = [x for seed in seeds for x in run(session, y, ranks, n, seed)]
            means = pd.DataFrame(found).groupby(0, sort=False).mean()
            worth = means[2]["alone"] / means[2][["estimate", "ppi", "useless"]]
            line = {"table": name, "rows": len(y), "labels": n, "runs": n_runs}
            line |= means[1].add_prefix("covers_").round(1).to_dict()
            lines.append(line | worth.add_prefix("worth_").round(2).to_dict())
            print(*lines[-1].values(), flush=True)
    return pd.DataFrame(lines)


def numbers(args: argparse.Namespace) -> pd.DataFrame:
    rng, pools, lines = np.random.default_rng(args.seed), {}, []
    for name in regression_tables.NAMES:
        data = regression_tables.load_regression(name, args.data)
        trees = ExtraTreesRegressor(random_state=0)
        trees.fit(data.X_test[:100], data.y_test[:100])
        pools[name] = data.y_train, trees.predict(data.X_train)
    for sigma in (1, 1.5, 2):  # with no model, so that the errors are the values
        y = rng.lognormal(0, sigma, MAX_POOL)
        pools[f"log-normal {sigma}"] = y, 0 * y
    for name, (y, f) in pools.items():
        for n in (10, 30, 100, 300):
            line = {"set": name, "rows": n}
            errors = rng.choice(np.abs(y - f), (2000, n))
            truth, mean = np.abs(y - f).mean(), errors.mean(axis=1)
            _, low, high = np.transpose([_mean_interval(x) for x in errors])
            half = stats.t.ppf(0.975, n - 1) * stats.sem(errors, axis=1)
            line["error_covers"] = covers(truth, low, high)
            line["error_covers_student"] = covers(truth, mean - half, mean + half)
            line["error_width_ratio"] = np.median(high - low) / np.median(2 * half)
            if n < len(y):
                rows = np.array([rng.permutation(len(y))[:n] for _ in range(2000)]).T
                pool = np.tile(f[:, None], 2000)
                _, low, high = estimate_mean(y[rows], f[rows], pool)
                half = stats.t.ppf(0.975, n - 1) * stats.sem(y[rows])
                half, mean = half * np.sqrt(1 - n / len(y)), y[rows].mean(axis=0)
                line["mean_covers"] = covers(y.mean(), low, high)
                line["mean_covers_student"] = covers(y.mean(), mean - half, mean + half)
                line["mean_worth"] = (np.median(2 * half) / np.median(high - low)) ** 2
            lines.append(line)
    return pd.DataFrame(lines).round(2)


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("study", choices=["shares", "numbers"])
    parser.add_argument("--tables", nargs="+", default=[*tables.NAMES, *RARE])
    parser.add_argument("--labels", nargs="+", type=int, default=[100, 200, 300])
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0, help="that of the first run")
    args = parser.parse_args()
    frame = {"shares": shares, "numbers": numbers}[args.study](args)
    frame.to_csv(args.out / f"{args.study}.csv", index=False)
    print(frame.to_string(index=False))


if __name__ == "__main__":
    main()
