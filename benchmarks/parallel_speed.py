"""Time `skbayes-al run` with one single-threaded job and with two.

    python benchmarks/parallel_speed.py [--jobs N] [PROTOCOL [OPTION]...]

Each time covers the whole command: imports, starting the workers, figures and exit.
The default, `digits --repeats 7`, takes about two minutes with one job. Fails if the
two runs differ in any score or picked row. The steps' own seconds are printed too: if
they differ much, the cores share resources or the machine's speed has drifted.

Data: by default, Alpaydin and Kaynak's digits, as bundled with scikit-learn.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from _common import seconds
from pandas.testing import assert_frame_equal

from skbayes_al.experiments import load_results


def time_run(arguments: list[str], n_jobs: int, out: Path) -> float:
    command = [sys.executable, "-m", "skbayes_al", "run", *arguments]
    command += ["--jobs", str(n_jobs), "--out", str(out)]
    return seconds(lambda: subprocess.run(command, check=True, stdout=subprocess.PIPE))


def step_seconds(out: Path) -> float:
    """Sum the steps after the first, whose fit is shared and pays for imports."""
    records = map(json.loads, (out / "steps.jsonl").read_text().splitlines())
    return sum(r["fit_seconds"] + r["other_seconds"] for r in records if r["step"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("run", nargs=argparse.REMAINDER, help="the command's arguments")
    args = parser.parse_args()
    arguments = args.run or ["digits", "--repeats", "7"]
    with tempfile.TemporaryDirectory() as scratch:
        serial, parallel = Path(scratch, "serial"), Path(scratch, "parallel")
        one = time_run(arguments, 1, serial)
        many = time_run(arguments, args.jobs, parallel)
        results = load_results(serial)
        assert_frame_equal(load_results(parallel), results, check_exact=True)
        within = step_seconds(serial), step_seconds(parallel)
    print(f"skbayes-al run {' '.join(arguments)}, on {os.cpu_count()} cores")
    print(f"1 job: {one:.1f} s; {args.jobs} jobs: {many:.1f} s")
    print("Inside the steps: {:.1f} and {:.1f} core-seconds".format(*within))
    print(f"{one / many:.2f} times as fast, with all {len(results)} steps equal")


if __name__ == "__main__":
    main()
