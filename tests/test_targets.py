import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from skbayes_al._base import check_labels, check_targets, find_tags

TAGS = np.array([[1, 0], [1, 1], [0, 0]])


@pytest.mark.parametrize(
    "form",
    [np.ndarray.tolist, sp.csr_array, pd.DataFrame, np.float32, np.bool_, np.object_],
)
def test_tags_in_any_form_are_a_matrix_of_integers(form):
    found = check_labels(form(TAGS), 3, allow_tags=True)
    np.testing.assert_array_equal(found, TAGS, strict=True)


@pytest.mark.parametrize(
    ("y", "allow_tags", "message"),
    [
        (TAGS, False, "multilabel-indicator.*GPClassifier"),
        (TAGS * 2, True, "multiclass-multioutput.*MultiOutputClassifier"),
        (TAGS / 2, True, "continuous-multioutput.*BNNRegressor"),
        ([0.5, 1, 2], True, "continuous.*BNNRegressor"),
        ([["a"], ["a", "b"], []], True, "MultiLabelBinarizer"),
        (pd.Series([{0}, {0, 1}, set()]), True, "MultiLabelBinarizer"),
        ([["a", "b"]] * 3, True, "MultiLabelBinarizer"),
        (np.zeros((3, 2, 2)), True, "unknown"),
        ([[0, 1], [1, None], [0, 0]], True, "Row 1 of y"),
    ],
)
def test_a_refusal_names_the_type_and_a_model_for_it(y, allow_tags, message):
    with pytest.raises(ValueError, match=message):
        check_labels(y, 3, allow_tags=allow_tags)


def test_one_label_a_class_gives_no_warning():
    np.testing.assert_array_equal(check_labels(np.arange(77.0), 77), np.arange(77))


def test_tags_are_numbered_and_cannot_be_renamed():
    assert find_tags(TAGS, None).tolist() == find_tags(TAGS, [0, 1]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="Leave classes out"):
        find_tags(TAGS, ["a", "b"])


def test_several_numbers_a_row_are_taken_only_on_request():
    found = check_targets(TAGS, 3, allow_several=True)
    np.testing.assert_array_equal(found, TAGS.astype(float), strict=True)
    with pytest.raises(ValueError, match="continuous-multioutput"):
        check_targets(TAGS, 3)
    with pytest.raises(ValueError, match="Row 2 of y"):
        check_targets([[0, 1], [2, 3], [4, np.nan]], 3, allow_several=True)
