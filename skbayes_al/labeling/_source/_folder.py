"""The files in a folder, and the subfolders that name their classes."""

import filecmp
import itertools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pandas as pd
from PIL import Image

from ..._images import find_value_range, read_image
from ..._tables import Table, write_file
from ..._utils import count, listing
from .._job import Job
from .._notes import Notes
from ._base import Source
from ._checksums import Checksums, FileChecksums

MAX_IMAGES = 2_000_000
# Some of these need a plug-in for Pillow; without it they are named as unreadable.
SUFFIXES = {
    *("", ".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe"),
    *(".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff"),
    ".webp",
}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir"}  # which hold metadata named like the files
UNSORTED = "unsorted"
_NOT_CLASSES = re.compile(r"_?(un(sorted|labell?ed)|to[ _-]?(sort|label|do))", re.I)
_SPLIT = re.compile(r"(train|test)(ing)?(_?set)?|val(id(ation)?)?|dev|eval", re.I)


class Files(Source):
    """Files in a folder, whose ids are their paths in it."""

    def file(self, row: int) -> Path:
        return self.path / self.ids[row]

    def given_labels(
        self, job: Job, classes: Iterable[str], notes: Notes
    ) -> list[Table]:
        if not job.from_folders:
            return []
        labels = folder_labels(self.ids, classes, notes, self.noun)
        frame = pd.DataFrame(labels.items(), columns=["id", "label"], dtype=object)
        name = Path(f"the folders of {self.path}")
        return [Table(name, frame, list(range(1, len(frame) + 1)), [])]

    def moved(self, name: str, label: str) -> list[int]:
        """Return the files that have an id's file name, in the label's folder."""
        file = re.split(r"[/\\]", name)[-1]
        return self._by_folder.get((_folded(label), _folded(file)), [])

    @cached_property
    def _by_folder(self) -> dict[tuple[str, str], list[int]]:
        places: dict[tuple[str, str], list[int]] = defaultdict(list)
        for at, (*folders, file) in enumerate(name.split("/") for name in self.ids):
            for folder in set(map(_folded, folders)):
                places[folder, _folded(file)].append(at)
        return places


class FolderSource(Files):
    """A folder of images."""

    @cached_property
    def checksums(self) -> Checksums:
        return FileChecksums(self.file, len(self.ids))

    @cached_property
    def value_range(self) -> tuple[float, float] | None:
        """One black and one white for all of the images of over 8 bits."""
        return find_value_range(f"{self.path}/{name}" for name in self.ids)

    def thumbnail(self, row: int, side: int) -> Image.Image:
        image = read_image(self.file(row), side, self.value_range)
        image.thumbnail((side, side))
        return image


@dataclass
class Contents:
    """The paths of a folder's visible files, sorted, and its unreadable subfolders."""

    folder: Path
    names: list[str]
    closed: list[str]

    def ending_in(self, suffixes: Container[str]) -> list[str]:
        """Return the ordinary files that have one of these extensions."""
        return [
            name
            for name in self.names
            if os.path.splitext(name)[1].lower() in suffixes
            and os.path.isfile(f"{self.folder}/{name}")
        ]

    def take(self, names: list[str], noun: str, notes: Notes) -> list[str]:
        """Return those of the names that can be ids, and note all that is left out."""
        misnamed = [name for name in names if not _is_unicode(name)]
        ids = sorted(set(names).difference(misnamed))
        notes.add(f"Found {count(len(ids), noun)} in {self.folder}.")
        for skipped, what, reason in [
            (set(self.names).difference(names), "other file", ""),
            (misnamed, noun, " whose name is not valid Unicode"),
            (self.closed, "folder", " that can't be opened"),
        ]:
            if skipped:
                how_many = count(len(skipped), what)
                notes.add(f"Skipped {how_many}{reason}: {listing(sorted(skipped))}")
        return ids


def list_folder(folder: Path) -> Contents:
    """Find the files at any depth, except hidden ones."""
    names: list[str] = []
    closed: list[OSError] = []
    seen = {os.path.realpath(folder)}
    for parent, folders, files in os.walk(folder, True, closed.append, True):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        folders[:] = [name for name in sorted(folders) if _enter(parent, name, seen)]
        names += [prefix + name for name in files if not name.startswith(".")]
        if len(names) > MAX_IMAGES:
            raise ValueError(
                f"{folder} holds more than {MAX_IMAGES:,} files, which is the limit. "
                "Give a folder inside it."
            )
    return Contents(folder, sorted(names), [error.filename for error in closed])


def _enter(parent: str, name: str, seen: set[str]) -> bool:
    """Follow links to folders, but not round a loop or to a folder inside."""
    if name.startswith(".") or name in _SYSTEM_FOLDERS:
        return False
    if not os.path.islink(path := os.path.join(parent, name)):
        return True
    real = Path(path).resolve()
    if any(real.is_relative_to(old) or Path(old).is_relative_to(real) for old in seen):
        return False
    seen.add(str(real))
    return True


def _is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def folder_labels(
    ids: Sequence[str], classes: Iterable[str], notes: Notes, noun: str = "image"
) -> dict[str, str]:
    """Label each file by its top subfolder, if that is one of any classes given.

    Where the top folders are a data set's splits, those inside them are the classes.
    """
    listed = {_folded(name): name for name in classes}
    tops = {name.partition("/")[0] for name in ids if "/" in name}
    tops = {top for top in tops if not _NOT_CLASSES.fullmatch(top)}
    are_splits = all(_SPLIT.fullmatch(x) and _folded(x) not in listed for x in tops)
    labels, passed, deeper = {}, set(), []
    for name in ids:
        top, _, rest = name.partition("/")
        if are_splits and top in tops:
            if "/" not in rest:
                passed.add(top)
            top, _, rest = rest.partition("/")
        if _folded(top) in listed and rest:
            labels[name] = listed[_folded(top)]
        elif rest and not listed and not _NOT_CLASSES.fullmatch(top):
            labels[name] = top
        elif rest:
            passed.add(top)
        if name in labels and "/" in rest:
            deeper.append(name)
    if are_splits and tops:
        notes.add(f"Taken as splits of the data, not classes: {listing(sorted(tops))}")
    if passed:
        where = listing(sorted(passed))
        notes.add(f"Taken as not yet labelled: the {noun}s in {where}")
    if deeper:
        notes.warn(
            f"Only the top folder names a class, so {deeper[0]} is labelled "
            f"{labels[deeper[0]]!r}. If the inner folders are the classes, give the "
            "folder that holds them as DATA."
        )
    return labels


def folder_name(label: str) -> str:
    """Return a name for a class's folder that is plain and legal on any system."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]|^\.|[. ]$', "_", label.strip()[:80])
    return (
        f"{name}_" if re.fullmatch(r"(?i)con|prn|aux|nul|(com|lpt)\d", name) else name
    )


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", folder_name(name)).casefold()


def misplaced_copies(places: Iterable[tuple[Path, str]], root: Path) -> list[Path]:
    """Find copies that `copy_into` made in other folders than the images' places."""
    by_name = defaultdict(list)
    for image, folder in places:
        by_name[_unnumbered(image)].append((image, _folded(folder)))
    found = []
    for copy in sorted(root.glob("*/*")):
        same = [
            folder
            for image, folder in by_name.get(_unnumbered(copy), ())
            if filecmp.cmp(image, copy, shallow=False)
        ]
        if same and _folded(copy.parent.name) not in same:
            found.append(copy)
    return found


def _unnumbered(file: Path) -> str:
    return re.sub(r"( \(\d+\))+$", "", file.stem) + file.suffix


def copy_into(image: Path, folder: Path) -> bool:
    """Copy an image atomically, under a free name. Return False if it is there."""
    numbered = (f"{image.stem} ({i}){image.suffix}" for i in itertools.count(2))
    for name in itertools.chain([image.name], numbered):
        if not os.path.lexists(target := folder / name):
            break
        if target.is_file() and filecmp.cmp(image, target, shallow=False):
            return False
    write_file(target, image.read_bytes())
    return True
