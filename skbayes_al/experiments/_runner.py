"""Running the missing steps, earliest first, so that all arms advance together."""

import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from heapq import heapify, heappop, heappush
from itertools import product
from typing import Any

import pandas as pd

from ._folder import Folder
from ._progress import Progress
from ._records import Curves, Record, device_kinds, to_frame
from ._step import Outcome
from ._study import Study
from ._workers import Workers, start_workers

_PUBLISH_SECONDS = 120


def run_study(
    study: Study,
    folder: Folder | None,
    publish: Callable[[Folder], object],
    *,
    n_jobs: int,
    scheduler: Any,
    show_progress: bool | None,
) -> pd.DataFrame:
    """Return the study's results, keeping each new step in ``folder``.

    ``publish`` writes the derived files: periodically, and however the run ends.
    """
    stored = folder.curves if folder else {}
    keys = product(study.arms, range(study.n_repeats))
    curves = {key: stored.setdefault(key, []) for key in keys}
    n_unfinished = sum(len(curve) <= study.n_steps for curve in curves.values())
    published, kinds = time.monotonic(), device_kinds(stored)
    try:
        with (
            start_workers(min(n_jobs, n_unfinished), scheduler) as workers,
            Progress(study, curves, show_progress) as progress,
        ):
            for record in _records(study, curves, workers, progress):
                if folder:
                    folder.append(record)
                curves[record["strategy"], record["repeat"]].append(record)
                if (kind := record.get("device")) and kind not in kinds:
                    kinds.add(kind)
                    _warn_if_mixed(kinds)
                if folder and time.monotonic() > published + _PUBLISH_SECONDS:
                    with suppress(OSError):  # such as a table open in a spreadsheet
                        publish(folder)
                    published = time.monotonic()
    except BaseException:
        if folder and any(stored.values()):
            with suppress(OSError):  # the first error is the one to report
                publish(folder)
        raise
    if folder:
        publish(folder)
    asked = (curve[: study.n_steps + 1] for curve in curves.values())
    return to_frame(asked, list(study.arms))


def _warn_if_mixed(kinds: set[str]) -> None:
    if len(kinds) > 1:
        warnings.warn(
            f"This run's steps are from a mix of devices: {', '.join(sorted(kinds))}. "
            "They train differently, so the strategies are not paired and the run is "
            "not reproducible. Use one device and one precision.",
            stacklevel=1,
        )


def _records(
    study: Study, curves: Curves, workers: Workers, progress: Progress
) -> Iterator[Record]:
    """Yield steps as they finish. The caller adds each to ``curves``."""
    ready = list(_first_steps(study, curves))
    heapify(ready)
    running: dict[Future[Outcome], tuple[int, int, list[int]]] = {}
    warned = set()
    while ready or running:
        n_workers = workers.count()
        progress.update(n_workers)
        while ready and len(running) < n_workers + workers.n_queued:
            step, repeat, arms = heappop(ready)
            if step > study.n_steps:
                continue
            curve = curves[arms[0], repeat]
            rows = curve[0]["start"] if curve else study.start(repeat)
            rows = rows + [row for record in curve for row in record["next"]]
            future = workers.submit(study.step(arms, repeat, step, rows))
            running[future] = step, repeat, rows
        for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
            step, repeat, rows = running.pop(future)
            outcome = future.result()
            for arm in outcome.picks:
                yield _record(arm, repeat, step, rows, outcome)
                heappush(ready, (step + 1, repeat, [arm]))
            for warning in outcome.warnings:
                if warning not in warned:
                    warned.add(warning)
                    warnings.warn(*warning, stacklevel=1)


def _first_steps(study: Study, curves: Curves) -> Iterator[tuple[int, int, list[str]]]:
    """List each curve's next step. At step 0 a repeat's arms share one fit."""
    for repeat in range(study.n_repeats):
        if new := [arm for arm in study.arms if not curves[arm, repeat]]:
            yield 0, repeat, new
    for (arm, repeat), curve in curves.items():
        if curve:
            yield len(curve), repeat, [arm]


def _record(
    arm: str, repeat: int, step: int, rows: list[int], outcome: Outcome
) -> Record:
    record = Record(
        strategy=arm,
        repeat=repeat,
        step=step,
        n_labels=len(rows),
        scores=outcome.scores,
        fit_seconds=round(outcome.fit_seconds, 2),
        other_seconds=round(outcome.other_seconds / len(outcome.picks), 2),
        next=outcome.picks[arm],
    )
    if step == 0:
        record["start"] = rows
    if outcome.device:
        record["device"] = outcome.device
    return record
