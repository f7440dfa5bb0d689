"""
Multi-label classification
==========================

When a row can have any number of tags, ``y`` is a 0/1 matrix with a column for each.
The model gives each tag its own probability, and the strategy notices that by itself.
Here handwritten digits are tagged as even, prime, square and above six.
"""

import matplotlib.pyplot as plt
from modAL.models import ActiveLearner
from sklearn.datasets import load_digits
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import MultiLabelBinarizer

from skbayes_al import GPClassifier
from skbayes_al.strategies import auto_sampling, random_sampling

TAGS = {"even": "02468", "prime": "2357", "square": "0149", "above six": "789"}
X, digits = load_digits(return_X_y=True)
names = [[tag for tag in TAGS if str(digit) in TAGS[tag]] for digit in digits]
binarizer = MultiLabelBinarizer(classes=list(TAGS))
Y = binarizer.fit_transform(names)  # (rows, tags)
X_pool, X_test, Y_pool, Y_test = train_test_split(X, Y, random_state=0)

figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
for strategy in (random_sampling, auto_sampling):
    learner = ActiveLearner(GPClassifier(random_state=0), strategy)
    asked, f1 = [], {}
    for _ in range(10):
        positions, rows = learner.query(X_pool, n_instances=15, exclude=asked)
        learner.teach(rows, Y_pool[positions])
        asked.extend(positions)
        f1[len(asked)] = f1_score(Y_test, learner.predict(X_test), average="macro")
    ax.plot(f1.keys(), f1.values(), label=strategy.__name__)
ax.set(xlabel="labelled rows", ylabel="macro F1 on test rows", title="One run of each")
ax.legend()
plt.show()

# %%
# Predictions are a 0/1 matrix too, which the binarizer turns back into names.

print(binarizer.inverse_transform(learner.predict(X_test[:3])))
