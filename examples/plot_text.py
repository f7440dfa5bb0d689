"""
Text, with TF-IDF features
==========================

A pool can be a list of strings, if the model is a Pipeline that starts with a
vectoriser. The task here needs no download: from the first paragraph of a SciPy
function's docstring, tell which of five subpackages it is in.

``auto_sampling`` takes any classifier with ``predict_proba``, so this one is
scikit-learn's own. With the ``embedding`` extra, ``TextEmbedder()`` can take the
vectoriser's place, and brings a pretrained model's knowledge of words.
"""

import inspect

import matplotlib.pyplot as plt
from modAL.models import ActiveLearner
from scipy import linalg, ndimage, signal, special, stats
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

from skbayes_al.experiments import compare_strategies
from skbayes_al.plotting import LearningCurveDisplay
from skbayes_al.strategies import auto_sampling

topics = {}
for package in (linalg, ndimage, signal, special, stats):
    for _, function in inspect.getmembers(package, inspect.isfunction):
        if docstring := inspect.getdoc(function):
            summary = " ".join(docstring.split("\n\n")[0].split())
            topics[summary] = package.__name__
X_pool, X_test, y_pool, y_test = train_test_split(
    list(topics), list(topics.values()), test_size=0.3, random_state=0
)

model = make_pipeline(
    TfidfVectorizer(stop_words="english"), LogisticRegression(C=100, random_state=0)
)

# %%
# Before any label, the strategy asks for typical texts that are unlike each other.

_, texts = ActiveLearner(model, auto_sampling).query(X_pool, n_instances=5)
print(*texts, sep="\n")

# %%
# ``compare_strategies`` replays the whole loop. In each repeat, all strategies start
# from the same random labels.

results = compare_strategies(
    model,
    ["auto", "margin", "random"],
    X_pool,
    y_pool,
    X_test,
    y_test,
    n_instances=15,
    n_steps=8,
    n_repeats=5,
)
figure, ax = plt.subplots(figsize=(7, 4.5), layout="constrained")
LearningCurveDisplay.from_results(results, ax=ax)
plt.show()
