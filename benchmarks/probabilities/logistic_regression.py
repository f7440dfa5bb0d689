"""How close is BBVILogisticRegression to MCMC on German credit, and how fast?

    pip install numpyro
    python -m benchmarks.probabilities.logistic_regression --data DATA

There are 1,000 rows, with 24 z-scored features and an intercept. Every weight has a
standard normal prior, so all methods seek the same posterior and nothing is tuned. The
peers are scikit-learn's point estimate, and NumPyro's NUTS and full-covariance SVI.
Times are medians, without NumPyro's compilation. Errors are the worst over all weights
and seeds, with those of the means in posterior standard deviations. The errors of
gradient="score" reflect its stopping rule.

Data: uci/german.txt, the numeric German credit data (Hofmann;
https://archive.ics.uci.edu/dataset/144), and uci/german_posterior.csv, with the columns
mean and std from the long MCMC runs of TensorFlow Probability's Inference Gym. The
intercept is last.
"""

import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import scale

from benchmarks.shared.arguments import data_file, make_parser
from benchmarks.shared.results import saved_output
from benchmarks.shared.timing import machine
from skbayes_al import BBVILogisticRegression


def scikit_learn(X, y):
    model = LogisticRegression(fit_intercept=False)
    return lambda seed: (model.fit(X, y).coef_[0], np.nan)


def bbvi(X, y, **settings):
    def run(seed):
        model = BBVILogisticRegression(
            prior_scale=1, intercept_prior_scale=1, random_state=seed, **settings
        ).fit(X[:, :-1], y)
        return (
            np.append(model.coef_, model.intercept_),
            np.append(model.coef_std_, model.intercept_std_),
        )

    return run


def numpyro_method(X, y, method):
    """Compile the whole run once, so that the timed repeats hold no compilation."""
    import jax
    import numpyro
    from numpyro import distributions, infer

    def model():
        weights = numpyro.sample("w", distributions.Normal().expand([X.shape[1]]))
        numpyro.sample("y", distributions.Bernoulli(logits=X @ weights), obs=y)

    def nuts(key):
        mcmc = infer.MCMC(
            infer.NUTS(model), num_warmup=500, num_samples=2000, progress_bar=False
        )
        mcmc.run(key)
        draws = mcmc.get_samples()["w"]
        return draws.mean(axis=0), draws.std(axis=0)

    def svi(key):
        guide = infer.autoguide.AutoMultivariateNormal(model)
        optimizer = numpyro.optim.Adam(lambda step: 0.05 * 0.001 ** (step / 5000))
        fitter = infer.SVI(model, guide, optimizer, infer.Trace_ELBO(num_particles=4))
        posterior = guide.get_posterior(
            fitter.run(key, 5000, progress_bar=False).params
        )
        return posterior.mean, posterior.variance**0.5

    compiled = jax.jit({"nuts": nuts, "svi": svi}[method])
    return lambda seed: np.array(compiled(jax.random.key(seed)))


def german(data):
    """Give each method's median time and worst error over seeds."""
    table = np.loadtxt(data_file(data, "uci/german.txt"))
    X = np.column_stack([scale(table[:, :-1]), np.ones(len(table))])
    y = (table[:, -1] == 2).astype(int)
    reference = pd.read_csv(data_file(data, "uci/german_posterior.csv"))
    mean, std = reference["mean"].to_numpy(), reference["std"].to_numpy()
    methods = {
        "scikit-learn": (scikit_learn, 50),
        "default": (bbvi, 50),
        "diagonal": (partial(bbvi, covariance="diagonal"), 50),
        "full, score": (partial(bbvi, gradient="score"), 3),
        "diagonal, score": (partial(bbvi, covariance="diagonal", gradient="score"), 3),
        "NumPyro NUTS": (partial(numpyro_method, method="nuts"), 3),
        "NumPyro SVI": (partial(numpyro_method, method="svi"), 3),
    }
    for name, (prepare, n_seeds) in methods.items():
        run = prepare(X, y)
        first = timed(run, 0)[0]
        seconds, found = zip(
            *(timed(run, seed) for seed in range(n_seeds)), strict=True
        )
        yield {
            "method": name,
            "seeds": n_seeds,
            "first_call_ms": 1000 * first,
            "ms": 1000 * np.median(seconds),
            "mean_error_sd": np.max([np.abs(m - mean) / std for m, _ in found]),
            "std_error": np.max([np.abs(s / std - 1) for _, s in found]),
        }


def timed(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def main():
    args = make_parser(__doc__, __file__).parse_args()
    table = pd.DataFrame(german(args.data)).round(3)
    with saved_output(args.out / "report.txt"):
        print(machine(), table.to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()
