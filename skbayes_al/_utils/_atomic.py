"""Writing a file so that a reader, or a crash, never sees half of it."""

import errno
import os
import sys
import time
import uuid
from pathlib import Path

# Seconds between tries. A virus scanner or a sync client holds a file for a moment.
_PAUSES = (0.05, 0.1, 0.25, 0.6, 1)
_IN_USE = "It is read-only, or open in another program such as Excel"


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace ``path`` with ``content`` (text as UTF-8), or leave it as it was."""
    # Not tempfile, whose files only their owner may read.
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        with draft.open("xb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _replace(draft: Path, path: Path) -> None:
    """Windows cannot replace a file that is open, and says only "Access is denied"."""
    for pause in (*_PAUSES, None):
        try:
            draft.replace(path)
            return
        except PermissionError as error:
            if sys.platform != "win32":
                raise
            if pause is None:
                raise PermissionError(errno.EACCES, _IN_USE) from error
        time.sleep(pause)


def check_not_in_use(path: Path) -> None:
    """Raise before the work if Windows will refuse to replace a file after it."""
    if sys.platform == "win32" and path.is_file():
        try:
            path.open("r+b").close()
        except PermissionError as error:
            raise PermissionError(errno.EACCES, _IN_USE, str(path)) from error
