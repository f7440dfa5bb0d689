"""The command line that all benchmarks share. It imports only the standard library."""

import argparse
from pathlib import Path
from typing import Literal

ROOT = Path(__file__).parents[2]


def make_parser(
    doc: str, file: str, data: Literal["required", "optional"] | None = "required"
) -> argparse.ArgumentParser:
    """Start the parser of the script ``file``, with ``--out`` and any ``--data``.

    The default output folder is under runs/, so that a run neither resumes from the
    committed results nor overwrites them.
    """
    parser = argparse.ArgumentParser(
        description=doc.replace("%(", "%%("),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    if data:
        parser.add_argument(
            "--data",
            type=lambda text: Path(text).resolve(),
            required=data == "required",
            help="the folder with the data sets",
        )
    script = Path(file)
    parser.add_argument(
        "--out",
        type=_output_folder,
        default=f"runs/benchmarks/{script.parent.name}/{script.stem}",
        help="the folder for the results (default: %(default)s)",
    )
    return parser


def _output_folder(text: str) -> Path:
    (folder := Path(text).resolve()).mkdir(parents=True, exist_ok=True)
    return folder


def data_file(folder: Path | None, name: str) -> Path:
    """Return the path of a data file, or exit if it is not there."""
    if folder is None or not (folder / name).exists():
        raise SystemExit(f"Pass --data, a folder that holds {name}.")
    return folder / name
