"""The steps of a saved Pipeline that turn dates into features.

Saved models hold these classes, so they must keep their meaning.
"""

import warnings
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin

from ..._utils import Versioned
from ._dates import DATE_ADVICE, ORDERS, read_dates
from ._steps import ColumnsStep

_YEAR = 365.2425
# Days that a column must span to get each cyclic feature.
_MIN_FOR_WEEK, _MIN_FOR_SEASON, _WHOLE_YEAR = 13, 120, 330


class DateColumns(ColumnsStep):
    """Take columns of a DataFrame as days since 1970 in local time, or NaN.

    ``orders`` says how the training data wrote a column's dates, such as "dmy". That
    holds for cells such as 01/02/2024, unless the other new cells show another order.
    """

    def __init__(self, columns: list[str], orders: dict[str, str]) -> None:
        self.columns = columns
        self.orders = orders

    def transform(self, X: Any) -> np.ndarray:
        """Return an array of shape (n_rows, n_columns)."""
        return np.column_stack([*map(self._days, self.columns, self._take(X))])

    def _days(self, name: str, cells: pd.Series) -> np.ndarray:
        dates = read_dates(cells, usual := self.orders.get(name))
        if not dates.is_clear:
            raise ValueError(
                f"{cells[dates.unclear].iloc[0]!r} in the column {name!r} can be read "
                f"as more than one date. {DATE_ADVICE}"
            )
        if usual and dates.order and dates.order != usual:
            warnings.warn(
                f"The column {name!r} has the {ORDERS[dates.order]}, and had the "
                f"{ORDERS[usual]} in training. Rows that do not show their order would "
                f"be misread. {DATE_ADVICE}",
                stacklevel=2,
            )
        if (odd := dates.odd | dates.unclear).any():
            warnings.warn(
                f"The column {name!r} has cells with no clear date, such as "
                f"{cells[odd].iloc[0]!r}. They are taken as empty.",
                stacklevel=2,
            )
        return as_days(dates.real)


class DateFeatures(Versioned, TransformerMixin, BaseEstimator):
    """Give each date's trend, weekday, season and time of day, where those vary.

    The trend is the date's rank among those at fit, so a later date counts as the
    last of them, and a mistyped year does no harm.
    """

    def fit(self, X: np.ndarray, y: Any = None) -> Self:
        """Find which features each column's dates can give."""
        self.calendars_ = [_calendar(days) for days in X.T]
        self.n_features_out_ = self.transform(X[:1]).shape[1]
        return self

    def transform(self, X: np.ndarray) -> np.ndarray:
        """Return the features, which are zeros for a missing date."""
        return np.hstack([*map(_features, X.T, self.calendars_)], dtype=np.float32)


class Calendar(NamedTuple):
    """What a column's dates were like at fit."""

    quantiles: np.ndarray
    span: float  # in days, without the outermost dates
    has_weekdays: bool
    has_times: bool
    has_gaps: bool


def as_days(dates: np.ndarray) -> np.ndarray:
    return np.asarray((dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


def _calendar(days: np.ndarray) -> Calendar:
    gaps = np.isnan(days)
    days = np.zeros(1) if gaps.all() else days[~gaps]
    quantiles = np.quantile(days, np.linspace(0, 1, 101))
    dates = pd.to_datetime(np.floor(days), unit="D")
    is_monthly = (dates.is_month_start | dates.is_month_end).all()
    span = float(quantiles[-2] - quantiles[1])
    return Calendar(
        np.unique(quantiles),
        span,
        has_weekdays=bool(span >= _MIN_FOR_WEEK and not is_monthly),
        # A midnight that was moved to another zone falls on one hour, or on two.
        has_times=len(np.unique(np.round(days % 1 * 24))) > 2,
        has_gaps=bool(gaps.any()),
    )


def _features(days: np.ndarray, calendar: Calendar) -> np.ndarray:
    gaps, quantiles = np.isnan(days), calendar.quantiles
    days = np.where(gaps, 0, days)
    ranks = np.linspace(-1, 1, len(quantiles)) * np.sqrt(3)  # of variance 1
    features = [np.interp(days, quantiles, ranks)]
    if calendar.has_weekdays:
        weekdays = (np.floor(days) + 3) % 7  # 0 for Monday
        features += [weekdays >= 5, *(weekdays == day for day in range(7))]
    if calendar.span >= _WHOLE_YEAR:
        features += _waves(days / _YEAR)
    elif calendar.span >= _MIN_FOR_SEASON:  # the other seasons are unknown
        features += _waves(days.clip(quantiles[0], quantiles[-1]) / _YEAR)
    if calendar.has_times:
        features += _waves(days)
    features = [np.where(gaps, 0, feature) for feature in features]
    return np.column_stack(features + [gaps] * calendar.has_gaps)


def _waves(turns: np.ndarray) -> list[np.ndarray]:
    return [np.sin(2 * np.pi * turns), np.cos(2 * np.pi * turns)]
