"""An on-disk cache of bytes. Damaged entries are treated as missing."""

import hashlib
import os
import sqlite3
import time
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import pooch

# The number is the format's version. Raise it too if the same input, model and
# settings start to give different features.
FILE_NAME = "features-v1.sqlite3"
_TABLE = "CREATE TABLE IF NOT EXISTS entries (key BLOB PRIMARY KEY, value BLOB, crc)"
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_KEYS_A_QUERY = 500
# A commit waits for the disk, which may take longer than a batch.
_SECONDS_A_WRITE = 2.0
# File systems round their times, FAT to two seconds.
_STABLE_NS = 2 * 10**9


def digest(*parts: Any) -> bytes:
    """Hash numbers, strings, bytes and tuples of them."""
    return hashlib.sha256(ascii(parts).encode()).digest()


class Cache:
    """Keys and values in SQLite, which lets processes and threads share them."""

    def __init__(self, setting: Any) -> None:
        self.path: Path | None
        if isinstance(setting, str | os.PathLike):
            self.path = Path(setting).expanduser() / FILE_NAME
        elif setting is True:
            self.path = pooch.os_cache("skbayes-al") / FILE_NAME
        elif setting is False:
            self.path = None
        else:
            raise ValueError(f"cache must be True, False or a folder; got {setting!r}.")
        self._writable = True

    def read(self, keys: Iterable[bytes]) -> Iterator[tuple[bytes, bytes]]:
        """Yield those of the keys that have a valid entry, with their values."""
        keys = list(keys)
        for start in range(0, len(keys), _KEYS_A_QUERY):
            yield from self._read(keys[start : start + _KEYS_A_QUERY])

    def _read(self, keys: list[bytes]) -> list[tuple[bytes, bytes]]:
        marks = ",".join("?" * len(keys))
        query = f"SELECT key, value, crc FROM entries WHERE key IN ({marks})"
        wanted = set(keys)
        return [
            (key, value)
            for key, value, crc in self._run(lambda db: db.execute(query, keys))
            if key in wanted
            and isinstance(value, bytes)
            and crc == zlib.crc32(key + value)
        ]

    def write(self, entries: Mapping[bytes, bytes]) -> None:
        """Store all of the entries or none."""
        rows = [(key, value, zlib.crc32(key + value)) for key, value in entries.items()]
        query = "INSERT OR REPLACE INTO entries VALUES (?, ?, ?)"
        if rows and self._writable:
            self._run(lambda db: db.executemany(query, rows))

    @contextmanager
    def writing(self) -> Iterator[Callable[[bytes, bytes], None]]:
        """Yield a function that buffers entries, flushed periodically and on exit."""
        held: dict[bytes, bytes] = {}
        written = time.monotonic()

        def keep(key: bytes, value: bytes) -> None:
            nonlocal written
            held[key] = value
            if time.monotonic() - written > _SECONDS_A_WRITE:
                self.write(held)
                held.clear()
                written = time.monotonic()

        try:
            yield keep
        finally:
            self.write(held)

    def _run(self, action: Callable[[sqlite3.Connection], sqlite3.Cursor]) -> list:
        if self.path is None:
            return []
        for last_try in (False, True):
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                # A connection for each use, so that none crosses a fork or a thread.
                with closing(sqlite3.connect(self.path, timeout=60)) as db, db:
                    db.text_factory = bytes
                    db.execute(_TABLE)
                    return action(db).fetchall()
            except (sqlite3.Error, OSError, UnicodeError) as error:
                code = getattr(error, "sqlite_errorcode", 0) & 0xFF
                if last_try or not (code in _DAMAGE or isinstance(error, UnicodeError)):
                    self._give_up(error)
                    break
                with suppress(OSError):
                    self.path.unlink()
        return []

    def _give_up(self, error: Exception) -> None:
        if self._writable:
            warnings.warn(
                f"Cannot use the cache {self.path} ({error}), so new features are not "
                "saved. Pass another folder as cache, or set XDG_CACHE_HOME.",
                stacklevel=2,
            )
        self._writable = False


def stamp(path: str | os.PathLike[str], status: os.stat_result) -> bytes:
    """Identify a file's state. Its ctime changes even if its mtime is restored."""
    times = status.st_mtime_ns, status.st_ctime_ns
    return digest("stamp", os.path.abspath(path), status.st_size, status.st_ino, times)


def has_stable_stamp(status: os.stat_result) -> bool:
    """Return whether any further change to a file is sure to alter its `stamp`."""
    now = time.time_ns()
    times = status.st_mtime_ns, status.st_ctime_ns
    return all(abs(now - then) > _STABLE_NS for then in times)


def hash_file(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def hash_large_file(path: Path, cache: Cache) -> bytes:
    """Hash a file's content, reading it only if it has changed since last time."""
    status = path.stat()
    if not has_stable_stamp(status):
        return hash_file(path)
    key = stamp(path, status)
    for _, known in cache.read([key]):
        return known
    found = _hash_once(path, key)
    cache.write({key: found})
    return found


@lru_cache(maxsize=256)
def _hash_once(path: Path, _stamp: bytes) -> bytes:
    return hash_file(path)
