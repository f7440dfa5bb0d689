"""How close is BBVILogisticRegression to NUTS where a Gaussian fits least well?

    pip install numpyro
    python -m benchmarks.probabilities.logistic_hard_cases --data DATA

The cases are 20 rows of German credit, separable classes under a wide prior, and
unscaled iris and wine. Each has one split and one seed, with a fixed prior, against
20,000 NUTS draws thinned by two. The error of the means is a root mean square, in
posterior standard deviations. Ratios of standard deviations are to NUTS's, as
percentiles over the coefficients.

Data: uci/german.txt, the numeric German credit data (Hofmann;
https://archive.ics.uci.edu/dataset/144). The other sets are synthetic or come with
scikit-learn.
"""

import numpy as np
import pandas as pd
from scipy.special import entr, softmax
from scipy.stats import spearmanr
from sklearn import datasets
from sklearn.preprocessing import scale

from benchmarks.shared.arguments import data_file, make_parser
from skbayes_al import BBVILogisticRegression

N_DRAWS = 1000
N_TEST = 500


def german(data):
    table = np.loadtxt(data_file(data, "uci/german.txt"))
    return scale(table[:, :-1]), table[:, -1]


def separable(data):
    X = np.random.default_rng(0).standard_normal((700, 2))
    return X, X.sum(axis=1) > 0


def bundled(name):
    return lambda data: getattr(datasets, f"load_{name}")(return_X_y=True)


# name: loader, training rows, prior_scale
CASES = {
    "german-20-rows": (german, 20, 1),
    "separable": (separable, 200, 100),
    "iris-unscaled": (bundled("iris"), 100, 1),
    "wine-unscaled": (bundled("wine"), 120, 1),
}


def run_nuts(X, y, X_test, n_classes, prior_scale):
    """Return the weights' means and deviations, and probabilities for X_test."""
    import jax
    import numpyro
    from numpyro import distributions
    from numpyro.infer import MCMC, NUTS

    def whiten(X):
        return np.column_stack([X * prior_scale, np.full(len(X), 10.0)])

    # Sample in the span of the rows. In all other directions the prior stands.
    basis = np.linalg.svd(whiten(X), full_matrices=False).Vh.T
    features = whiten(X) @ basis
    shape = (basis.shape[1], n_classes if n_classes > 2 else 1)
    jax.config.update("jax_enable_x64", True)

    def model():
        logits = features @ numpyro.sample("w", distributions.Normal().expand(shape))
        if n_classes == 2:
            numpyro.sample("y", distributions.Bernoulli(logits=logits[:, 0]), obs=y)
        else:
            numpyro.sample("y", distributions.Categorical(logits=logits), obs=y)

    mcmc = MCMC(
        NUTS(model, dense_mass=True),
        num_warmup=2000,
        num_samples=20_000,
        thinning=2,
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


def compare(name, data):
    load, n_rows, prior_scale = CASES[name]
    X, y = load(data)
    classes, y = np.unique(y, return_inverse=True)
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:n_rows], order[n_rows:][:N_TEST]
    nuts = run_nuts(X[train], y[train], X[test], len(classes), prior_scale)
    # A column of zeros trivially keeps its prior, and would flatter the averages.
    seen = X[train].any(axis=0)
    for covariance in ("full", "diagonal"):
        model = BBVILogisticRegression(
            prior_scale=prior_scale,
            covariance=covariance,
            classes=range(len(classes)),
            random_state=0,
        )
        model.fit(X[train], y[train])
        proba, bald = summarize(model.predict_proba_samples(X[test], N_DRAWS))
        errors = ((model.coef_ - nuts["mean"]) / nuts["std"])[:, seen]
        ratios = (model.coef_std_ / nuts["std"])[:, seen]
        yield {
            "case": name,
            "covariance": covariance,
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
    args = make_parser(__doc__, __file__).parse_args()
    rows = [row for name in CASES for row in compare(name, args.data)]
    table = pd.DataFrame(rows).round(3)
    table.to_csv(args.out / "scores.csv", index=False)
    print(table.to_string(index=False))


if __name__ == "__main__":
    main()
