"""Finding the header row, which may lie under a title, and naming the columns."""

import itertools
import re
import statistics
from collections.abc import Iterable, Sequence

SAMPLE = 200  # rows that are looked at to settle a file's layout
_VALUE = re.compile(r"[-+]?\d[\d.,:/ -]*")  # a number, a date or a time


def fold(text: str) -> str:
    """Drop the differences of case and spacing."""
    return " ".join(text.replace("\ufeff", "").split()).casefold()


def is_empty(record: Iterable[str]) -> bool:
    return not any(map(str.strip, record))


def is_value(cell: str) -> bool:
    return bool(_VALUE.fullmatch(cell.strip()))


def find_named(records: Sequence[Sequence[str]], names: Sequence[str]) -> int | None:
    """Return the first record that holds all of ``names``, if there are any."""
    for index, record in enumerate(records[:SAMPLE] if names else []):
        if set(names) <= set(map(fold, record)):
            return index
    return None


def find_header(records: Sequence[Sequence[str]]) -> int | None:
    """Return the first record that is neither empty nor a title."""
    used = (index for index, record in enumerate(records) if not is_empty(record))
    sample = list(itertools.islice(used, SAMPLE))
    filled = [[cell for cell in records[i] if cell.strip()] for i in sample]
    for k, index in enumerate(sample[:-1]):
        cells, below = filled[k], [len(row) for row in filled[k + 1 :]]
        # The next row counts too: a header is full even where the data is sparse.
        width = max(statistics.median_high(below), below[0])
        has_index = not records[index][0].strip() and records[sample[-1]][0].strip()
        set_apart = sample[k + 1] > index + 1 and not any(map(is_value, filled[k + 1]))
        if set_apart and len(cells) == 2 and is_value(cells[1]):  # Exported:, a date
            continue
        if len(cells) + bool(has_index and len(cells) == width - 1) >= width:
            return index
        if not (
            len(cells) == 1
            or 2 * len(cells) < width
            or set_apart
            or cells[0].startswith("#")
            or ":" in cells[0]
            or any(map(is_value, cells))
        ):
            return index
    return sample[-1] if sample else None


def looks_like_data(header: Sequence[str], below: Sequence[str]) -> bool:
    """Tell a first row of data from headers such as 0, 1, 2, years or wavelengths."""
    cells = [cell.strip().replace(",", ".") for cell in header if cell.strip()]
    numbers = [float(cell) for cell in cells if re.fullmatch(r"-?\d+(\.\d+)?", cell)]
    whole = all(number.is_integer() for number in numbers)
    rising = all(a < b for a, b in itertools.pairwise(numbers))
    if len(numbers) == len(cells):
        return not rising or (numbers[0] != 0 and len(numbers) < 5)
    first, second = header[0].strip(), below[0].strip()
    if first.isdecimal() and second.isdecimal() and float(second) == float(first) + 1:
        return True  # a row number
    in_order = rising and (whole or len(numbers) >= 5)
    return 2 * len(numbers) >= len(cells) and not in_order


def name_columns(header: dict[int, str]) -> list[str]:
    """Trim the headers, fill in the empty ones and number the repeats."""
    given = [
        " ".join(cell.replace("\ufeff", "").split()) or f"column {index + 1}"
        for index, cell in header.items()
    ]
    names, taken = [], set(given)
    counts: dict[str, int] = {}
    for name in given:
        unique = name
        counts[name] = counts.get(name, 0) + 1
        while counts[name] > 1 and (unique := f"{name} ({counts[name]})") in taken:
            counts[name] += 1
        taken.add(unique)
        names.append(unique)
    return names
