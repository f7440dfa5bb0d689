"""A label such as 9999 may be real, or a code for a gap."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, Session
from skbayes_al.labeling._store import far_numbers


def test_a_far_labels_row_is_named_until_it_is_skipped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).normal(size=30).round(3)
    pd.DataFrame({"id": [f"r{i}" for i in range(30)], "x": x}).to_csv(
        "data.csv", index=False
    )
    session = Session(Job(Path("data.csv"), task="number"))
    session.embed()
    for row in range(5, 25):
        session.store.label(row, "9999" if row == 17 else f"{5 + row % 7 / 3:.2f}")
    with pytest.raises(ValueError, match=r"'r17' has the label 9999, .* skip that row"):
        session.refit()
    session.store.label(17, "500")
    assert 17 in session.refit().rows
    assert "spoil the model: 500 (row 'r17')." in session.status().warnings[0]
    session.store.skip(17)
    assert not session.status().warnings
    assert len(session.refit().rows) == 19


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("n_labels", "n_typos"), [(10, 2), (25, 2), (25, 4), (99, 0)])
def test_far_labels_do_not_hide_each_other(n_labels, n_typos, sign):
    values = sign * np.random.default_rng(0).lognormal(3, 0.7, n_labels)
    values[:n_typos] *= 1000
    answers = SimpleNamespace(label=values.astype(str).astype(object))
    assert far_numbers(answers).tolist() == list(range(n_typos))
