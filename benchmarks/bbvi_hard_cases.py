"""Compare BBVILogisticRegression with NUTS where a Gaussian fits least well.

    pip install numpyro
    python benchmarks/bbvi_hard_cases.py --data DATA [CASE ...]

DATA holds uci/german.txt, the numeric German credit data (Hofmann; UCI Machine
Learning Repository), and banking77_train.csv (PolyAI; Casanueva et al. 2020). The
other sets come with scikit-learn. NUTS's draws take minutes, so they are kept under
runs/. Results are merged into benchmarks/results/bbvi/hard_cases.csv.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.special import entr, softmax
from scipy.stats import spearmanr
from sklearn import datasets
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize, scale

from skbayes_al import BBVILogisticRegression

RESULTS = Path(__file__).parent / "results" / "bbvi" / "hard_cases.csv"
N_DRAWS = 1000
N_TEST = 500


def german(data):
    table = np.loadtxt(data / "uci" / "german.txt")
    return scale(table[:, :-1]), table[:, -1]


def separable(data):
    X = np.random.default_rng(0).standard_normal((700, 2))
    return X, X.sum(axis=1) > 0


def bundled(name):
    return lambda data: getattr(datasets, f"load_{name}")(return_X_y=True)


def banking(n_classes, n_components=None):
    def load(data):
        table = pd.read_csv(data / "banking77_train.csv")
        X = TfidfVectorizer(sublinear_tf=True).fit_transform(table["text"])
        if n_components:
            X = normalize(TruncatedSVD(n_components, random_state=0).fit_transform(X))
        y = pd.factorize(table["category"])[0]
        return X[y < n_classes], y[y < n_classes]

    return load


# name: loader, training rows, prior_scale
CASES = {
    "german-20-rows": (german, 20, 1),
    "separable": (separable, 200, 100),
    "breast-cancer-unscaled": (bundled("breast_cancer"), 400, 1),
    "iris-unscaled": (bundled("iris"), 100, 1),
    "wine-unscaled": (bundled("wine"), 120, 1),
    "digits-unscaled": (bundled("digits"), 100, 1),
    "dense-384x10": (banking(10, 384), 300, 10),
    "dense-384x77": (banking(77, 384), 400, 10),
    "tfidf-77": (banking(77), 400, 10),
}


def run_nuts(X, y, X_test, n_classes, prior_scale):
    """Return the weights' means and deviations, and probabilities for X_test."""
    import jax
    import numpyro
    from numpyro import distributions
    from numpyro.infer import MCMC, NUTS

    def whiten(X):
        X = X.toarray() if sp.issparse(X) else X
        return np.column_stack([X * prior_scale, np.full(len(X), 10.0)])

    # Sample in the span of the rows. In all other directions the prior stands.
    basis = np.linalg.svd(whiten(X), full_matrices=False).Vh.T
    features = whiten(X) @ basis
    shape = (basis.shape[1], n_classes if n_classes > 2 else 1)
    small = np.prod(shape) < 100
    jax.config.update("jax_enable_x64", bool(small))

    def model():
        logits = features @ numpyro.sample("w", distributions.Normal().expand(shape))
        if n_classes == 2:
            numpyro.sample("y", distributions.Bernoulli(logits=logits[:, 0]), obs=y)
        else:
            numpyro.sample("y", distributions.Categorical(logits=logits), obs=y)

    if small:
        kernel, warmup, draws, thinning = NUTS(model, dense_mass=True), 2000, 20_000, 2
    elif np.prod(shape) < 10_000:
        kernel, warmup, draws, thinning = NUTS(model, max_tree_depth=7), 300, 2000, 2
    else:
        kernel = NUTS(model, max_tree_depth=6, adapt_mass_matrix=False)
        warmup, draws, thinning = 100, 600, 1
    mcmc = MCMC(
        kernel,
        num_warmup=warmup,
        num_samples=draws,
        thinning=thinning,
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0))
    inside = np.asarray(mcmc.get_samples()["w"], dtype=float)
    rng = np.random.default_rng(0)
    test, total, squares, probabilities = whiten(X_test), 0, 0, []
    for draw in inside:
        noise = rng.standard_normal((len(basis), shape[1]))
        weights = noise + basis @ (draw - basis.T @ noise)
        total, squares = total + basis @ draw, squares + weights**2
        if len(probabilities) < N_DRAWS:
            logits = np.pad(test @ weights, [(0, 0), (n_classes == 2, 0)])
            probabilities.append(softmax(logits, axis=1))
    mean = total / len(inside)
    std = np.sqrt(squares / len(inside) - mean**2)
    proba, bald = summarize(np.array(probabilities))
    return {
        "mean": prior_scale * mean[:-1].T,
        "std": prior_scale * std[:-1].T,
        "proba": proba,
        "bald": bald,
    }


def summarize(samples):
    """Return the mean probabilities and the BALD scores."""
    proba = samples.mean(axis=0)
    return proba, entr(proba).sum(axis=1) - entr(samples).sum(axis=2).mean(axis=0)


def compare(name, data, cache):
    load, n_rows, prior_scale = CASES[name]
    X, y = load(data)
    classes, y = np.unique(y, return_inverse=True)
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:n_rows], order[n_rows:][:N_TEST]
    file = cache / f"{name}.npz"
    if not file.exists():
        np.savez(
            file, **run_nuts(X[train], y[train], X[test], len(classes), prior_scale)
        )
    nuts = np.load(file)
    # A column of zeros trivially keeps its prior, and would flatter the averages.
    seen = np.asarray(abs(X[train]).sum(axis=0)).ravel() > 0
    for covariance in ("full", "diagonal"):
        model = BBVILogisticRegression(
            prior_scale=prior_scale,
            covariance=covariance,
            classes=range(len(classes)),
            random_state=0,
        )
        start = time.perf_counter()
        model.fit(X[train], y[train])
        seconds = time.perf_counter() - start
        proba, bald = summarize(model.predict_proba_samples(X[test], N_DRAWS))
        errors = ((model.coef_ - nuts["mean"]) / nuts["std"])[:, seen]
        ratios = (model.coef_std_ / nuts["std"])[:, seen]
        yield {
            "case": name,
            "covariance": covariance,
            "seconds": seconds,
            "steps": model.n_iter_,
            "mean_error_rms": np.sqrt(np.mean(errors**2)),
            "std_ratio_5%": np.quantile(ratios, 0.05),
            "std_ratio_95%": np.quantile(ratios, 0.95),
            "total_variation": np.abs(proba - nuts["proba"]).sum(axis=1).mean() / 2,
            "bald_spearman": spearmanr(bald, nuts["bald"]).statistic,
            "accuracy": model.score(X[test], y[test]),
            "nuts_accuracy": np.mean(nuts["proba"].argmax(axis=1) == y[test]),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--cache", type=Path, default=Path("runs/bbvi-nuts"))
    parser.add_argument("--out", type=Path, default=RESULTS)
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    table = pd.DataFrame(
        row
        for name in arguments.cases or CASES
        for row in compare(name, arguments.data, arguments.cache)
    ).round(3)
    print(table.to_string(index=False))
    if arguments.out.exists():
        earlier = pd.read_csv(arguments.out)
        table = pd.concat([earlier[~earlier["case"].isin(table["case"])], table])
    table.to_csv(arguments.out, index=False)


if __name__ == "__main__":
    main()
