"""Lists of rows, each paged in the order that it had when it was opened."""

import itertools
from collections import OrderedDict

import numpy as np
import pandas as pd

from ._views import Json, Views, finite

_PAGE = 48
_KEPT = 16  # lists, over all tabs
_EXAMPLES = 6


class Lists:
    """A list is a frame whose index holds rows, with any guesses in its columns."""

    def __init__(self, views: Views) -> None:
        self.views, self.session = views, views.session
        self._open: OrderedDict[int, tuple[pd.DataFrame, int]] = OrderedDict()
        self._keys = itertools.count()

    def _first_page(self, frame: pd.DataFrame, round: int) -> Json:
        self._open[key := next(self._keys)] = frame, round
        if len(self._open) > _KEPT:
            self._open.popitem(last=False)
        return self.page(key, 0)

    def page(self, key: int, start: int) -> Json:
        """Return rows with current answers. Guesses use the names of ``round``."""
        if (found := self._open.get(key)) is None:
            raise ValueError("This list is out of date. Press Refresh.")
        self._open.move_to_end(key)
        frame, round = found
        shown = frame.iloc[start : start + _PAGE]
        items = self.views.items(shown.index.tolist())
        for name, column in shown.items():
            for item, value in zip(items, column.tolist(), strict=True):
                item[str(name)] = finite(value) if isinstance(value, float) else value
        return {"list": key, "round": round, "total": len(frame), "items": items}

    def _labelled(self, name: str) -> np.ndarray:
        answers = self.session.store.mine
        rows = answers.oldest_first(np.flatnonzero(answers.label != ""))
        return rows[self.session.task.has(answers.label[rows], name)] if name else rows

    def labels(self, query: str, name: str, skipped: bool) -> Json:
        """List the answers, newest first, whose id, label or cells hold every word."""
        source, answers = self.session.source, self.session.store.mine
        rows = (
            answers.oldest_first(np.flatnonzero(answers.skipped))
            if skipped
            else self._labelled(name)
        )[::-1]
        if words := query.casefold().split():
            texts = (
                " ".join([source.ids[row], answers.label[row], *line]).casefold()
                for row, line in zip(rows, source.content(rows).to_numpy(), strict=True)
            )
            rows = rows[[all(word in text for word in words) for text in texts]]
        return self._first_page(pd.DataFrame(index=rows), self.session.store.round)

    def examples(self, name: str) -> Json:
        """Return a few of a class's rows, spread from its first label to its last."""
        rows = self._labelled(name)
        places = np.linspace(0, len(rows) - 1, min(len(rows), _EXAMPLES)).astype(int)
        return {"total": len(rows), "items": self.views.items(rows[places].tolist())}

    def suspects(self) -> Json:
        """List the labels likeliest to be wrong first, with held-out guesses."""
        round = self.session.store.round
        with self.views.slow:
            fit = self.views.need(self.session.refit())
            guesses = self.session.review(len(fit.rows))["suggested"]
        if self.session.job.weak_labels:  # the guesses would repeat the column
            return self._first_page(pd.DataFrame(index=guesses.index), round)
        return self._first_page(guesses.to_frame("guess"), round)

    def predictions(self, name: str, surest: bool) -> Json:
        """List this person's rows with no answer, as the last fit sees them."""
        session, round = self.session, self.session.store.round
        if session.job.weak_labels:
            raise ValueError(
                "With --weak-label, the model's answers mostly repeat that column, so "
                "they would bias your labels. Download them when you have finished."
            )
        fit, frame = self.views.predicted()
        now = session.now()
        frame = frame[(now.open & session.share(now))[frame.index]]
        counts = fit.task.counts(frame["label"]).most_common()
        if name:
            frame = frame.loc[fit.task.has(frame["label"], name)]
        key = frame["confidence" if fit.task.names else "label"].astype(float)
        if (sought := session.goal.sought) is not None:  # a ranking, not probabilities
            key = key.where(frame["label"] == sought, 1 - key)
            frame = frame.assign(confidence=np.nan)
        order = np.argsort((-key if surest else key).to_numpy(), kind="stable")
        frame = frame.filter(["label", "confidence", "low", "high"]).iloc[order]
        page = self._first_page(frame.rename(columns={"label": "guess"}), round)
        return page | {"counts": counts}
