"""Which of a person's answers have changed, so that their tabs follow each other."""

import numpy as np

from ..labeling import Store
from ._views import Json


class Journal:
    """Each call that finds a change starts a new version. Callers hold the lock."""

    def __init__(self, store: Store) -> None:
        self._store, self._answers, self._version = store, store.mine, 0
        self._changed_in = np.zeros(len(store.source.ids), dtype=int)

    def since(self, version: int | None) -> Json:
        """Return the current version, and the answers changed since the given one."""
        old, new = self._answers, self._store.mine
        if new is not old:
            self._answers, self._version = new, self._version + 1
            differs = (new.label != old.label) | (new.skipped != old.skipped)
            self._changed_in[differs] = self._version
        seen = self._version if version is None else version
        ids = self._store.source.ids
        return {
            "version": self._version,
            "answers": [
                {"id": ids[row], "label": new.label[row], "status": new.status(row)}
                for row in np.flatnonzero(self._changed_in > seen).tolist()
            ],
        }
