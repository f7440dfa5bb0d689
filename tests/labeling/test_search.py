"""Looking for a rare class, with --find."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skbayes_al.labeling import Job, Session
from skbayes_al.labeling._claims._recall import _least_favourable, _Reading, _replay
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


def search_in(*files):
    session = Session(Job(Path("data.csv"), list(map(Path, files)), find="owl"))
    session.embed()
    return session


@pytest.mark.parametrize("stamps", [True, False])
def test_the_order_of_a_file_changes_nothing(user, stamps):
    papers(user, 5)
    session = search_in()
    ranked = np.setdiff1d(np.arange(0, 360, 5), drawn := session.draw(250))
    rows, status = np.r_[drawn, ranked], ["random"] * 250 + [""] * len(ranked)
    lines = session.store.questions(rows, status)
    lines["label"] = lines["id"].map(user.truth)
    lines = lines if stamps else lines[["id", "label", "status"]]
    results = []
    for frame in (lines, lines[::-1], lines.sort_values("label")):
        frame.to_csv("labels.csv", index=False)
        results.append(search_in("labels.csv").search())
    assert results[0] == results[1] == results[2] and not results[0].is_done


@pytest.mark.parametrize("seed", range(20))
def test_the_test_without_order_shows_no_more_than_the_true_order(seed):
    rng = np.random.default_rng(seed)
    is_hit = rng.random(400) < np.linspace(0.03, 0.5, 400)
    at_random = np.arange(400) < rng.integers(20, 150)
    is_read = at_random | (is_hit & (rng.random(400) < 0.95))
    reading = _Reading(is_read, is_hit & is_read, at_random, np.full(400, np.nan))
    true_order = np.flatnonzero(is_read)
    places = rng.permutation(len(true_order))
    places[: at_random.sum()].sort()
    true = _replay(reading, [true_order[np.argsort(places)]])
    worst = _replay(reading, _least_favourable(reading))
    assert worst.n_random_left >= true.n_random_left


def test_labels_with_no_stamps_still_let_a_search_end(user):
    papers(user, 5)
    session = search_in()
    rows = np.r_[np.arange(0, 400, 5), drawn := session.draw(400)[:260]]
    ids = [str(row + 1) for row in dict.fromkeys(rows)]
    user.label(ids)
    is_random = [int(name) - 1 in drawn and user.truth[name] == "no" for name in ids]
    lines = user.read("labels.csv").assign(status=np.where(is_random, "random", ""))
    lines.to_csv("labels.csv", index=False)
    assert search_in("labels.csv").search().is_done


def test_skipped_rows_are_unread(user):
    papers(user, 5)
    session = search_in()
    for row in range(0, 400, 5):
        session.store.label(row, "owl")
    first, *rest = session.draw(400)
    for row in [first, *rest[:10]]:
        session.store.skip(row, reason="random")
    for row in rest[10:]:
        session.store.label(row, "no", reason="random")
    search = session.search()
    assert not search.is_done and (search.n_read, search.n_rows) == (389, 400)
    assert search.obstacle.startswith("11 skipped rows may be 'owl'")
    for row in rest[:7]:  # four more owls would leave the recall at 80 of 84
        session.store.label(row, "no")
    assert session.search().is_done


def test_one_of_two_copies_is_asked_for(user):
    papers(user, 5, n_rows=100)
    frame = pd.read_csv("data.csv")
    pd.concat([frame, frame]).to_csv("data.csv", index=False)
    user.label(["1", "2"])
    user.run("suggest data.csv --find owl --labels labels.csv -n 200")
    assert sorted(map(int, user.fill("next.csv"))) == list(range(3, 101))
    output = user.run("suggest data.csv --find owl --labels labels.csv next.csv")
    assert "Found 40 rows of 'owl', in 200 read of 200" in output
