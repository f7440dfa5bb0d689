"""The Progress screen's shares, as plain data for JSON."""

import threading
from functools import cached_property

from ..labeling import Session, splitting_columns
from ._views import Json

_NO_SAMPLE = "It needs rows drawn at random, and none has a label yet."


class Shares:
    """Works in the request's own thread, and takes no lock that labelling needs."""

    def __init__(self, session: Session) -> None:
        self.session, self._one_at_a_time = session, threading.Lock()

    @cached_property
    def _columns(self) -> list[str]:
        return splitting_columns(self.session.source)

    def view(self, per: str) -> Json:
        session = self.session
        reply: Json = {"columns": self._columns, "column": "", "rows": [], "more": 0}
        if not session.can_estimate():
            return reply | {
                "lines": session.sample_warnings(session.sample()) or [_NO_SAMPLE]
            }
        if per and session.job.weak_labels and per not in self._columns:
            raise ValueError(f"The page can't split the rows by {per!r}.")
        with self._one_at_a_time:
            found = session.estimate(per or None)
        frame = found.frame.astype(object).where(found.frame.notna(), None)
        warnings = [] if found.is_exact else session.sample_warnings(found.sample)
        return reply | {
            "column": found.parts.column if found.parts else "",
            "rows": frame.to_dict("records"),
            "lines": [found.summary, *warnings, *found.notes, *found.advice],
            "more": found.n_more,
        }
