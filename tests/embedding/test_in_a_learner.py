"""The embedders under modAL's learner, which cuts and joins their rows."""

import numpy as np
import pytest
from modAL.models import ActiveLearner
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skbayes_al import BBVILogisticRegression
from skbayes_al.embedding import ImageEmbedder, TextEmbedder
from skbayes_al.strategies import auto_sampling, epig_sampling, margin_sampling


@pytest.mark.parametrize("sizes", [(20, 20, 20), (20, 24, 28)])
@pytest.mark.parametrize("convert", [lambda image: image.quantize(8), np.asarray])
def test_pictures_taught_one_by_one_stay_as_they_were(vision, sizes, convert):
    rng = np.random.default_rng(0)
    pool = [
        convert(Image.fromarray(rng.integers(0, 256, (size, size, 3), np.uint8)))
        for size in sizes
    ]
    embedder = ImageEmbedder(vision, image_size=28, cache=False)
    learner = ActiveLearner(make_pipeline(embedder, KNeighborsClassifier(1)))
    for label, picture in enumerate(pool):
        learner.teach([picture], [label % 2])
    assert_allclose(embedder.transform(learner.X_training), embedder.transform(pool))


@pytest.mark.parametrize("strategy", [auto_sampling, margin_sampling])
def test_a_bad_row_is_named_by_its_position_in_the_pool(text, strategy):
    pool = ["a", "b", "c", "d", b"bytes", "e"]
    model = make_pipeline(TextEmbedder(text), LogisticRegression())
    with pytest.raises(ValueError, match=r"Row 4 .* bytes"):
        strategy(model.fit(pool[:2], [0, 1]), pool, exclude=[0, 1])


def test_a_bad_target_is_not_taken_for_a_row_of_the_pool(text):
    model = make_pipeline(TextEmbedder(text), BBVILogisticRegression(random_state=0))
    model.fit(["a", "b"], [0, 1])
    with pytest.raises(ValueError, match=r"Row 1 of X_target .* bytes"):
        epig_sampling(model, ["c", "d"], X_target=["e", b"bytes"])
