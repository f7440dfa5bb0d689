"""Finding the images in a folder."""

import os
from pathlib import Path

from ._words import count, listing, say

MAX_IMAGES = 2_000_000
# Some of these need a plug-in for Pillow; without it they are named as unreadable.
_SUFFIXES = {
    *("", ".apng", ".avif", ".bmp", ".gif", ".heic", ".heif", ".jfif", ".jp2", ".jpe"),
    *(".jpeg", ".jpg", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff"),
    ".webp",
}
_SYSTEM_FOLDERS = {"__MACOSX", "@eaDir"}  # which hold shadows of the real files


def find_images(folder: Path) -> list[str]:
    """Return the ids of the files that are named like images, sorted."""
    ids: list[str] = []
    others: list[str] = []
    closed: list[OSError] = []
    seen = {os.path.realpath(folder)}
    for parent, folders, files in os.walk(folder, True, closed.append, True):
        prefix = "".join(f"{part}/" for part in Path(parent).relative_to(folder).parts)
        folders[:] = [name for name in sorted(folders) if _enter(parent, name, seen)]
        for name in files:
            if not name.startswith("."):
                (ids if _is_image(parent, name) else others).append(prefix + name)
        if len(ids) + len(others) > MAX_IMAGES:
            raise ValueError(
                f"{folder} holds more than {MAX_IMAGES:,} files, which is the limit. "
                "Give a folder inside it."
            )
    misnamed = [name for name in ids if not _is_unicode(name)]
    ids = sorted(set(ids).difference(misnamed))
    say(f"Found {count(len(ids), 'image')} in {folder}.")
    for names, noun, reason in [
        (others, "other file", ""),
        (misnamed, "image", " whose name is not valid Unicode"),
        ([error.filename for error in closed], "folder", " that can't be opened"),
    ]:
        if names:
            say(f"Skipped {count(len(names), noun)}{reason}: {listing(sorted(names))}")
    if not ids:
        raise ValueError(
            f"{folder} holds no images. DATA must be a folder of images, such as JPEG "
            "or PNG files, or one table."
        )
    return ids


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


def _is_image(parent: str, name: str) -> bool:
    suffix = os.path.splitext(name)[1].lower()
    return suffix in _SUFFIXES and os.path.isfile(os.path.join(parent, name))


def _is_unicode(name: str) -> bool:
    return name.encode(errors="replace").decode() == name
