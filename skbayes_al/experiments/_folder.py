"""A run's folder: its settings, its journal of steps, and the lock on both."""

import json
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout

from .. import __version__
from .._utils import write_atomically
from ._dependencies import changed_dependencies
from ._describe import differences
from ._records import Curves, Record, to_frame

_FORMAT_KEY, _FORMAT = "skbayes_al_run_format", 1
_SETTINGS, _JOURNAL, _RESULTS = "run.json", "steps.jsonl", "results.csv"
REPORT, CURVES = "report.md", "curves.png"
VERSUS, UNCERTAIN = "bayesian_vs_frequentist.png", "uncertain.png"
_FILES = (_SETTINGS, _JOURNAL, _RESULTS, REPORT, CURVES, VERSUS, UNCERTAIN)
_PARTS = ("settings", "strategies", "environment")
_USES = "own_code"  # added to a folder of release 0.1.0 when it is resumed
_PACKAGES = ("numpy", "scikit-learn", "torch")


def load_results(out: str | os.PathLike[str]) -> pd.DataFrame:
    """Read every step in a run's folder, even while the run goes on.

    Parameters
    ----------
    out : path
        The folder given to `compare_strategies` or to ``skbayes-al run``.

    Returns
    -------
    DataFrame
        As `compare_strategies` returns it.
    """
    return Folder.read(out).results()


class Folder:
    """``run.json`` and ``steps.jsonl`` are the run; other files derive from them."""

    def __init__(self, path: Path, header: dict[str, Any], curves: Curves) -> None:
        self.path = path
        self.header = header
        self.curves = curves

    @classmethod
    def read(cls, out: str | os.PathLike[str]) -> "Folder":
        path = Path(out).expanduser()
        if not (path / _SETTINGS).is_file():
            raise FileNotFoundError(
                f"{path} is not the folder of a run: it has no {_SETTINGS}."
            )
        # The journal first: a run names a new arm before it records its steps.
        journal = _complete_lines(path / _JOURNAL)
        header = _read_header(path / _SETTINGS)
        return cls(path, header, _parse(journal, header, path / _JOURNAL))

    @classmethod
    @contextmanager
    def lock(
        cls,
        out: str | os.PathLike[str],
        settings: dict[str, Any],
        arms: dict[str, Any],
        device: str | None = None,
        uses: dict[str, dict[str, str]] | None = None,
    ) -> Iterator["Folder"]:
        """Lock a folder for one run, and resume its steps if the settings match.

        ``uses`` has the `dependencies` of settings, and of each ``strategy.NAME``.
        """
        path = Path(out).expanduser()
        environment = {"skbayes-al": __version__}
        environment |= {name: metadata.version(name) for name in _PACKAGES}
        header: dict[str, Any] = {
            _FORMAT_KEY: _FORMAT,
            "settings": settings,
            "strategies": arms,
            "environment": environment | ({"device": device} if device else {}),
        }
        if uses := {user: used for user, used in (uses or {}).items() if used}:
            header[_USES] = uses
        check_output_folder(path)
        with _locked(path):
            folder = cls(path, header, {})
            if (path / _SETTINGS).exists():
                folder._resume(cls.read(path))
            write_atomically(path / _SETTINGS, json.dumps(header, indent=2) + "\n")
            # Clear what a killed run may have left: a partial line, temporary files.
            write_atomically(path / _JOURNAL, _complete_lines(path / _JOURNAL))
            for name in _FILES:
                for temporary in path.glob(f".{name}.*.part"):
                    temporary.unlink(missing_ok=True)
            yield folder

    def _resume(self, earlier: "Folder") -> None:
        if not earlier.curves:
            return
        old, new = earlier.header, self.header
        started = {arm for arm, _ in earlier.curves}
        stored = {arm: how for arm, how in old["strategies"].items() if arm in started}
        arms = stored | new["strategies"]
        changes = [
            *_changed_settings(old["settings"], new["settings"]),
            *differences(stored, {arm: arms[arm] for arm in stored}, "strategy"),
        ]
        unused = {f"strategy.{arm}" for arm in old["strategies"].keys() - started}
        uses = {k: used for k, used in old.get(_USES, {}).items() if k not in unused}
        changes = changes or [
            f"{name}, which {user} uses, has changed"
            for user, used in new.get(_USES, {}).items()
            for name in changed_dependencies(uses.get(user, {}), used)
        ]
        if changes:
            raise ValueError(
                f"{self.path} holds a run with other settings: "
                f"{'; '.join(changes[:5])}{'; and more' * (len(changes) > 5)}. "
                "Use the same settings to resume it, or another output folder."
            )
        if changes := list(differences(old["environment"], new["environment"])):
            warnings.warn(
                f"Since the run in {self.path} began, {'; '.join(changes)}. New steps "
                "may differ from those of an uninterrupted run.",
                stacklevel=2,
            )
        order = [arm for arm in old["strategies"] | arms if arm in arms]
        new["strategies"] = {arm: arms[arm] for arm in order}
        if uses:
            new[_USES] = new.get(_USES, {}) | uses
        new["environment"] = old["environment"]
        self.curves = earlier.curves

    def append(self, record: Record) -> None:
        """Add a line to the journal. It counts once its line break is written."""
        path = self.path / _JOURNAL
        try:
            with path.open("ab") as file:
                file.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error

    def results(self) -> pd.DataFrame:
        return to_frame(self.curves.values(), list(self.header["strategies"]))

    def write_results(self) -> None:
        table = self.results().drop(columns="picked")
        text = table.to_csv(index=False, lineterminator="\n")
        write_atomically(self.path / _RESULTS, text)


def _changed_settings(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    kinds = [settings.get("protocol", "compare_strategies") for settings in (old, new)]
    if kinds[0] != kinds[1]:
        return [f"it is a run of {kinds[0]}, not of {kinds[1]}"]
    if "protocol" in new:
        # Protocols pin each parameter added later to a value that changes no result.
        old = old | {"model": {"precision": "float32"} | old["model"]}  # a flag sets it
        shared = [key for key in old["model"] if key in new["model"]]
        old, new = (
            settings | {"model": {key: settings["model"][key] for key in shared}}
            for settings in (old, new)
        )
    return list(differences(old, new))


def check_output_folder(path: Path) -> None:
    """Refuse a folder that cannot be written, or where a run would destroy files."""
    places = [path, *path.absolute().parents]
    # On Windows, even the drive may be missing.
    nearest = next(filter(os.path.lexists, places), places[-1])
    if not nearest.is_dir():
        raise NotADirectoryError(f"{nearest} is not a folder. Choose another place.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise PermissionError(f"Cannot write to {nearest}. Choose another folder.")
    if (path / _SETTINGS).exists():
        _read_header(path / _SETTINGS)
    elif taken := [name for name in _FILES if os.path.lexists(path / name)]:
        raise FileExistsError(
            f"{path} is not the folder of a run, and a run would overwrite its "
            f"{', '.join(taken)}. Choose another folder."
        )


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    # The system frees this lock when its process dies, so none is ever stale.
    lock = FileLock(path / ".skbayes-al.lock")
    try:
        path.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(
            f"{path} is in use by another run. Wait for it, or choose another folder."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _read_header(path: Path) -> dict[str, Any]:
    try:
        header = json.loads(path.read_bytes())
        newer = header[_FORMAT_KEY] > _FORMAT
        valid = newer or all(isinstance(header[part], dict) for part in _PARTS)
    except (ValueError, KeyError, TypeError):
        valid = False
    if not valid:
        raise ValueError(
            f"{path} was not written by skbayes-al, or is damaged. Choose another "
            "folder."
        )
    if newer:
        raise ValueError(
            f"{path.parent} is in format {header[_FORMAT_KEY]}, and this release of "
            f"skbayes-al reads formats up to {_FORMAT}. Upgrade skbayes-al."
        )
    return header


def _complete_lines(path: Path) -> bytes:
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]


def _parse(journal: bytes, header: dict[str, Any], path: Path) -> Curves:
    curves: Curves = {}
    for number, line in enumerate(journal.splitlines(), start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            curve = curves.setdefault((record["strategy"], record["repeat"]), [])
            valid = (
                record.keys() >= Record.__required_keys__
                and record["strategy"] in header["strategies"]
                and record["step"] == len(curve)
                and (bool(curve) or "start" in record)
            )
        except (ValueError, KeyError, TypeError):
            valid = False
        if not valid:
            raise ValueError(
                f"Line {number} of {path} is damaged or out of order. Delete it and "
                "the lines after it; the next run will redo those steps."
            )
        curve.append(record)
    return curves
