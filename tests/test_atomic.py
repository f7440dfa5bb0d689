import errno
import os

import pytest

from skbayes_al._utils import write_atomically


def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    path = tmp_path / "table.csv"
    write_atomically(path, "año\n")

    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"No space.*table\.csv'"):
        write_atomically(path, b"new")
    assert path.read_bytes() == "año\n".encode()
    assert list(tmp_path.iterdir()) == [path]
