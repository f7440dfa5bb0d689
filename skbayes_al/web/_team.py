"""A team's agreement and its disputes, as plain data for JSON."""

from dataclasses import asdict

import numpy as np

from ..labeling import person
from ._views import Json, Views


class Team:
    """The only views that show other people's answers. None of them uses the model."""

    def __init__(self, views: Views) -> None:
        self.views, self.queue, self.session = views, views.queue, views.session

    def agreement(self) -> Json:
        found = self.session.agreement()
        return {"agreement": found and asdict(found)}

    def disputes(self, n_rows: int, shown: str) -> Json:
        """List the first open and settled disputes, and what became of ``shown``.

        Those that this person is to answer blind are only counted, and those that are
        listed are never handed out to them.
        """
        queue, store = self.queue, self.session.store
        found = [dispute.row for dispute in self.session.disputes()]
        with queue.lock:
            round, answers, due = store.round, store.answers, queue.due()
            open_ = [row for row in found if answers.disputed[row] and row not in due]
            settled = answers.oldest_first(np.flatnonzero(answers.ruled))[::-1].tolist()
            rows = [*open_[:n_rows], *settled[:n_rows]]
            if (row := queue.row_of.get(shown, -1)) in queue.revealed - {*rows}:
                rows.append(row)
            queue.revealed.update(rows)
        items, me = self.views.items(rows), person(store.by)
        for row, item in zip(rows, items, strict=True):
            votes, is_ruled = answers.votes[row], bool(answers.ruled[row])
            rulers = {vote.person for vote in votes if vote.is_ruling}
            item |= {
                "label": answers.label[row] if is_ruled else "",
                "status": answers.status(row),
                "reason": answers.reason[row],
                "isOpen": bool(answers.disputed[row]),
                "isRuled": is_ruled,
                # A ruling to skip leaves no vote, so it may be anyone's.
                "mayReopen": is_ruled and (me in rulers or not rulers),
                "votes": [
                    {"by": x.by or x.where, "label": x.label, "isRuling": x.is_ruling}
                    for x in votes
                ],
            }
        return {
            "round": round,
            "open": len(open_),
            "settled": len(settled),
            "hidden": int(answers.disputed.sum()) - len(open_),
            "items": items,
        }
