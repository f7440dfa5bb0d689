"""Features of the columns that are not text."""

from typing import Any

import numpy as np
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ._columns import CATEGORY, DATE, MAX_CATEGORIES, NUMBER, Columns
from ._date_steps import DateColumns, DateFeatures
from ._steps import CategoryColumns, NumberColumns, RobustNumbers, gap_words


def plain_branches(columns: Columns) -> dict[str, Any]:
    """Return an unfitted Pipeline with dense output for each kind that is there."""
    numbers, categories = columns.by_role[NUMBER], columns.by_role[CATEGORY]
    branches = {}
    if dates := columns.by_role[DATE]:  # first, where the check for drift expects them
        orders = {name: x for name, x in columns.date_orders.items() if name in dates}
        branches["dates"] = make_pipeline(DateColumns(dates, orders), DateFeatures())
    if numbers:
        branches["numbers"] = make_pipeline(
            NumberColumns(numbers, columns.decimal_commas, columns.units),
            RobustNumbers(),
            StandardScaler(),
            SimpleImputer(strategy="constant", fill_value=0, add_indicator=True),
        )
    if categories:
        one_hot = OneHotEncoder(
            handle_unknown="infrequent_if_exist",
            max_categories=MAX_CATEGORIES,
            sparse_output=False,
            dtype=np.float32,
        )
        gaps = {name: x for name in categories if (x := gap_words(columns.frame[name]))}
        branches["categories"] = make_pipeline(
            CategoryColumns(categories, gaps), one_hot
        )
    return branches
