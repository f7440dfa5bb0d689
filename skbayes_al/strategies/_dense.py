"""What strategies share for a model with a label for each pixel or token."""

from typing import NoReturn

#: Rows scored between two steps of a progress bar.
DENSE_CHUNK_ROWS = 256


def refuse_dense() -> NoReturn:
    """Raise for a strategy that needs one label a row."""
    raise ValueError(
        "This strategy takes one label a row, but the model has one for each pixel or "
        "token. Use auto_sampling, bald_sampling, power_bald_sampling, "
        "entropy_sampling, margin_sampling, variation_ratios_sampling, "
        "mean_std_sampling or coverage_sampling."
    )
