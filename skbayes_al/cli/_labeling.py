"""Arguments of the labelling commands. Their implementations are imported lazily."""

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
        "pick the rows, images or documents to label next, and write them to a file",
        "Fill in their labels, and run the command that it prints.",
    )
    suggest.set_defaults(command=_suggest)
    suggest.add_argument(
        "-n",
        metavar="N",
        type=integer(0),
        default=20,
        help="how many rows to pick (default: 20)",
    )
    suggest.add_argument(
        "--audit",
        metavar="N",
        type=integer(0),
        default=0,
        help="also ask for N random rows: a test set, which measures accuracy and is "
        "never trained on (default: 0)",
    )
    suggest.add_argument(
        "--out",
        metavar="FILE",
        type=path,
        help="the file to write: .csv, .xlsx with a drop-down of the classes, or .json "
        "for Label Studio (default: next.csv, then next-2.csv and so on; "
        "next-NAME.csv with --by)",
    )

    review = add_command(
        commands,
        "review",
        "write the labels that are likeliest to be wrong to a file",
        "Correct them in that file, and add it to --labels.",
    )
    review.set_defaults(command=_review)
    review.add_argument(
        "-n",
        metavar="N",
        type=integer(1),
        default=20,
        help="how many labels to list (default: 20)",
    )
    review.add_argument(
        "--out",
        metavar="FILE",
        type=path,
        help="the new .csv or .xlsx file to write (default: review.csv, then "
        "review-2.csv and so on; review-NAME.csv with --by)",
    )

    predict = add_command(
        commands,
        "predict",
        "label every row, image or document with a model of the labels so far",
        "Labels that you gave are kept as they are.",
    )
    predict.set_defaults(command=_predict)
    _add_output_options(
        predict,
        "the .csv file to write or, with --find CLASS, a .ris file for the references "
        "that you labelled with that class",
    )
    predict.add_argument(
        "--save-model",
        metavar="FILE",
        type=path,
        help="also save the model to this file, for the apply command or for Python",
    )

    estimate = add_command(
        commands,
        "estimate",
        "estimate each class's or tag's share of the rows, or a number's mean",
        "It needs labelled random rows, from suggest --audit. They make the 95% "
        "intervals valid, and the model narrows them.",
    )
    estimate.set_defaults(command=_estimate)
    estimate.add_argument(
        "--per",
        metavar="COLUMN",
        help="also estimate for each value of this column, which may have up to 100; "
        "dates are grouped by month, or by year if there are too many",
    )
    estimate.add_argument(
        "--out",
        metavar="FILE",
        type=path,
        default="estimates.csv",
        help="the .csv file to write; a .png figure of the same name is written too "
        "(default: estimates.csv)",
    )
    for parser in (suggest, review, predict, estimate):
        add_session_options(parser)

    about = "label new rows, images or documents with a saved model"
    apply = commands.add_parser(
        "apply",
        help=about,
        usage="%(prog)s MODEL DATA [options]",
        description=f"{about.capitalize()}. A model file can run code, so use only one "
        "that you trust.",
    )
    apply.set_defaults(command=_apply)
    apply.add_argument(
        "model_file",
        metavar="MODEL",
        type=path,
        help="a file written by predict --save-model",
    )
    apply.add_argument("data", metavar="DATA", type=path, help=_DATA)
    _add_output_options(
        apply,
        "the .csv file to write",
        " (default: the rate that the model was saved with, if any)",
    )
    for flag in ("--weak-label", "--weak-confidence"):
        apply.add_argument(
            flag,
            metavar="COLUMN",
            action="append",
            default=[],
            help=f"the column of DATA to use as the model's {flag} column, if it has "
            "another name than in training; repeat it for each, in the same order",
        )
    _add_reading_options(
        apply, "the model's id column, else one named id, else the row's number"
    )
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
        "--label",
        metavar="COLUMN",
        help="a column of DATA that holds labels for some or all rows",
    )
    labels.add_argument(
        "--from-folders",
        action="store_true",
        help="label each file in DATA with the name of its subfolder",
    )
    labels.add_argument(
        "--task",
        choices=["classes", "tags", "number"],
        default="classes",
        help="what a label is: one class, any number of tags separated by semicolons, "
        "or a number (default: classes)",
    )
    labels.add_argument(
        "--classes",
        metavar="FILE",
        type=path,
        help="a text file with one class on each line, and an optional description "
        "after a colon; for text data, the model also learns from the names and "
        "descriptions",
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
        help="a column of DATA with labels that may be wrong, such as a language "
        "model's; the model learns from it, and it is hidden from whoever labels; "
        "repeat the flag for more columns",
    )
    labels.add_argument(
        "--weak-confidence",
        metavar="COLUMN",
        action="append",
        default=[],
        help="a column of DATA with the confidence of each weak label, on any scale; "
        "the first goes with the first --weak-label, and so on",
    )
    team = parser.add_argument_group("labelling as a team")
    team.add_argument(
        "--by",
        metavar="NAME",
        type=class_name,
        help="your name, which is stored with your labels and added to the default "
        "file names",
    )
    team.add_argument(
        "--team",
        metavar="NAME,NAME,...",
        type=names,
        default=(),
        help="everyone who shares the labelling; each gives their own --by, and gets "
        "their own rows and files, with some overlap to measure agreement",
    )
    _add_reading_options(
        parser,
        "the column named id, else the row's number; --ignore id forces row numbers",
    )
    model = parser.add_argument_group("the model")
    for flag, meaning in [
        ("--text", "a column for the model to read as free text"),
        ("--ignore", "a column for the model to leave out"),
        (
            "--keep",
            "a column for the model to use even if it looks like an identifier or "
            "seems to leak the label",
        ),
    ]:
        model.add_argument(
            flag,
            metavar="COLUMN",
            action="append",
            default=[],
            help=f"{meaning}; repeat the flag for more columns",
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
        "folder; or builtin, for built-in features that need no download",
    )
    _add_features(model)
    model.add_argument(
        "--seed",
        metavar="N",
        type=integer(0),
        default=0,
        help="the random seed; use the same one in every round, and for everyone in a "
        "team (default: 0)",
    )
    _add_device(model)


def _add_reading_options(parser: argparse.ArgumentParser, default_id: str) -> None:
    reading = parser.add_argument_group("reading a table")
    reading.add_argument(
        "--id",
        metavar="COLUMN",
        help=f"the column with each row's unique id (default: {default_id})",
    )
    reading.add_argument(
        "--encoding",
        metavar="NAME",
        type=encoding,
        help="the encoding of text files that are not Unicode, such as cp1252 "
        "(default: guessed)",
    )
    reading.add_argument(
        "--header-row",
        metavar="N",
        type=integer(1),
        help="the row of DATA that holds the column names, counted from 1 (default: "
        "detected)",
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


def _add_output_options(
    parser: argparse.ArgumentParser, out: str, default_rate: str = ""
) -> None:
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
        help="mark each of the model's answers accept or check, so that, with 95%% "
        "certainty, at most this share of those accepted is wrong, such as 5%% or "
        "0.05; for classes and tags; needs labelled rows from suggest "
        f"--audit{default_rate}",
    )
    parser.add_argument(
        "--copy-to",
        metavar="DIR",
        type=path,
        help="if DATA is a folder, also copy each of its files into a subfolder of DIR "
        "named after its class",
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
            args.parser.error(
                "--by needs --labels, or --team to find the team's label files"
            )
        args.parser.error(
            "--labels, --label or --from-folders is required; `skbayes-al suggest "
            "DATA` starts a labels file"
        )


def _suggest(args: argparse.Namespace) -> None:
    job = to_job(args)
    if not args.n and not args.audit:
        args.parser.error("-n 0 asks for nothing; raise it, or add --audit N")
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
