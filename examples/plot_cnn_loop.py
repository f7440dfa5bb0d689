"""
A CNN, from no labels
=====================

A small convolutional net learns scikit-learn's digits from 60 labels, ten a round.
``auto_sampling`` starts with typical images that are unlike each other. Once the net
is fitted, it turns to those that the net is unsure of. Random picks are the baseline.
The same loop runs with skorch's ``NeuralNetClassifier``.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from modAL.models import ActiveLearner
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from skorch import NeuralNetClassifier
from torch import nn

from skbayes_al import BNNClassifier
from skbayes_al.strategies import auto_sampling, random_sampling

N_REPEATS, N_ROUNDS, BATCH = 3, 6, 10

digits = load_digits()
X_pool, X_test, y_pool, y_test = train_test_split(
    digits.images[:, None].astype(np.float32) / 16, digits.target, random_state=0
)


def make_net():
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Flatten(),
        nn.Linear(16 * 4 * 4, 64),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(64, 10),
    )


def bnn_classifier(seed):
    return BNNClassifier(
        make_net, classes=range(10), lr=0.01, max_epochs=80, random_state=seed
    )


def skorch_classifier(seed):
    torch.manual_seed(seed)  # skorch has no random_state
    return NeuralNetClassifier(
        make_net,
        criterion=nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        lr=0.01,
        max_epochs=80,
        train_split=None,
        verbose=0,
    )


def label_in_rounds(make_model, strategy, seed):
    model = make_model(seed)
    learner = ActiveLearner(model, strategy)
    asked, accuracies = [], []
    for _ in range(N_ROUNDS):
        positions, rows = learner.query(X_pool, BATCH, exclude=asked, random_state=seed)
        learner.teach(rows, y_pool[positions])  # a person would give these labels
        asked.extend(positions)
        accuracies.append(learner.score(X_test, y_test))
    return asked, accuracies


arms = {
    "auto_sampling": (bnn_classifier, auto_sampling),
    "auto_sampling, NeuralNetClassifier": (skorch_classifier, auto_sampling),
    "random_sampling": (bnn_classifier, random_sampling),
}
runs = {
    name: [label_in_rounds(*arm, seed) for seed in range(N_REPEATS)]
    for name, arm in arms.items()
}

# %%
# The learning curves, with a faint line for each repeat, and the first repeat's picks.

figure, (curves, picks) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
n_labels = BATCH * np.arange(1, N_ROUNDS + 1)
for i, (name, repeats) in enumerate(runs.items()):
    accuracies = np.array([accuracies for _, accuracies in repeats])
    curves.plot(n_labels, accuracies.T, color=f"C{i}", alpha=0.2)
    curves.plot(n_labels, accuracies.mean(axis=0), "o-", color=f"C{i}", label=name)
curves.set(title=f"Mean of {N_REPEATS} repeats", xlabel="labels", ylabel="accuracy")
curves.legend()

asked, _ = runs["auto_sampling"][0]
images = np.pad(X_pool[asked, 0], [(0, 0), (1, 1), (1, 1)])
grid = np.vstack([np.hstack(batch) for batch in np.split(images, N_ROUNDS)])
picks.imshow(grid, cmap="gray_r", extent=(0, BATCH, N_ROUNDS + 0.5, 0.5))
picks.set(title="What auto_sampling asked for", ylabel="round", xticks=[])
plt.show()
