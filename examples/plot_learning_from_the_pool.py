"""
Semi-supervised learning from the pool
======================================

Twenty labels are too few for a CNN. Given the unlabelled images too, it learns which
of them are alike, propagates the labels among those, and trains on the result. Both
nets here get the same twenty labels, and neither sees the test images.
"""

import matplotlib.pyplot as plt
import numpy as np
from modAL.models import ActiveLearner
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import train_test_split

from skbayes_al import BNNClassifier
from skbayes_al.strategies import auto_sampling

X, y = load_digits(return_X_y=True)
X_pool, X_test, y_pool, y_test = train_test_split(
    X.reshape(-1, 8, 8), y, random_state=0
)

# Only the predicted classes are shown, so the example skips the calibration.
model = BNNClassifier(augment="affine", calibration=None, random_state=0)
learner = ActiveLearner(model, auto_sampling)
positions, rows = learner.query(X_pool, n_instances=20)
plain = clone(model).fit(rows, y_pool[positions])
learner.teach(rows, y_pool[positions], X_unlabeled=X_pool)
nets = {"Labels only": plain, "With the pool": learner}

# %%
# The pool removes many of the mistakes on the test images.

figure, axes = plt.subplots(1, 2, figsize=(9, 4.4), layout="constrained")
for ax, (name, net) in zip(axes, nets.items(), strict=True):
    predicted = net.predict(X_test)
    ConfusionMatrixDisplay.from_predictions(y_test, predicted, ax=ax, colorbar=False)
    ax.set_title(f"{name}: {np.mean(predicted == y_test):.1%} right")
plt.show()
