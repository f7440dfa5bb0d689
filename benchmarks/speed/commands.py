"""How much CPU time and memory do the commands take on large tables?

    python -m benchmarks.speed.commands [--only review]
    python -m benchmarks.speed.commands --scale 10 --repeats 1

Each job runs in a new process, on one thread, and figures are medians of three. A round
is the page's refit and 20 picks, without loading the data. ``--scale`` multiplies each
table's rows, or the wide table's columns. The tables are random, so there is no
``--data``. This needs Linux or macOS.
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.shared.arguments import ROOT, make_parser

#: For each table: rows, columns of numbers, columns of categories, classes, labels;
#: and which of those grows with ``--scale``.
TABLES = {
    "small": ([300, 10, 0, 3, 60], 0),
    "wide": ([300, 2000, 0, 3, 60], 1),
    "categories": ([100_000, 0, 20, 3, 1000], 0),
    "long": ([200_000, 8, 4, 3, 300], 0),
    "many_labels": ([20_000, 8, 4, 5, 3000], 0),
    "many_classes": ([20_000, 30, 0, 200, 1000], 0),
}
MODEL = "model.pkl"
ROUND = """
import sys, time
from pathlib import Path
from skbayes_al.labeling._session import Job, Session
session = Session(Job(Path(sys.argv[1]), labels=[Path(sys.argv[2])]))
session.embed()
start = time.process_time()
session.refit()
session.suggest(20)
print(time.process_time() - start)
"""


def command(name: str, table: str, *more: str) -> list[str]:
    files = [f"{table}.csv", "--labels", f"{table}-labels.csv"]
    return ["-m", "skbayes_al", name, *files, "--out", "out.csv", *more]


JOBS = {
    "--help": ["-m", "skbayes_al", "--help"],
    "a wrong flag": ["-m", "skbayes_al", "suggest", "small.csv", "--wrong"],
    "suggest, 10 columns": command("suggest", "small"),
    "suggest, 2,000 columns": command("suggest", "wide"),
    "review, 100,000 rows": command("review", "categories"),
    "predict, 200,000 rows": command("predict", "long", "--save-model", MODEL),
    "apply, 200,000 rows": [
        *("-m", "skbayes_al", "apply", MODEL, "long.csv", "--out", "out.csv")
    ],
    "a round, 3,000 labels": ["-c", ROUND, "many_labels.csv", "many_labels-labels.csv"],
    "a round, 200 classes": [
        *("-c", ROUND, "many_classes.csv", "many_classes-labels.csv")
    ],
    "refusing 60 million cells": ["-m", "skbayes_al", "suggest", "huge.csv"],
}
REFUSED = ("a wrong flag", "refusing 60 million cells")


def make_tables(folder: Path, scale: int) -> None:
    import numpy as np
    import pandas as pd

    for name, (sizes, grows) in TABLES.items():
        sizes[grows] *= scale
        n_rows, n_numbers, n_categories, n_classes, n_labels = sizes
        n_numbers = min(n_numbers, 19_999)  # with the ids, that is the limit
        rng = np.random.default_rng(0)
        y = rng.integers(n_classes, size=n_rows)
        centres = rng.normal(size=(n_classes, n_numbers))
        numbers = (centres[y] + rng.normal(size=(n_rows, n_numbers))).round(3)
        columns = {f"x{i}": values for i, values in enumerate(numbers.T)}
        for i in range(n_categories):
            levels = (20 * y + rng.geometric(0.04, n_rows)) % 100
            columns[f"c{i}"] = np.char.add(
                "k", rng.permutation(100)[levels].astype(str)
            )
        ids = np.char.add("r", rng.permutation(n_rows).astype(str))
        pd.DataFrame({"id": ids} | columns).to_csv(folder / f"{name}.csv", index=False)
        labels = pd.DataFrame(
            {"id": ids, "label": np.char.add("class ", y.astype(str))}
        )
        labels.sample(n_labels, random_state=0).to_csv(
            folder / f"{name}-labels.csv", index=False
        )
    header = ",".join(f"x{i}" for i in range(600))
    (folder / "huge.csv").write_text(f"{header}\n" + f"{'1,' * 599}1\n" * 100_001)


def measure(job: str, folder: Path) -> tuple[float, float]:
    """Return a job's CPU seconds and its peak resident MB."""
    (folder / "out.csv").unlink(missing_ok=True)
    env = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "MKL", "OPENBLAS")}
    # As in an installed package, the code is compiled only once.
    env |= {"PYTHONPATH": str(ROOT), "PYTHONDONTWRITEBYTECODE": ""}
    with (folder / "log.txt").open("w+") as log:
        process = subprocess.Popen(
            [sys.executable, *JOBS[job]],
            cwd=folder,
            env=os.environ | env,
            stdout=log,
            stderr=log,
        )
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        said = log.read()
    if bool(status) != (job in REFUSED):
        raise SystemExit(f"{job} went wrong:\n{said}")
    seconds = usage.ru_utime + usage.ru_stime
    if ROUND in JOBS[job]:  # the page has loaded and read all the rest already
        seconds = float(said.split()[-1])
    return seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    parser = make_parser(__doc__, __file__, data=None)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--only", default="", help="a pattern that jobs must match")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--make", type=Path, help="only write the tables, to here")
    args = parser.parse_args()
    if args.make:
        return make_tables(args.make, args.scale)
    lines = ["job,cpu_s,peak_mb"]
    with tempfile.TemporaryDirectory() as folder:
        # In another process, because a child's peak memory starts from its parent's.
        flags = ["--make", folder, "--scale", str(args.scale), "--out", args.out]
        subprocess.run([sys.executable, "-m", __spec__.name, *flags], check=True)
        for job in filter(re.compile(args.only).search, JOBS):
            runs = [measure(job, Path(folder)) for _ in range(args.repeats)]
            seconds, peak = map(statistics.median, zip(*runs, strict=True))
            lines.append(f'"{job}",{seconds:.2f},{peak:.0f}')
            print(lines[-1], flush=True)
    (args.out / f"scale-{args.scale}.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
