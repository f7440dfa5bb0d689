"""A page in the browser on which to label, with a learner behind it.

It needs the extra: ``pip install "skbayes-al[web]"``.
"""

# ruff: noqa: F401
from ._label import label
from ._queue import RowQueue
from ._server import check_extra, listen, serve

__all__ = ["label"]
