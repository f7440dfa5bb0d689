"""
Segmentation: a label for each pixel
====================================

A net learns to tell bright cells from dark ones in noisy pictures. One picture in eight
also holds a ring, which counts as a dark cell. The first masks show none, so the draws
disagree about rings, and the query asks for those pictures.
"""

import matplotlib.pyplot as plt
import numpy as np
import torch
from modAL.models import ActiveLearner
from torch import nn

from skbayes_al import BNNClassifier
from skbayes_al.plotting import UncertaintyMapsDisplay
from skbayes_al.strategies import bald_sampling

rng = np.random.default_rng(0)
X, masks = np.full((64, 32, 32), 0.4), np.zeros((64, 32, 32), int)
has_ring = np.arange(64) % 8 == 7
for image, mask, ring in zip(X, masks, has_ring, strict=True):
    for label, shade in (1, 0.7), (2, 0.1):
        distance = np.hypot(*(np.indices((32, 32)) - rng.uniform(5, 27, (2, 1, 1))))
        image[distance < 5], mask[distance < 5] = shade, label
    if ring:
        image[(distance > 2.5) & (distance < 5)] = 1.0
X += rng.normal(0, 0.12, X.shape)

torch.manual_seed(0)
net = nn.Sequential(
    nn.Conv2d(1, 12, 3, padding=1),
    nn.ReLU(),
    nn.Dropout2d(0.1),
    nn.Conv2d(12, 12, 3, padding=1),
    nn.ReLU(),
    nn.Dropout2d(0.1),
    nn.Conv2d(12, 3, 1),  # (n, classes, H, W)
)
model = BNNClassifier(net, augment="flip_crop", lr=0.02, n_samples=30, random_state=0)
learner = ActiveLearner(model, bald_sampling, X[:4], masks[:4])

display = UncertaintyMapsDisplay.from_estimator(learner, X, n_instances=2)
plt.show()

# %%
# The net takes rings for bright cells. Four more masks fix that.

positions, rows = learner.query(X, n_instances=4, exclude=range(4))
print(f"Picks with a ring: {has_ring[positions].sum()} of 4")
learner.teach(rows, masks[positions])

display = UncertaintyMapsDisplay.from_estimator(learner, X, n_instances=2)
plt.show()
