"""Converting the row numbers in labels files that release 0.1.0 wrote.

That release took some first rows for a header or for units, joined some lines, and
skipped rows that held only a list. The reader sets `Table.recounted` for the tables
that may be affected.
"""

from collections.abc import Callable

from ._table import Table

_SHIFTS = sorted(range(-20, 21), key=abs)
_SAMPLE = 100


def convert_row_numbers(
    numbers: dict[int, int], answered: list[int], holds: Callable[[int, int], bool]
) -> dict[int, int] | None:
    """Return today's number for each line whose number changes, or None if unsure.

    ``numbers`` has each line's row number, and ``answered`` the lines to judge by.
    ``holds(line, position)`` tells whether a line shows that row's cells.
    """
    sample = answered[:_SAMPLE]
    fits = [sum(holds(i, numbers[i] - 1 + s) for i in sample) for s in _SHIFTS]
    if 3 * max(fits) < len(sample):
        return None
    # Where quotes had joined lines, the shift is not the same for all rows.
    shifts = [usual := _SHIFTS[fits.index(max(fits))], *_SHIFTS]
    return {
        line: n + shift
        for line, n in numbers.items()
        if (shift := next((s for s in shifts if holds(line, n - 1 + s)), usual))
    }


def unconfirmed_row_numbers(data: Table) -> str:
    """Say why the bare row numbers of a labels file can't be trusted."""
    first = " ".join(data.frame.iloc[0])[:60]
    return (
        "its cells don't show which rows its ids mean, and skbayes-al 0.1.0 may have "
        f"numbered {data.path} differently. Id 1 is row {data.rows[0]} ({first!r})"
    )
