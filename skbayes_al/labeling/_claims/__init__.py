"""What the records show: accuracy, acceptance, recall and settled predictions."""

# ruff: noqa: F401
from ._acceptance import ACCEPT, CHECK, audit_size, check_max_error, threshold
from ._audit import Audit, ClassScore, Share, audit, audit_order, reserved
from ._recall import Search, search
from ._settling import Settling, settling
