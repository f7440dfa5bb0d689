"""Looking for a rare class, with --find."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, Session
from skbayes_al.stopping import GuaranteedRecall


def papers(user, n_words, n_rows=400):
    """Write data.csv, in which every fifth row is about owls."""
    rng, words = np.random.default_rng(0), [f"w{i}x" for i in range(60)]
    texts = [" ".join(rng.choice(words, n_words)) for _ in range(n_rows)]
    texts[::5] = [f"{text} barn owl feathers" for text in texts[::5]]
    frame = pd.DataFrame({"title": [text[-30:] for text in texts], "body": texts})
    frame.to_csv("data.csv", index=False)
    user.truth = {str(i + 1): "no" if i % 5 else "owl" for i in range(n_rows)}


@pytest.mark.parametrize("n_words", [5, 50])
def test_a_search_ranks_then_samples_then_stops_by_the_public_rule(user, n_words):
    papers(user, n_words)
    line, rule, kinds = "suggest data.csv --find owl -n 50", GuaranteedRecall(400), []
    for name in ["next.csv", *(f"next-{i}.csv" for i in range(2, 9))]:
        output = user.run(line)
        assert ("You can stop" in output) == rule.update([])
        if "You can stop" in output:
            break
        line = re.search(r"  (skbayes-al suggest .*)", output)[1]
        user.fill(name)
        rows = user.read(name)
        kinds += set(rows["status"])
        rule.update(rows["label"] == "owl", at_random=rows["status"] == "random")
    assert kinds[:2] == ["random", ""] and kinds[-1] == "random"
    assert ("TF-IDF of words" in output) == (n_words == 50)
    assert f"Found 80 rows of 'owl', in {rule.n_read} read" in output
    assert rule.n_read < 400
    assert "You can stop" in user.run(
        line.replace("suggest", "predict")[: -len("-n 50")]
    )


def test_random_rows_after_a_gap_do_not_count(user):
    papers(user, 5)
    session = Session(Job(Path("data.csv"), find="owl"))
    session.embed()
    for row in range(0, 400, 5):
        session.store.label(row, "owl")
    before = session.search().n_random_left
    first, *rest = session.draw(before)
    for row in rest:
        session.store.label(row, "no", reason="random")
    assert not session.search().is_done and session.draw(1).tolist() == [first]
    session.store.label(first, "no", reason="random")
    assert session.search().is_done


@pytest.mark.parametrize("flags", ["--classes classes.txt", "--labels labels.csv"])
@pytest.mark.parametrize("task", ["classes", "tags"])
def test_one_example_or_a_description_starts_the_search(user, flags, task):
    papers(user, 5)
    Path("classes.txt").write_text("owl: barn owls and their feathers\nno\n")
    user.label(["1"])
    user.run(f"suggest data.csv --find owl --task {task} {flags}")
    found = [user.truth[name] for name in user.fill("next.csv")]
    assert found.count("owl") >= 12  # random picks would find 4
    output = user.run("suggest data.csv --find owls --labels next.csv")
    assert "No label is 'owls' yet" in output
    output = user.run("suggest data.csv --find Owl --labels next.csv")
    assert f"Found {found.count('owl')} rows of 'owl'" in output
