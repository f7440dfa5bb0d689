"""Hashes of rows. They are stored in users' files, so their values must not change."""

import hashlib
from typing import Any

import numpy as np

from ._kinds import is_dict, to_dense


def fingerprint(row: Any) -> str:
    """Return a hash of one row, the same in any container and float precision."""
    if is_dict(row):
        content = "".join(fingerprint(row[key]) for key in sorted(row)).encode()
    elif (values := to_dense(row)).dtype.kind in "biuf":
        content = values.astype(np.float32).tobytes()
    else:
        content = ascii(values.ravel().tolist()).encode()
    # Letters only, which a spreadsheet can't take for a number or a date.
    digest = hashlib.blake2b(content, digest_size=12).digest()
    return bytes(ord("a") + byte % 26 for byte in digest).decode()
