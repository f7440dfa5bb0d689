"""A folder of text files as a source of rows, and telling it from one of images."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

import pandas as pd
from PIL import Image

from ..._tables import Table, read_text
from ..._utils import count, listing
from .._job import Job, same_file
from .._notes import Notes
from ._base import Positions, Source, cut_short
from ._folder import SUFFIXES, Contents, Files, FolderSource, list_folder
from ._table import TableSource

MAX_FILE_BYTES, MAX_BYTES = 10**7, 10**9  # the second is a table's limit too
_TEXT = {".markdown", ".md", ".rst", ".text", ".txt"}
_TO_CONVERT = {".doc", ".docx", ".epub", ".htm", ".html", ".odt", ".pdf", ".rtf"}
_TABLES = {".csv", ".jsonl", ".parquet", ".tsv", ".xlsx"}
_HOW_TO_CONVERT = (
    "Save each as a .txt file: pdftotext does that for a PDF, and pandoc for Word and "
    "most others."
)
# At the top of a folder, these describe the data and are no part of it.
_ABOUT = re.compile(r"(readme|licen[cs]e|copying|classes)(\.\w+)?", re.IGNORECASE)
_PEEKS = 20
_EXPORT = re.compile(r"PMID- \d+\s+OWN - |TY  - +[A-Z]+\s+\w\w  - ")  # PubMed; RIS
_HOW_TO_JOIN = (
    "is an export of references. Join the exports into one file, and give that as DATA."
)


class DocumentSource(Files, TableSource):
    """Text files, as a table of their paths and their texts."""

    @property
    def noun(self) -> str:
        return "document"

    def content(self, rows: Positions, beside: Sequence[str] = ()) -> pd.DataFrame:
        return super().content(rows, beside).map(cut_short)

    def shown(self, rows: Positions) -> pd.DataFrame:
        return super().content(rows)


def open_folder(job: Job, notes: Notes) -> Source:
    """Take DATA's documents if they outnumber its images, and else its images."""
    columns = job.id_column, job.text, job.ignore, job.label_column, job.group
    if any([*columns, job.keep, job.header_row]):
        raise ValueError(
            "--id, --text, --ignore, --keep, --group, --label and --header-row are for "
            f"a table, and {job.data} is a folder. Leave them out. Labels files go "
            "after --labels, and --from-folders takes labels from subfolders' names."
        )
    if job.weak_labels:
        raise ValueError(
            f"--weak-label names a column of a table, and {job.data} is a folder. Put "
            "the texts and the answers in one table. For images, give a table with a "
            "row for each, and their embeddings as --features."
        )
    contents = list_folder(job.data)
    images, texts = _images_and_texts(job, contents)
    # A caption, or a list of boxes, has its image's name.
    stems = {_stem(name) for name in images} if texts else set()
    n_texts = sum(_stem(name) not in stems for name in texts)
    if n_texts > len(images):
        if n_texts == 1 and (tables := contents.ending_in(_TABLES)):
            raise ValueError(
                f"{job.data} is a folder with only one document. If you meant the "
                f"table in it, give {job.data / tables[0]} as DATA."
            )
        return _open_documents(job, contents, texts, notes)
    if ids := contents.take(images, "image", notes):
        if n_texts > 1:
            notes.add("To label the text files instead, give them their own folder.")
        return FolderSource(job.data, ids, has_images=True)
    advice = (
        "DATA must be a folder of images, such as JPEG or PNG files, a folder of .txt "
        "or .md files, or one table."
    )
    if others := contents.ending_in(_TO_CONVERT):
        advice = f"Files such as {others[0]} can't be read. {_HOW_TO_CONVERT}"
    if exports := contents.ending_in({".nbib", ".ris"}):
        advice = f"{exports[0]} {_HOW_TO_JOIN}"
    raise ValueError(f"{job.data} holds no images and no text files. {advice}")


def _images_and_texts(job: Job, contents: Contents) -> tuple[list[str], list[str]]:
    """Sort the files by their extensions. Those with none count as one kind."""
    images, texts = contents.ending_in(SUFFIXES), contents.ending_in(_TEXT)
    bare = contents.ending_in({""})
    if not any(_is_image(job.data / name) for name in bare[:: 1 + len(bare) // _PEEKS]):
        named = sorted(set(images).difference(bare))
        if len(bare) > len(named) + len(texts):
            images, texts = named, texts + bare
        elif not named:
            images = []
    given = [path for path in (*job.labels, job.classes) if path is not None]
    return images, [
        name
        for name in texts
        if not _ABOUT.fullmatch(name)
        and not any(
            name.endswith(path.name) and same_file(path, job.data / name)
            for path in given
        )
    ]


def _is_image(path: Path) -> bool:
    with suppress(OSError, ValueError), suppress(Image.DecompressionBombError):
        Image.open(path).close()
        return True
    return False


def _stem(name: str) -> str:
    """Return what x.jpg shares with x.txt and with x.jpg.txt."""
    path = PurePosixPath(PurePosixPath(name).stem)
    return path.stem if path.suffix.lower() in SUFFIXES | _TO_CONVERT else path.name


def _open_documents(
    job: Job, contents: Contents, names: list[str], notes: Notes
) -> DocumentSource:
    ids = contents.take(names, "document", notes)
    stems = set(map(_stem, ids))
    if left := [x for x in contents.ending_in(_TO_CONVERT) if _stem(x) not in stems]:
        how_many = count(len(left), "file")
        notes.warn(f"{how_many} can't be read: {listing(left)}. {_HOW_TO_CONVERT}")
    sizes = [(job.data / name).stat().st_size for name in ids]
    if sum(size for size in sizes if size <= MAX_FILE_BYTES) > MAX_BYTES:
        raise ValueError(
            f"The documents in {job.data} hold over {MAX_BYTES:,} bytes, which is the "
            "limit. Give a folder with a part of them."
        )
    texts, faults, guesses = {}, [], defaultdict(list)
    for name, size in zip(ids, sizes, strict=True):
        try:
            texts[name], encoding_notes = _read(job.data / name, size, job.encoding)
        except ValueError as error:
            faults.append(f"{name} ({error})")
            continue
        if _EXPORT.match(texts[name]):
            raise ValueError(f"{job.data / name} {_HOW_TO_JOIN}")
        for note in encoding_notes:
            guesses[note.partition(" (")[0]].append((name, note))
    if not texts:
        raise ValueError(f"No document in {job.data} can be read: {listing(faults)}")
    if faults:
        skipped = count(len(faults), "unreadable document")
        notes.add(f"Skipped {skipped}: {listing(faults)}")
    for (name, note), *others in guesses.values():
        notes.add(f"{name}{f' and {len(others):,} more' if others else ''}: {note}")
    frame = pd.DataFrame(texts.items(), columns=["id", "text"], dtype=object)
    table = Table(job.data, frame, list(range(1, len(frame) + 1)), [])
    text, ignore = ((), ("text",)) if job.features else (("text",), ())
    return DocumentSource(job.data, list(texts), table, text, ignore, id_column="id")


def _read(path: Path, size: int, encoding: str | None) -> tuple[str, list[str]]:
    """Return a file's text and any note on its encoding, or raise with the reason."""
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it is over {MAX_FILE_BYTES // 10**6} MB")
    try:
        text, encoding_notes = read_text(path, encoding)
    except OSError as error:
        raise ValueError(error.strerror) from error
    except ValueError as error:
        # A text that was cut to a number of bytes can end in half a character.
        text, encoding_notes = path.read_bytes().decode("utf-8-sig", "replace"), []
        if "\ufffd" in (text := text.removesuffix("\ufffd")):
            raise ValueError("it is not text, or needs another --encoding") from error
    # Converters leave the odd NUL, and binary files are full of them.
    if text.count("\0") > len(text) / 50 or text.startswith(("%PDF-", "{\\rtf")):
        raise ValueError("it is not plain text")
    if not (text := re.sub(r"\r\n?", "\n", text.replace("\0", "")).strip()):
        raise ValueError("it is empty")
    return text, encoding_notes
