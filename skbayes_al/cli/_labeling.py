"""Arguments of the labelling commands. Their work loads on use."""

import argparse
import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._arguments import class_name, encoding, integer, names, path, rate

if TYPE_CHECKING:
    from ..labeling import Job

_DATA = (
    "a folder of images or text files, a table (CSV, TSV, xlsx, Parquet or JSON), "
    "or references (RIS or PubMed)"
)


def add_commands(commands: Any) -> None:
    suggest = add_command(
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
        help="a .csv file, .xlsx with a drop-down of the classes, or .json for Label "
        "Studio (default: next.csv, then next-2.csv and so on)",
    )

    review = add_command(
        commands,
        "review",
        "list the labels that are likeliest to be wrong",
        "Correct them in that file, and add it to --labels.",
    )
    review.set_defaults(command=_review)
    review.add_argument(
        "-n",
        metavar="N",
        type=integer(1),
        default=20,
        help="labels to list (default: 20)",
    )
    review.add_argument(
        "--out",
        metavar="FILE",
        type=path,
        help="a new .csv or .xlsx file (default: review.csv, then review-2.csv and so "
        "on)",
    )

    predict = add_command(
        commands,
        "predict",
        "label every row or image, from the labels so far",
        "Labels that you gave are kept as they are.",
    )
    predict.set_defaults(command=_predict)
    _add_output_options(
        predict,
        "a .csv file, or with --find a .ris file of the references that you found",
    )
    predict.add_argument(
        "--save-model",
        metavar="FILE",
        type=path,
        help="also save the model, for apply or for Python",
    )

    estimate = add_command(
        commands,
        "estimate",
        "estimate each class's or tag's share of the rows, or a number's mean",
        "Audit rows keep the 95% intervals true, and the model narrows them.",
    )
    estimate.set_defaults(command=_estimate)
    estimate.add_argument(
        "--per",
        metavar="COLUMN",
        help="also for each value of this column, up to 100; dates go by month",
    )
    estimate.add_argument(
        "--out",
        metavar="FILE",
        type=path,
        default="estimates.csv",
        help="a .csv file; a figure is drawn beside it (default: estimates.csv)",
    )
    for parser in (suggest, review, predict, estimate):
        add_session_options(parser)

    about = "label new rows or images with a saved model"
    apply = commands.add_parser(
        "apply",
        help=about,
        usage="%(prog)s MODEL DATA [options]",
        description=f"{about.capitalize()}. A model file can run code, so use only one "
        "that you trust.",
    )
    apply.set_defaults(command=_apply)
    apply.add_argument(
        "model_file", metavar="MODEL", type=path, help="from predict --save-model"
    )
    apply.add_argument("data", metavar="DATA", type=path, help=_DATA)
    _add_output_options(apply, "a .csv file")
    for flag, what in [("--weak-label", "labels"), ("--weak-confidence", "confidence")]:
        apply.add_argument(
            flag,
            metavar="COLUMN",
            action="append",
            default=[],
            help=f"the column with a weak source's {what}, if its header is not the "
            "one that the model knows",
        )
    _add_reading_options(apply)
    _add_features(apply)
    _add_device(apply)


def add_command(commands: Any, name: str, about: str, more: str) -> Any:
    """Add a command that takes DATA and --labels."""
    parser = commands.add_parser(
        name,
        help=about,
        usage="%(prog)s DATA [--labels FILE ...] [options]",
        description=f"{about.capitalize()}. {more}",
    )
    parser.set_defaults(parser=parser, interrupted="No labels are lost.")
    data = parser.add_argument("data", metavar="DATA", type=path, help=_DATA)
    data.required = False  # see to_job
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


def add_session_options(parser: argparse.ArgumentParser) -> None:
    """Add the flags that `to_job` reads."""
    labels = parser.add_argument_group("labels")
    labels.add_argument(
        "--label", metavar="COLUMN", help="a column of DATA that holds some labels"
    )
    labels.add_argument(
        "--from-folders",
        action="store_true",
        help="label the files in each subfolder of DATA with its name",
    )
    labels.add_argument(
        "--task",
        choices=["classes", "tags", "number"],
        default="classes",
        help="a label is one class (the default), tags separated by ; or a number",
    )
    labels.add_argument(
        "--classes",
        metavar="FILE",
        type=path,
        help="the classes, one a line, each with an optional description after a "
        "colon; for text, the model learns from these too",
    )
    labels.add_argument(
        "--find",
        metavar="CLASS|max|min",
        type=class_name,
        help="look for the rows of this class, and say when 95%% have been found; with "
        "--task number, look for the row with the highest or the lowest number",
    )
    labels.add_argument(
        "--weak-label",
        metavar="COLUMN",
        action="append",
        default=[],
        help="a column of DATA with fallible labels, such as a language model's; it is "
        "learnt from and never shown; give it once for each",
    )
    labels.add_argument(
        "--weak-confidence",
        metavar="COLUMN",
        action="append",
        default=[],
        help="that source's own confidence, on any scale; the nth belongs to the nth "
        "--weak-label",
    )
    team = parser.add_argument_group("labelling as a team")
    team.add_argument("--by", metavar="NAME", type=class_name, help="who is labelling")
    team.add_argument(
        "--team",
        metavar="NAME,NAME,...",
        type=names,
        default=(),
        help="all who share the work; each gets other rows, and a file of their own",
    )
    _add_reading_options(parser)
    model = parser.add_argument_group("the model")
    for flag, meaning in [
        ("--text", "read as free text"),
        ("--ignore", "leave out"),
        ("--keep", "use even if it seems an identifier, or to give the answer away"),
    ]:
        model.add_argument(
            flag,
            metavar="COLUMN",
            action="append",
            default=[],
            help=f"a column for the model to {meaning}; give it once for each",
        )
    model.add_argument(
        "--group",
        metavar="COLUMN",
        help="a column that says which rows belong together, such as one patient's; "
        "audits then measure the model on groups that it has not seen",
    )
    model.add_argument(
        "--model",
        metavar="NAME",
        help="the pretrained model for images or text, as a Hugging Face name or a "
        "folder; or builtin, to download nothing",
    )
    _add_features(model)
    model.add_argument(
        "--seed",
        metavar="N",
        type=integer(0),
        default=0,
        help="keep it the same in every round (default: 0)",
    )
    _add_device(model)


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    reading = parser.add_argument_group("reading a table")
    reading.add_argument(
        "--id",
        metavar="COLUMN",
        help="the column that names each row (default: id, else the row's number; "
        "if ids repeat, --ignore id numbers the rows)",
    )
    reading.add_argument(
        "--encoding",
        metavar="NAME",
        type=encoding,
        help="that of text files that are not Unicode, such as cp1252 (default: a "
        "guess)",
    )
    reading.add_argument(
        "--header-row",
        metavar="N",
        type=integer(1),
        help="the row of DATA that holds the columns' names, counted from 1",
    )


def _add_features(parser: Any) -> None:
    parser.add_argument(
        "--features",
        metavar="FILE",
        type=path,
        help="your own embeddings: a .npy file with a row for each row of DATA, or a "
        "table of ids and vectors",
    )


def _add_device(parser: Any) -> None:
    parser.add_argument(
        "--device",
        metavar="NAME",
        default="auto",
        help="where neural networks run, such as cpu, cuda or mps (default: auto)",
    )


def _add_output_options(parser: argparse.ArgumentParser, out: str) -> None:
    parser.add_argument(
        "--out",
        metavar="FILE",
        type=path,
        default="predictions.csv",
        help=f"{out} (default: predictions.csv)",
    )
    parser.add_argument(
        "--max-error",
        metavar="RATE",
        type=rate,
        help="mark each answer accept or check, so that at most this share of those "
        "accepted is wrong, such as 5%% or 0.05; needs an audit",
    )
    parser.add_argument(
        "--copy-to",
        metavar="DIR",
        type=path,
        help="also copy each file into its class's folder in DIR",
    )


def to_job(args: argparse.Namespace) -> "Job":
    """Gather the arguments of `add_command` and `add_session_options`."""
    from ..labeling import Job

    if args.data is None:
        if len(args.labels) < 2:
            args.parser.error("the following arguments are required: DATA")
        args.data = args.labels.pop()  # in `--labels FILE DATA`, the flag took both
    return Job(
        args.data,
        [found for given in args.labels for found in _expand(given)],
        id_column=args.id,
        text=args.text,
        ignore=args.ignore,
        model=args.model,
        seed=args.seed,
        task=args.task,
        label_column=args.label,
        from_folders=args.from_folders,
        classes=args.classes,
        find=args.find,
        encoding=args.encoding,
        header_row=args.header_row,
        device=args.device,
        group=args.group,
        keep=args.keep,
        features=args.features,
        weak_labels=args.weak_label,
        weak_confidences=args.weak_confidence,
        by=args.by,
        team=args.team,
    )


def _expand(given: Path) -> list[Path]:
    """Expand ``next*.csv``, which Windows's shells pass on as it is."""
    if given.exists() or "*" not in str(given):
        return [given]
    return [*map(Path, sorted(glob.glob(str(given))))] or [given]


def _require_labels(args: argparse.Namespace, names_will_do: bool = False) -> None:
    has_labels = args.labels or args.label or args.from_folders or args.team
    if not (has_labels or names_will_do):
        if args.by:
            args.parser.error("--team, which finds its files, or --labels is required")
        args.parser.error(
            "--labels, --label or --from-folders is required; `skbayes-al suggest "
            "DATA` starts a labels file"
        )


def _suggest(args: argparse.Namespace) -> None:
    job = to_job(args)
    if not args.n and not args.audit:
        args.parser.error("-n 0 asks for nothing, unless with --audit")
    if args.audit and job.sought:
        args.parser.error("--find draws its own random rows; leave --audit out")
    from ._suggest import suggest

    suggest(job, args.n, args.audit, args.out)


def _review(args: argparse.Namespace) -> None:
    job = to_job(args)
    _require_labels(args)
    from ._suggest import review

    review(job, args.n, args.out)


def _predict(args: argparse.Namespace) -> None:
    job = to_job(args)
    _require_labels(args, names_will_do=bool(args.classes or args.weak_label))
    from ._predict import predict

    predict(job, args.out, args.save_model, args.max_error, args.copy_to)


def _estimate(args: argparse.Namespace) -> None:
    job = to_job(args)
    from ._estimate import estimate

    estimate(job, args.per, args.out)


def _apply(args: argparse.Namespace) -> None:
    from ..labeling import Job
    from ._predict import apply

    job = Job(
        args.data,
        id_column=args.id,
        encoding=args.encoding,
        header_row=args.header_row,
        device=args.device,
        features=args.features,
        weak_labels=args.weak_label,
        weak_confidences=args.weak_confidence,
    )
    apply(args.model_file, job, args.out, args.max_error, args.copy_to)
