"""A progress bar whose estimate allows for later steps being slower."""

import sys
import time
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from ._records import Curves
from ._study import Study


def seconds_left(study: Study, curves: Curves) -> float | None:
    """Predict one worker's time for the remaining steps, from those finished."""
    done = [record for curve in curves.values() for record in curve]
    if not done:
        return None
    sizes = np.array([record["n_labels"] for record in done])
    seconds = np.array([record["fit_seconds"] for record in done])
    other = np.mean([record["other_seconds"] for record in done])
    # A process's first fit also pays for imports, so leave out step 0 when we can.
    later = sizes > study.n_initial
    if len(set(sizes[later])) > 1:
        slope = max(np.polyfit(sizes[later], seconds[later], 1)[0], 0)
        base = max(np.mean(seconds[later] - slope * sizes[later]), 0)
    else:
        slope, base = np.median(seconds / sizes), 0
    return float(
        sum(
            base + other + slope * study.n_labels(step)
            for curve in curves.values()
            for step in range(len(curve), study.n_steps + 1)
        )
    )


def _is_interactive() -> bool:
    """Return whether standard error goes to a terminal or a notebook."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or getattr(sys.stderr, "isatty", lambda: False)()


class Progress:
    """Counts the steps of ``curves``, which the caller extends."""

    def __init__(self, study: Study, curves: Curves, show: bool | None) -> None:
        self.study, self.curves = study, curves
        # A log file wants fewer updates than a terminal.
        self.interval = 0.5 if _is_interactive() else 5
        self.due = 0.0
        self.bar = tqdm(
            total=len(curves) * (study.n_steps + 1),
            initial=self._n_done(),
            bar_format="{percentage:3.0f}%|{bar}| {n}/{total} steps "
            "[{elapsed}{postfix}]",
            disable=not (_is_interactive() if show is None else show),
        )

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: Any) -> None:
        self.bar.n = self._n_done()
        self.bar.set_postfix_str("", refresh=False)
        self.bar.close()

    def update(self, n_workers: int) -> None:
        if self.bar.disable or time.monotonic() < self.due:
            return
        self.due = time.monotonic() + self.interval
        self.bar.n = self._n_done()
        note = "" if n_workers else "waiting for a worker"
        if n_workers and (seconds := seconds_left(self.study, self.curves)):
            seconds /= min(n_workers, len(self.curves))
            note = f"about {tqdm.format_interval(seconds)} left"
        self.bar.set_postfix_str(note)

    def _n_done(self) -> int:
        most = self.study.n_steps + 1
        return sum(min(len(curve), most) for curve in self.curves.values())
