"""
A random forest as the model
============================

A forest's trees serve as its posterior samples, so the strategies that measure
disagreement take scikit-learn's forests as they are. Here BatchBALD picks handwritten
digits for one, ten at a time.
"""

import matplotlib.pyplot as plt
from modAL.models import ActiveLearner
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from skbayes_al import predict_proba_samples
from skbayes_al.strategies import batchbald_sampling, random_sampling

X, y = load_digits(return_X_y=True)
X_pool, X_test, y_pool, y_test = train_test_split(X, y, random_state=0)

figure, (curves, votes) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
for strategy in (random_sampling, batchbald_sampling):
    forest = RandomForestClassifier(50, random_state=0)
    learner = ActiveLearner(forest, strategy, X_pool[:20], y_pool[:20])
    asked, accuracy = list(range(20)), {}
    for _ in range(15):
        positions, rows = learner.query(X_pool, n_instances=10, exclude=asked)
        learner.teach(rows, y_pool[positions])
        asked.extend(positions)
        accuracy[len(asked)] = learner.score(X_test, y_test)
    curves.plot(accuracy.keys(), accuracy.values(), label=strategy.__name__)
curves.set(xlabel="labels", ylabel="test accuracy", title="One run of each")
curves.legend()

# The draws show why a row is asked for: the trees do not agree on its class.
_, rows = learner.query(X_pool, exclude=asked)
draws = predict_proba_samples(learner, rows)  # (trees, rows, classes)
votes.bar(forest.classes_, draws[:, 0].sum(axis=0))
votes.set(xlabel="digit", ylabel="trees", xticks=range(10))
votes.set_title("The trees' votes on the next pick")
plt.show()
