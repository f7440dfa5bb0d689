"""Finding a data set's archive: the user's file, or a checked download."""

import lzma
import os
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from gzip import BadGzipFile
from pathlib import Path
from tokenize import TokenError
from typing import TypeAlias

import pooch
import requests

Source: TypeAlias = str | os.PathLike[str] | None

_TIMEOUT = 30  # seconds of silence; pooch 1.8.0 would wait for ever
_READ_ERRORS = (
    *(zipfile.BadZipFile, tarfile.TarError, BadGzipFile, zlib.error, lzma.LZMAError),
    *(EOFError, TokenError),  # numpy tokenises a header that it cannot parse
)


@dataclass(frozen=True)
class Archive:
    """A published file."""

    url: str
    sha256: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @contextmanager
    def reading(self, source: Source) -> Iterator[Path]:
        """Yield the file's path, and add it to any error in reading the file."""
        path = self._download() if source is None else self._check(source)
        advice = f"Pass a complete copy of {self.name}, from {self.url}"
        try:
            yield path
        except _READ_ERRORS as error:
            cause = str(error).partition("\n")[0].rstrip(":") or "it ends early"
            raise ValueError(
                f"Cannot read {path}: it is truncated, damaged or another kind of "
                f"file ({cause}). {advice}"
            ) from error
        except RuntimeError as error:  # zipfile's, for a password or a rare method
            raise ValueError(f"Cannot unpack {path}: {error}. {advice}") from error
        except ValueError as error:
            raise ValueError(f"Cannot use {path}: {error} {advice}") from error

    def _check(self, source: str | os.PathLike[str]) -> Path:
        path = Path(source).expanduser()
        advice = f"Give the path of {self.name}, or no source to download it."
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder, not an archive. {advice}")
        if not path.exists():
            raise FileNotFoundError(f"There is no file {source}. {advice}")
        return path

    def _download(self) -> Path:
        cache = pooch.os_cache("skbayes-al")
        advice = (
            "Try again, or fetch the file another way and pass its path as source "
            "(--source on the command line)."
        )
        try:
            # pooch moves the file into place only once its checksum is right.
            path = pooch.retrieve(
                self.url,
                f"sha256:{self.sha256}",
                fname=self.name,
                path=cache,
                downloader=pooch.HTTPDownloader(sys.stderr.isatty(), timeout=_TIMEOUT),
            )
        except requests.RequestException as error:
            cause = "no connection, or a broken one"
            if error.response is not None:
                cause = f"the server answered {error.response.status_code}"
            raise ConnectionError(
                f"Could not download {self.url}: {cause}. {advice}"
            ) from error
        except ValueError as error:
            raise OSError(
                f"The download of {self.url} has the wrong checksum and was "
                f"deleted. {advice}"
            ) from error
        return Path(path)
