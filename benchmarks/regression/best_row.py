"""How many of a pool's best rows does a search find?

    pip install rdkit botorch
    python -m benchmarks.regression.best_row molecules tables --data DATA

- molecules: the 10,449 of Enamine 10k, whose docking scores are better when lower. The
  top is 1% of them. A search reads 1% at random and then five batches of 1%, as in
  MolPAL, with ten seeds. The features are RDKit's 2,048 Morgan counts of radius 2.
- tables: eight pools of 206 to 2,000 rows, whose top is 20 rows. A search reads ten
  rows at random and then ten batches of five. Of eight seeds, the even ones look for
  the highest target and the odd ones for the lowest.

The peers are a default random forest with greedy picks and, on the tables, BoTorch
0.18's default SingleTaskGP with qLogEI. Differences are paired, with 95% t intervals
over the runs. Features and settings were chosen with ``--tuning --seeds 4``, which uses
other seeds, the same molecules and only the tuning tables.

Data: the Enamine10k scores in data/ of https://github.com/coleygroup/molpal (Graff,
Shakhnovich and Coley 2021), saved as regression/enamine10k.csv.gz with the columns
smiles and score. For the UCI tables and Ames (De Cock), see
shared/regression_tables.py.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.ensemble import RandomForestRegressor
from sklearn.utils import Bunch
from threadpoolctl import threadpool_limits

from benchmarks.shared.arguments import data_file, make_parser
from benchmarks.shared.regression_tables import HELD_OUT, NAMES, TUNING, load_regression
from benchmarks.shared.results import Results
from benchmarks.shared.scores import half_width
from skbayes_al import GPRegressor
from skbayes_al.strategies import thompson_sampling, ucb_sampling

TUNING_SEED = 100  # the first; reported seeds start at 0
TOP_OF_TABLE = 20  # rows: 1% of the largest pools


def molecules(folder: Path, seed: int, tuning: bool) -> Iterator[Bunch]:
    X, y = fingerprints(data_file(folder, "regression/enamine10k.csv.gz"))
    n = len(y) // 100
    yield Bunch(data="enamine10k", X=X, y=y, sign=-1, batches=[n] * 6, n_top=n)


@cache
def fingerprints(file: Path) -> tuple[sp.csr_array, np.ndarray]:
    """Give Morgan counts of radius 2, which did better than bits on tuning seeds."""
    from rdkit import Chem
    from rdkit.Chem.rdFingerprintGenerator import GetMorganGenerator

    table = pd.read_csv(file).sample(frac=1, random_state=0)  # it is sorted by score
    count = GetMorganGenerator(radius=2, fpSize=2048).GetCountFingerprintAsNumPy
    rows = [count(Chem.MolFromSmiles(smiles)) for smiles in table["smiles"]]
    return sp.csr_array(np.array(rows, np.float32)), table["score"].to_numpy()


def tables(folder: Path, seed: int, tuning: bool) -> Iterator[Bunch]:
    for name in TUNING if tuning else NAMES:
        data = load_regression(name, folder, seed)
        yield Bunch(
            data=name,
            X=data.X_train,
            y=data.y_train,
            sign=(-1) ** seed,
            batches=[10] + [5] * 10,
            n_top=TOP_OF_TABLE,
        )


def unread(pool: Bunch, read: np.ndarray) -> np.ndarray:
    return np.delete(np.arange(len(pool.y)), read)


def at_random(pool: Bunch, read: np.ndarray, n: int, seed: int) -> np.ndarray:
    rng = np.random.default_rng([seed, len(read)])
    return rng.choice(unread(pool, read), n, replace=False)


def process(seed: int):
    return GPRegressor(random_state=seed)


def forest(seed: int):
    return RandomForestRegressor(random_state=seed)


def greedy(model: Callable, pool: Bunch, read: np.ndarray, n: int, seed: int):
    left = unread(pool, read)
    predicted = model(seed).fit(pool.X[read], pool.y[read]).predict(pool.X[left])
    return left[np.argsort(-pool.sign * predicted, kind="stable")[:n]]


def by(strategy: Callable, pool: Bunch, read: np.ndarray, n: int, seed: int, **options):
    model = process(seed).fit(pool.X[read], pool.y[read])
    return strategy(model, pool.X, n, exclude=read, maximize=pool.sign > 0, **options)


def botorch(pool: Bunch, read: np.ndarray, n: int, seed: int) -> np.ndarray:
    """Pick by qLogEI, from a SingleTaskGP with its default priors on the unit cube."""
    import torch
    from botorch.acquisition import qLogExpectedImprovement
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    torch.manual_seed(seed)
    X = pool.X[:, np.ptp(pool.X, axis=0) > 0].astype(float)
    X = torch.tensor((X - X.min(axis=0)) / np.ptp(X, axis=0))
    y, picks = torch.tensor(pool.sign * pool.y[read, None]), []
    with warnings.catch_warnings(action="ignore"):
        model = SingleTaskGP(X[read], y)
        fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
        score = qLogExpectedImprovement(model, y.max())
        # As optimize_acqf_discrete does, which returns rows and not their positions.
        for _ in range(n):
            left = unread(pool, [*read, *picks])
            with torch.no_grad():
                values = torch.cat([score(part) for part in X[left, None].split(256)])
            picks.append(left[values.argmax()])
            score.set_X_pending(X[picks])
    return np.array(picks)


OURS = {
    "ucb": partial(by, ucb_sampling),
    "thompson": partial(by, thompson_sampling),
    "greedy": partial(greedy, process),
}
WIDTHS = {f"ucb, beta={b}": partial(by, ucb_sampling, beta=b) for b in (0.5, 2)}
PEERS = {"botorch": botorch, "forest": partial(greedy, forest), "random": at_random}
STUDIES = {"molecules": (molecules, 10), "tables": (tables, 8)}  # with their seeds


def run(arm: Callable, pool: Bunch, seed: int) -> dict[str, float]:
    """Search from the seed's random rows, and score what was read, in per cent.

    Rows that tie for the top's last places share those places: ``found`` is the mean
    over all ways of breaking the tie. In ``scores_found``, any of them fills a
    place. ``best`` says whether a row with the very best target was read.
    """
    read = at_random(pool, np.empty(0, int), pool.batches[0], seed)
    for n in pool.batches[1:]:
        read = np.r_[read, arm(pool, read, n, seed)]
    assert len(set(read)) == sum(pool.batches)
    y = pool.sign * pool.y
    last = np.sort(y)[-pool.n_top]
    above, level, places = y > last, y == last, pool.n_top - np.sum(y > last)
    n_above, n_level = above[read].sum(), level[read].sum()
    return {
        "found": 100 * (n_above + n_level * places / level.sum()) / pool.n_top,
        "scores_found": 100 * (n_above + min(n_level, places)) / pool.n_top,
        "best": 100.0 * (y[read].max() == y.max()),
    }


def complete(study: str, arms: dict, args: argparse.Namespace) -> pd.DataFrame:
    """Make the runs that the study's file lacks, saving after each."""
    file = args.out / f"{study}{'_tuning' * args.tuning}.csv"
    results = Results(file, ["data", "arm", "seed"], digits=2)
    pools, n_seeds = STUDIES[study]
    for seed in np.arange(args.seeds or n_seeds) + TUNING_SEED * args.tuning:
        for pool in pools(args.data, seed, args.tuning):
            for name, arm in arms.items():
                if (key := (pool.data, name, seed)) not in results:
                    results.add(key, run(arm, pool, int(seed)))
    return results.frame


def report(runs: pd.DataFrame) -> None:
    """Print means, and paired differences with 95% t intervals over the runs."""
    print(runs.pivot_table("found", "data", "arm").round(1).to_string())
    parts = {"tuning tables": TUNING, "held-out tables": HELD_OUT}
    for part, names in (parts | {"molecules": ["enamine10k"]}).items():
        if (some := runs[runs["data"].isin(names)]).empty:
            continue
        means = some.drop(columns=["data", "seed"]).groupby("arm").mean()
        print(f"\n{part}\n{means.round(1).to_string()}")
        for metric in ("found", "best"):
            wide = some.pivot_table(metric, ["data", "seed"], "arm")
            for arm in wide.columns.difference(PEERS):
                others = wide.columns.intersection(["greedy", "botorch", "forest"])
                for other in others.drop(arm, errors="ignore"):
                    gap = (wide[arm] - wide[other]).dropna()
                    margin = half_width(gap)
                    print(f"{metric}: {arm} - {other} {gap.mean():+.1f} ± {margin:.1f}")


def main() -> None:
    parser = make_parser(__doc__, __file__)
    parser.add_argument("studies", nargs="+", choices=STUDIES)
    parser.add_argument("--arms", nargs="+", choices=OURS | WIDTHS | PEERS)
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--seeds", type=int, help="by default 10 and 8")
    args = parser.parse_args()
    every = OURS | WIDTHS | PEERS
    names = args.arms or (OURS | WIDTHS if args.tuning else OURS | PEERS)
    for study in args.studies:
        arms = {name: every[name] for name in names}
        if study == "molecules":  # BoTorch is the peer on the small pools only
            arms.pop("botorch", None)
        with threadpool_limits(1):
            report(complete(study, arms, args))


if __name__ == "__main__":
    main()
