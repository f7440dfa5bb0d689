"""Timing calls, and describing the machine that ran them."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import torch

Key = TypeVar("Key", bound=Hashable)


def machine() -> str:
    processor = platform.processor()
    with suppress(OSError, IndexError):
        text = Path("/proc/cpuinfo").read_text()
        processor = text.split("model name")[1].splitlines()[0].strip("\t :")
    return (
        f"{processor}; {platform.machine()}, {os.cpu_count()} cores, "
        f"torch {torch.__version__} with {torch.get_num_threads()} threads"
    )


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def median_times(runs: dict[Key, Callable], repeats: int) -> dict[Key, float]:
    """Take turns, so that a drift in the machine's speed hits all runs alike."""
    rounds = [[seconds(run) for run in runs.values()] for _ in range(repeats)]
    return dict(
        zip(runs, map(statistics.median, zip(*rounds, strict=True)), strict=True)
    )
