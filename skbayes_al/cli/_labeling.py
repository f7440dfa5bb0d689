"""Arguments of ``suggest`` and ``predict``. Their work loads on use."""

import argparse
import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._arguments import integer, path

if TYPE_CHECKING:
    from ..labeling._job import Job


def add_commands(commands: Any) -> None:
    suggest = _add_command(
        commands,
        "suggest",
        "write the rows of a table, or the images of a folder, to label next",
        "Fill in their labels, and run the command that it prints.",
    )
    suggest.set_defaults(command=_suggest)
    suggest.add_argument(
        "-n",
        metavar="N",
        type=integer(0),
        default=20,
        help="rows to pick (default: 20)",
    )
    suggest.add_argument(
        "--audit",
        metavar="N",
        type=integer(0),
        default=0,
        help="also ask for N random rows, which measure accuracy and are never "
        "trained on",
    )
    suggest.add_argument(
        "--out",
        metavar="FILE",
        type=path,
        help="a .csv file, or .json for Label Studio (default: next.csv, then "
        "next-2.csv and so on)",
    )

    predict = _add_command(
        commands,
        "predict",
        "label every row or image, from the labels so far",
        "Labels that you gave are kept as they are.",
    )
    predict.set_defaults(command=_predict)
    predict.add_argument(
        "--out",
        metavar="FILE",
        type=path,
        default="predictions.csv",
        help="(default: predictions.csv)",
    )
    predict.add_argument(
        "--save-model",
        metavar="FILE",
        type=path,
        help="also pickle the fitted scikit-learn Pipeline, for use in Python",
    )
    for parser in (suggest, predict):
        _add_model_options(parser)


def _add_command(commands: Any, name: str, about: str, more: str) -> Any:
    parser = commands.add_parser(
        name,
        help=about,
        usage="%(prog)s DATA [--labels FILE ...] [options]",
        description=f"{about.capitalize()}. {more}",
    )
    parser.set_defaults(parser=parser, interrupted="No labels are lost.")
    data = parser.add_argument(
        "data",
        metavar="DATA",
        type=path,
        help="a folder of images, or a table: CSV, TSV, xlsx or Parquet",
    )
    data.required = False  # see _job
    parser.add_argument(
        "--labels",
        metavar="FILE",
        type=path,
        nargs="+",
        action="extend",
        default=[],
        help="the labels so far, oldest first: tables with the columns id and label, "
        "or Label Studio exports",
    )
    return parser


def _add_model_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--id",
        metavar="COLUMN",
        help="the column that names each row (default: id, else the row's number)",
    )
    for flag, meaning in [("--text", "read as free text"), ("--ignore", "leave out")]:
        parser.add_argument(
            flag,
            metavar="COLUMN",
            action="append",
            default=[],
            help=f"a column for the model to {meaning}; give it once for each",
        )
    parser.add_argument(
        "--model",
        metavar="NAME",
        help="the pretrained model for images or text, as a Hugging Face name or a "
        "folder; or builtin, to download nothing",
    )
    parser.add_argument(
        "--seed",
        metavar="N",
        type=integer(0),
        default=0,
        help="keep it the same in every round (default: 0)",
    )


def _job(args: argparse.Namespace) -> "Job":
    from ..labeling._job import Job

    if args.data is None:
        if len(args.labels) < 2:
            args.parser.error("the following arguments are required: DATA")
        args.data = args.labels.pop()  # in `--labels FILE DATA`, the flag took both
    labels = [found for given in args.labels for found in _expand(given)]
    return Job(
        args.data, labels, args.id, args.text, args.ignore, args.model, args.seed
    )


def _expand(given: Path) -> list[Path]:
    """Expand ``next*.csv``, which Windows's shells pass on as it is."""
    if given.exists() or "*" not in str(given):
        return [given]
    return [*map(Path, sorted(glob.glob(str(given))))] or [given]


def _suggest(args: argparse.Namespace) -> None:
    job = _job(args)
    if not args.n and not args.audit:
        args.parser.error("-n 0 asks for nothing, unless with --audit")
    from ..labeling._suggest import suggest

    suggest(job, args.n, args.audit, args.out)


def _predict(args: argparse.Namespace) -> None:
    job = _job(args)
    if not job.labels:
        args.parser.error("--labels is required; `skbayes-al suggest DATA` starts one")
    from ..labeling._predict import predict

    predict(job, args.out, args.save_model)
