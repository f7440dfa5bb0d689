"""
Does uncertainty expose adversarial images?
===========================================

Only while the attack is weak. A net with MC dropout learns digits from 300 labels. An
attacker who can query it moves each pixel by at most a given radius, on a scale from 0
to 1, toward a wrong digit. This is projected gradient ascent on the mean of the draws.

A small radius leaves images near the boundary between two classes. Entropy and BALD
both rise there, and detect attacked images better than chance. A larger
radius carries them across it. The net is then nearly always wrong, and about as
confident as on clean images, so neither score is a defence.

The reliability diagram shows the same: calibration holds for rows like the training
rows, and not for rows that someone has chosen against the model.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from skbayes_al import BNNClassifier
from skbayes_al.plotting import ReliabilityDisplay
from skbayes_al.uncertainty import bald, predictive_entropy

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X / 16, y, train_size=300, test_size=100, stratify=y, random_state=0
)
model = BNNClassifier(n_samples=20, random_state=0).fit(X_train, y_train)


def attack(radius, n_steps=3):
    """Move each pixel by at most ``radius``, toward the likeliest wrong digit."""
    rows, images = np.arange(len(X_test)), X_test
    wrong = np.where(np.eye(10)[y_test], 0, model.predict_proba(X_test)).argmax(axis=1)
    nudges = np.vstack([np.zeros(64), 0.02 * np.eye(64)])
    for _ in range(n_steps):
        # The draws are the same functions at each call, so differences give a gradient.
        nudged = (images[:, None] + nudges).reshape(-1, 64)
        proba = model.predict_proba(nudged).reshape(len(rows), 65, 10)[rows, :, wrong]
        images = images + radius / 2 * np.sign(proba[:, 1:] - proba[:, :1])
        images = images.clip(X_test - radius, X_test + radius).clip(0, 1)
    return images


radii = [0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3]
images = {radius: attack(radius) if radius else X_test for radius in radii}
draws = {radius: model.predict_proba_samples(images[radius]) for radius in radii}

figure = plt.figure(figsize=(10, 6), layout="constrained")
top, bottom = figure.subfigures(2, 1, height_ratios=[1, 3])
for ax, radius in zip(top.subplots(1, len(radii)), radii, strict=True):
    proba = draws[radius][:, 0].mean(axis=0)
    ax.imshow(images[radius][0].reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
    ax.set_title(f"radius {radius}\n{proba.argmax()}, {proba.max():.0%} sure", size=9)
    ax.axis("off")

detection, reliability = bottom.subplots(1, 2)
accuracy = [np.mean(d.mean(axis=0).argmax(axis=1) == y_test) for d in draws.values()]
detection.plot(radii, accuracy, "o-", color="0.3", label="Accuracy")
attacked = np.repeat([False, True], len(X_test))
for score, name in [(predictive_entropy, "entropy"), (bald, "BALD")]:
    clean = score(draws[0])
    areas = [roc_auc_score(attacked, np.r_[clean, score(d)]) for d in draws.values()]
    detection.plot(radii, areas, "o-", label=f"Detection by {name} (ROC area)")
detection.axhline(0.5, color="0.6", ls=":", label="Detection by chance")
detection.set(title="Detecting attacked images", xlabel="Radius of the attack")
detection.legend(fontsize="small")

for radius, name in [(0, "Clean"), (0.3, "Radius 0.3")]:
    proba = draws[radius].mean(axis=0)
    ReliabilityDisplay.from_predictions(
        y_test, proba, n_bins=5, name=name, ax=reliability
    )
reliability.set_title("Reliability")
plt.show()
