"""About how many more audit rows would narrow the interval of a share or a mean."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._utils import count
from ._accuracy import round_up

_POINTS = (30, 20, 15, 10, 7, 5, 4, 3, 2, 1, 0.5, 0.2, 0.1)
_STEPS = 3


class Width(NamedTuple):
    """The half-width of a part's widest interval, and its sample and pool sizes."""

    margin: float
    n_sampled: int
    n_pool: int


def forecast(
    widths: Sequence[Width], n_left: int, are_shares: bool
) -> tuple[list[str], int]:
    """Word the next steps for the whole, which comes first, and for the median part.

    Also return the rows of the first step, or 0. Only ``n_left`` can be labelled.
    """
    widest = "widest " * are_shares
    titles = [
        f"the {widest}interval for all the rows",
        f"a typical part's {widest}interval",
    ]
    texts, firsts = [], []
    for title, some in zip(titles, (widths[:1], widths[1:]), strict=True):
        usable = sorted(w for w in some if w.margin > 0 and 1 < w.n_sampled < w.n_pool)
        if len(usable) <= len(some) // 2:  # then a typical part has no interval
            continue
        width = usable[len(usable) // 2]
        steps = [
            (
                round_up(_rows_for(margin, width) * widths[0].n_pool / width.n_pool),
                words,
            )
            for margin, words in _narrower(width.margin, are_shares)
        ]
        if steps := [step for step in steps if step[0] < n_left]:
            (n_first, words), *others = steps
            more = "".join(f"; {n:,} more, to {words}" for n, words in others)
            texts.append(
                f"About {count(n_first, 'more audit row')} would narrow {title} to "
                f"{words} either way{more}."
            )
            firsts.append(n_first)
    return texts, firsts[0] if firsts else 0


def _narrower(margin: float, are_shares: bool) -> list[tuple[float, str]]:
    """Return the next few round margins, each with its wording."""
    if are_shares:
        found = [(x / 100, f"{x:g} point{'s' * (x != 1)}") for x in _POINTS]
    else:
        top = math.floor(math.log10(margin))
        values = [x * 10.0**power for power in (top, top - 1) for x in (7, 5, 3, 2, 1)]
        found = [(x, f"{x:,.12g}") for x in values]
    return [step for step in found if step[0] < 0.85 * margin][:_STEPS]


def _rows_for(margin: float, now: Width) -> float:
    """A squared margin goes as 1 / sample - 1 / pool, if the model gets no better."""
    wanted = (margin / now.margin) ** 2 * (1 / now.n_sampled - 1 / now.n_pool)
    return 1 / (wanted + 1 / now.n_pool) - now.n_sampled
