"""Accuracy on Banking77's test rows after labelling on the page, and by ``suggest``.

``--data`` holds Banking77, as for ``labeling.py``. On the page, a script gives the true
label of whatever shows. It pauses only while it is ``--ahead`` labels ahead of the last
refit, which sets its pace whatever the machine. For the commands, it answers rounds of
20. Each set of labels then gives the model that ``predict`` saves.
The page mixes in audit rows, so it is scored twice: at 300 labels to learn from, and
at 300 answers in all.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from labeling_user import make_banking77, make_table, read
from page_user import (
    RESULTS,
    Server,
    browser_page,
    next_row,
    type_label,
    wait_for_features,
    wait_until_saved,
)

from skbayes_al.labeling import Job, Notes, SavedModel, Session, Store, open_source

N_LABELS = 300
ROUND = 20
CAUGHT_UP = """async (most) => {
    const {app} = await import("/static/server.js");
    while (app.outbox.length || app.state.labels - app.state.learnt >= most)
        await new Promise((resolve) => setTimeout(resolve, 100));
}"""


def in_rounds(session: Session, truth: dict[str, str]) -> Store:
    """Make the calls that ``suggest`` makes, without opening the data each round."""
    for _ in range(N_LABELS // ROUND):
        session.refit()
        for row in session.suggest(ROUND):
            session.store.label(row, truth[session.source.ids[row]])
    return session.store


def on_the_page(job: Job, truth: dict[str, str], ahead: int) -> pd.DataFrame:
    path = job.data.with_name(f"labels-{ahead}.csv")
    with (
        browser_page() as page,
        Server(job.data, "--labels", path, "--seed", job.seed) as server,
    ):
        page.set_viewport_size({"width": 360, "height": 300})  # little to paint
        page.goto(server.url)
        wait_for_features(page)
        row = None
        for _ in range(N_LABELS * 10 // 9 + 2):
            type_label(page, truth[row := next_row(page, row)])
            page.evaluate(CAUGHT_UP, ahead)
        wait_until_saved(page)
    lines = read(path)
    assert (lines["label"] == lines["id"].map(truth)).all()
    return lines


def compare(source: Path, folder: Path, seed: int, paces: list[int]) -> Iterator[dict]:
    data, truth = make_banking77(source, folder)
    test = read(source / "banking77_test.csv")
    new = open_source(Job(make_table(test, "category", folder / "new.csv")[0]), Notes())
    (session := Session(job := Job(data, seed=seed))).embed()

    def score(store: Store) -> float:
        session.store = store
        session.refit()
        predictions = SavedModel.of(session).apply(new, Notes())[1]
        return 100 * (predictions.label == test["category"]).mean()

    def first(lines: pd.DataFrame) -> Store:
        assert len(lines) >= N_LABELS
        lines.head(N_LABELS).to_csv(path := folder / "first.csv", index=False)
        return Store(Job(data, [path]), session.source, Notes())

    by_command = score(in_rounds(session, truth))
    for ahead in paces:
        lines = on_the_page(job, truth, ahead)
        yield {
            "ahead": ahead,
            "seed": seed,
            "commands": by_command,
            "page": score(first(lines[lines["status"] == ""])),
            "page_counting_audit": score(first(lines)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--ahead", type=int, nargs="+", default=[7, 20])
    args = parser.parse_args()
    RESULTS.mkdir(exist_ok=True)
    runs = []
    for seed in range(args.seeds):
        with tempfile.TemporaryDirectory() as folder:
            runs += compare(args.data, Path(folder), seed, args.ahead)
        frame = pd.DataFrame(runs).set_index(["ahead", "seed"]).sort_index().round(2)
        frame.to_csv(RESULTS / "accuracy.csv")
    print(frame, frame.groupby("ahead").mean(), sep="\n")


if __name__ == "__main__":
    main()
