"""
A posterior of your own
=======================

A posterior says how a net is trained, and how functions are drawn from it.

SWAG (Maddox et al. 2019) keeps training a net by SGD at a constant learning rate, and
fits a Gaussian to the weights that it visits. The covariance is half diagonal and half
low-rank. With it, BALD works on a net that has no dropout.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from modAL.models import ActiveLearner
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn
from torch.func import functional_call

from skbayes_al import BNNClassifier
from skbayes_al.posteriors import Posterior
from skbayes_al.strategies import power_bald_sampling, random_sampling


class SWAG(Posterior):
    def __init__(self, *, length_scale=1.0, rate=0.1, n_snapshots=20):
        self.length_scale = length_scale
        self.rate = rate
        self.n_snapshots = n_snapshots

    def penalty(self, module, n_rows):
        square = sum(weight.square().sum() for weight in module.parameters())
        return self.length_scale**2 * square / (2 * n_rows)

    def train(self, training):
        super().train(training)
        module, snapshots = training.module.train(), []
        optimizer = torch.optim.SGD(module.parameters(), lr=self.rate)
        for _ in range(self.n_snapshots):
            for batch in training.batches():
                x, y = batch
                optimizer.zero_grad()
                loss = training.likelihood(module(x), y, batch.weight)
                (loss + self.penalty(module, training.n_rows)).backward()
                optimizer.step()
            snapshots.append(
                {k: w.detach().clone() for k, w in module.named_parameters()}
            )
        self.visits_ = {k: torch.stack([s[k] for s in snapshots]) for k in snapshots[0]}

    def draw(self, module, seed, draws):
        states = [self.sample(np.random.default_rng([seed, s])) for s in draws]
        return lambda x: torch.stack([functional_call(module, s, x) for s in states])

    def sample(self, rng):
        # One mix of the snapshots for all layers, which correlates them.
        mix = rng.normal(size=self.n_snapshots) / np.sqrt(self.n_snapshots - 1)
        state = {}
        for name, visits in self.visits_.items():
            mean = visits.mean(0)
            low_rank = torch.tensordot(mean.new_tensor(mix), visits - mean, dims=1)
            diagonal = visits.std(0) * mean.new_tensor(rng.normal(size=mean.shape))
            state[name] = mean + (low_rank + diagonal) / np.sqrt(2)
        return state


# %%
# Pass an instance as ``posterior``. Every strategy then works with it. The rows of
# highest BALD are much alike, so batches this large call for PowerBALD.

X, y = load_digits(return_X_y=True)
X_pool, X_test, y_pool, y_test = train_test_split(X / 16, y, random_state=0)


def net():
    return nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))


model = BNNClassifier(
    net,
    posterior=SWAG(),
    classes=range(10),
    n_samples=30,
    lr=0.01,
    max_epochs=30,
    batch_size=16,
    random_state=0,
)

for name, strategy in [("PowerBALD", power_bald_sampling), ("random", random_sampling)]:
    asked = list(range(20))
    learner = ActiveLearner(model, strategy, X_pool[asked], y_pool[asked])
    curve = {len(asked): learner.score(X_test, y_test)}
    for _ in range(3):
        positions, rows = learner.query(X_pool, n_instances=20, exclude=asked)
        learner.teach(rows, y_pool[positions])
        asked.extend(positions)
        curve[len(asked)] = learner.score(X_test, y_test)
    plt.plot(curve.keys(), curve.values(), marker="o", label=name)

plt.gca().set(xlabel="Labels", ylabel="Test accuracy", title="SWAG on digits, one run")
plt.legend()
plt.show()
