"""Each gradient estimator against the ELBO as computed by quadrature."""

from itertools import product

import numpy as np
import pytest
from scipy.linalg import block_diag, expm, helmert
from scipy.optimize import approx_fprime
from scipy.special import log_softmax

from skbayes_al.linear_model._gaussians import Diagonal, Joint, PerClass
from skbayes_al.linear_model._problem import TrainingSet
from skbayes_al.linear_model._reparameterization import Objective, draw_sample
from skbayes_al.linear_model._score import batches, log_ratios, score_gradients

CASES = [(Diagonal, 1), (PerClass, 1), (Diagonal, 3), (PerClass, 3), (Joint, 3)]


class Problem:
    """Six rows, two features and a Gaussian away from the optimum."""

    def __init__(self, family, n_logits):
        self.family, self.n_logits = family, n_logits
        self.rng = rng = np.random.default_rng(0)
        y = np.arange(6) % max(n_logits, 2)
        self.rows = TrainingSet(rng.standard_normal((6, 2)), y, rng.uniform(0.5, 2, 6))
        self.mean = rng.standard_normal((n_logits, 2)) + np.array([2, -2])
        roots = rng.standard_normal((1, 4, 4) if family.joint else (n_logits, 2, 2))
        self.curvature = roots[:, 0] ** 2 if family is Diagonal else roots @ roots.mT
        self.covariance = family.from_curvature(self.curvature)

    def elbo(self, mean, factor):
        """Integrate on a Gauss-Hermite grid, with the covariance written out."""
        if self.family is Diagonal:
            factor = np.diag(factor.ravel())
        elif self.family.joint:
            basis = np.kron(helmert(3, full=True), np.eye(2))
            factor = basis.T @ block_diag(np.eye(2), factor[0])
        else:
            factor = block_diag(*factor)
        covariance, k = factor @ factor.T, self.n_logits
        nodes, masses = np.polynomial.hermite_e.hermegauss(20)
        grid = np.array(list(product(nodes, repeat=k)))
        mass = np.prod(list(product(masses / masses.sum(), repeat=k)), axis=1)
        total = np.linalg.slogdet(covariance).logabsdet - np.trace(covariance)
        total = (total + mean.size - np.sum(mean**2)) / 2
        for x, label, weight in zip(*self.rows, strict=True):
            picker = np.kron(np.eye(k), x)
            spread = np.linalg.cholesky(picker @ covariance @ picker.T)
            logits = np.pad(mean @ x + grid @ spread.T, [(0, 0), (k == 1, 0)])
            total += weight * mass @ log_softmax(logits, axis=1)[:, label]
        return total

    def exact(self):
        """Return the ELBO, then its gradients as `score_gradients` defines them."""
        factor = self.covariance.factor

        def moved(flat):
            shift, logs = np.split(flat, [self.mean.size])
            shift = self.covariance.scale(shift.reshape(1, *self.mean.shape))[0]
            logs = logs.reshape(factor.shape)
            if self.family is Diagonal:
                return self.elbo(self.mean + shift, factor * np.exp(logs / 2))
            return self.elbo(self.mean + shift, factor @ expm((logs + logs.mT) / 4))

        zero = np.zeros(self.mean.size + factor.size)
        return np.r_[moved(zero), approx_fprime(zero, moved, 1e-6)]

    def score(self, rows, baseline):
        noise = self.rng.standard_normal((3, *self.mean.shape))
        ratios = log_ratios(self.mean, self.covariance, noise, rows)
        gradients = score_gradients(self.covariance, noise, ratios, baseline=baseline)
        return np.concatenate([[ratios.mean()], *gradients], axis=None)

    def reparameterized(self):
        sample = draw_sample(self.rows, self.family, self.n_logits, 2, self.rng)
        objective = Objective(self.covariance, sample)
        elbo, gradient = objective(self.mean)
        directions = np.eye(self.mean.size).reshape(-1, *self.mean.shape)
        in_mean = np.sum(self.covariance.scale(directions) * gradient, axis=(1, 2))
        change = self.curvature - objective.curvature(self.mean, self.family)
        factor = self.covariance.factor
        if self.family is Diagonal:
            return np.concatenate([[elbo], in_mean, factor**2 * change / 2], axis=None)
        in_log = factor.mT @ change @ factor / 2
        return np.concatenate([[elbo], in_mean, in_log], axis=None)


@pytest.mark.parametrize(("family", "n_logits"), CASES)
def test_estimates_of_the_elbo_and_its_gradient_are_unbiased(family, n_logits):
    problem = Problem(family, n_logits)
    exact = problem.exact()
    halves = batches(problem.rows, 3, problem.rng)
    estimators = {
        "score": (lambda: problem.score(problem.rows, baseline=False), 4000),
        "baseline": (lambda: problem.score(problem.rows, baseline=True), 3000),
        "batches": (lambda: problem.score(next(halves), baseline=True), 2000),
        "reparameterized": (problem.reparameterized, 500),
    }
    variance = {}
    for name, (estimate, n_repeats) in estimators.items():
        estimates = np.array([estimate() for _ in range(n_repeats)])
        errors = estimates.std(axis=0) / np.sqrt(n_repeats)
        assert np.all(np.abs(estimates.mean(axis=0) - exact) < 4.5 * errors + 1e-4), (
            name
        )
        # Otherwise a gradient that was wrong by half could pass.
        assert 4.5 * errors[1:].max() < np.abs(exact[1:]).max() / 2, name
        variance[name] = estimates[:, 1:].var(axis=0).sum()
    assert variance["score"] > 2 * variance["baseline"]
    assert variance["baseline"] > 10 * variance["reparameterized"]
