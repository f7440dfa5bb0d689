"""The commands ``run`` and ``report``. They import torch only when they run."""

import argparse
from pathlib import Path
from typing import Any

from .._utils import PRECISIONS
from ._arguments import integer


def add_commands(commands: Any) -> None:
    about = "compare query strategies on a named data set"
    run = commands.add_parser(
        "run",
        help=about,
        description=f"{about.capitalize()}. Run it again to resume, or to add steps, "
        "repeats or strategies.",
    )
    run.set_defaults(
        command=_run,
        runs_long=True,
        interrupted="Finished steps are kept: run the same command to resume.",
    )
    run.add_argument(
        "protocol",
        choices=["digits", "mnist", "cats-dogs", "cifar10", "demo"],
        help="demo shows how many labels the default strategy saves, and digits "
        "compares seven strategies on a small net: each takes about a minute, with no "
        "download. The others are long CNN studies",
    )
    run.add_argument(
        "--source",
        metavar="FILE",
        help="a local copy of the data set's archive, to skip the download",
    )
    run.add_argument(
        "--out", metavar="DIR", help="the output folder (default: runs/PROTOCOL)"
    )
    run.add_argument(
        "--strategy",
        metavar="NAME",
        action="append",
        help="a strategy to compare, such as auto, bald, entropy or random; repeat the "
        "flag for more (default: the protocol's)",
    )
    for flag, minimum, meaning in [
        ("--steps", 0, "rounds of labelling"),
        ("--repeats", 1, "runs of each strategy, each with its own seed"),
        ("--epochs", 1, "epochs of each fit"),
    ]:
        text = f"{meaning} (default: the protocol's)"
        run.add_argument(flag, metavar="N", type=integer(minimum), help=text)
    run.add_argument(
        "--seed",
        metavar="N",
        type=integer(0),
        default=0,
        help="the random seed (default: 0)",
    )
    run.add_argument(
        "--device",
        metavar="NAME",
        default="auto",
        help="where the nets run, such as cpu, cuda or mps (default: auto)",
    )
    run.add_argument(
        "--precision",
        choices=PRECISIONS,
        help="the nets' floating-point precision; auto uses bfloat16 if the hardware "
        "supports it (default: float32)",
    )
    where = run.add_mutually_exclusive_group()
    where.add_argument(
        "--jobs",
        metavar="N",
        type=integer(1),
        help="processes (default: one per core as memory allows, or one per GPU)",
    )
    where.add_argument(
        "--scheduler", metavar="ADDRESS", help="run on this Dask scheduler's workers"
    )

    about = "print and plot a run's results, even while it is running"
    report = commands.add_parser("report", help=about, description=about.capitalize())
    report.set_defaults(command=_report)
    report.add_argument(
        "folder",
        metavar="DIR",
        help="the --out folder of run, or the out of compare_strategies",
    )


def _run(args: argparse.Namespace) -> None:
    from ..experiments import run_protocol

    out = Path(args.out or Path("runs", args.protocol)).expanduser()
    tables = run_protocol(
        args.protocol,
        out,
        source=args.source,
        strategies=args.strategy,
        n_steps=args.steps,
        n_repeats=args.repeats,
        epochs=args.epochs,
        n_jobs=args.jobs,
        scheduler=args.scheduler,
        seed=args.seed,
        device=args.device,
        precision=args.precision,
    )
    _show(tables, out)


def _report(args: argparse.Namespace) -> None:
    from ..experiments import republish

    _show(republish(args.folder), Path(args.folder))


def _show(tables: str, out: Path) -> None:
    print(f"\n{tables}\n\nSee curves.png, results.csv and report.md in {out}")
