"""
A pool of image files
=====================

A torch ``Dataset`` goes into the learner as it is. Its files are read a batch at a
time, in queries and in training, so the pool need not fit in memory. Here the files
are scikit-learn's digits.
"""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from modAL.models import ActiveLearner
from PIL import Image
from sklearn.datasets import load_digits
from torch.utils.data import Dataset

from skbayes_al import BNNClassifier
from skbayes_al.strategies import auto_sampling


class ImageFiles(Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        with Image.open(self.paths[row]) as image:
            return np.array(image)


digits, folder = load_digits(n_class=5), tempfile.TemporaryDirectory()
paths = [Path(folder.name, f"{i}.png") for i in range(600)]
for path, pixels in zip(paths, digits.images, strict=False):
    Image.fromarray(np.uint8(15 * pixels)).save(path)
pool, test = ImageFiles(paths[:400]), ImageFiles(paths[400:])

# %%
# ``query`` returns a view of the Dataset, and ``teach`` stores it without loading it.

model = BNNClassifier(classes=range(5), max_epochs=40, random_state=0)
learner = ActiveLearner(model, auto_sampling)
asked, accuracies = [], []
for _ in range(3):
    positions, rows = learner.query(pool, n_instances=8, exclude=asked)
    learner.teach(rows, digits.target[positions])  # a person would give these labels
    asked.extend(positions)
    accuracies.append(learner.score(test, digits.target[400:600]))

figure, axes = plt.subplots(3, figsize=(6, 3.5), layout="constrained")
for ax, batch, accuracy in zip(
    axes, np.reshape(asked, (3, 8)), accuracies, strict=True
):
    ax.imshow(np.hstack([np.pad(pool[row], 1) for row in batch]), cmap="gray_r")
    ax.set(title=f"Accuracy after these: {accuracy:.0%}", xticks=[], yticks=[])
plt.show()
folder.cleanup()
