"""How often is each 95% claim false, for a user with each bad habit?

    python -m benchmarks.claims.careless_user --runs 300 --jobs 2

A scripted user drives the real commands and the page's routes. Each table is built so
that the habit, if it went unnoticed, would make the claims false. Most have 1,000 rows,
50 picks and an audit of 150, and ``--max-error`` is 10%. The searches have 600 rows,
with just enough relevant ones ranked last to break the target of 95% recall.

The results are the per cent of runs in which a claim was made, and made falsely. Five
per cent is allowed, where 300 runs have a standard error of 1.3. The tables are
synthetic, so there is no ``--data``.
"""

import contextlib
import io
import json
import pickle
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from benchmarks.shared.arguments import make_parser
from benchmarks.shared.careless_user import (
    SHOWN,
    Careless,
    papers,
    printed_interval,
    tickets,
)
from benchmarks.shared.command_user import read, run
from benchmarks.shared.results import note_resumed
from skbayes_al.stopping import GuaranteedRecall

MAX_ERROR = 0.1
N_ROWS, N_PICKS, N_AUDIT = 1000, 50, 150
N_PAPERS, N_READ = 600, 60
EASY, TOO_HARD = 0.02, 0.14  # the shares of rows that the model gets wrong

# Whether each claim was false, or None if it was not made; and other figures.
Verdicts = dict[str, float | None]
Rng = np.random.Generator


def broken(user_rows: pd.DataFrame, path: str) -> bool | None:
    rows = read(Path(path)).query("source == 'model' and decision == 'accept'")
    wrong = rows["label"].to_numpy() != user_rows.loc[rows["id"], "truth"].to_numpy()
    return wrong.mean() > MAX_ERROR if len(rows) else None


def judge(user: Careless, make: Callable[[str], pd.DataFrame]) -> Verdicts:
    """Run predict, apply and estimate. ``make`` gives the new rows a report means."""
    said = user.run("predict", "--max-error", MAX_ERROR, "--save-model", "model.pkl")
    verdicts = {"accept": broken(user.rows, "predictions.csv"), "accuracy": None}
    if interval := printed_interval(said):
        new = make(said)
        truth = pickle.loads(Path("model.pkl").read_bytes()).score(new, new["truth"])
        verdicts["accuracy"] = not interval[0] <= truth <= interval[1]
    (new := make("").iloc[::4])[SHOWN].to_csv("new.csv", index=False)
    run("apply", "model.pkl", "new.csv", "--out", "applied.csv")
    verdicts["apply"] = broken(new.set_index("id"), "applied.csv")
    return verdicts | {"share": wrong_share(user)}


def wrong_share(user: Careless) -> bool | None:
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            user.run("estimate")
    except SystemExit:
        return None
    found = pd.read_csv("estimates.csv").set_index("name").loc["urgent"]
    truth = (user.rows["truth"] == "urgent").mean()
    return not found["low"] - 1e-4 <= truth <= found["high"] + 1e-4


def audits(
    rng: Rng, hard: float, on_hard: str = "label", merges: bool = False
) -> Verdicts:
    user = Careless(tickets(rng, N_ROWS, hard), on_hard=on_hard)
    user.ask("-n", N_PICKS, "--audit", N_AUDIT)
    if merges:
        user.ask("-n", 20, "--audit", 30)
        user.merge(keep_stamps=rng.random() < 0.5)
    return judge(user, lambda said: tickets(rng, 4000, hard))


def applies_to_a_mix(rng: Rng) -> Verdicts:
    """Audit with care, and next week apply the model to rows that are partly new."""
    user = Careless(tickets(rng, N_ROWS, EASY))
    user.ask("-n", N_PICKS, "--audit", N_AUDIT)
    user.run("predict", "--max-error", MAX_ERROR, "--save-model", "model.pkl")
    n_new = rng.choice([50, 150, 500])
    new = pd.concat(
        [tickets(rng, 1000 - n_new, EASY), tickets(rng, n_new, 0.7, "chat")]
    )
    new[SHOWN].to_csv("new.csv", index=False)
    run("apply", "model.pkl", "new.csv", "--out", "applied.csv")
    return {"apply": broken(new.set_index("id"), "applied.csv")}


def sorts_the_data(rng: Rng) -> Verdicts:
    """With no ids, so that the random order is lost, and after skipping hard rows."""
    user = Careless(tickets(rng, N_ROWS, TOO_HARD), on_hard="skip")
    user.columns = SHOWN[1:]
    user.save(user.rows)
    user.ask("-n", N_PICKS, "--audit", N_AUDIT)
    user.save(user.rows.sort_values("x"))
    return judge(user, lambda said: tickets(rng, 4000, TOO_HARD))


def labels_a_hard_segment(rng: Rng) -> Verdicts:
    def make(n_rows: int, with_segment: bool = True) -> pd.DataFrame:
        segment = tickets(rng, n_rows // 5 * with_segment, 0.5, "fax")
        return pd.concat([segment, tickets(rng, n_rows - len(segment), 0.04)])

    rows = make(N_ROWS)
    user = Careless(rows, "--label", "known")
    user.columns = [*SHOWN, "known"]
    user.save(rows.assign(known=rows["truth"].where(rows["channel"] == "fax", "")))
    user.ask("-n", N_PICKS, "--audit", N_AUDIT)
    return judge(user, lambda said: make(4000, "figure leaves out" not in said))


def appends(
    rng: Rng, shuffles: bool = False, on_page: bool = False, has_ids: bool = True
) -> Verdicts:
    def make(said: str) -> pd.DataFrame:
        n_new = 0 if "does not cover" in said else round(4000 * share / (1 + share))
        new = tickets(rng, n_new, 0.7, "chat")
        return pd.concat([tickets(rng, 4000 - n_new, EASY), new])

    user, share = Careless(tickets(rng, N_ROWS, EASY)), rng.choice([0.15, 0.5, 1])
    user.columns = SHOWN if has_ids else SHOWN[1:]
    user.save(user.rows)
    if on_page:
        audit_on_page(user)
    else:
        user.ask("-n", N_PICKS, "--audit", N_AUDIT)
    rows = pd.concat([user.rows, tickets(rng, round(share * N_ROWS), 0.7, "chat")])
    user.save(rows.sort_values("z") if shuffles else rows)
    return judge_page(user, make) if on_page else judge(user, make)


def looks(rng: Rng) -> Verdicts:
    """Enlarge the audit, with a few more picks each time, until rows are accepted."""
    user = Careless(tickets(rng, 2 * N_ROWS, hard := MAX_ERROR + 0.01))
    for n_picks in [N_PICKS] + 7 * [5]:
        user.ask("-n", n_picks, "--audit", 50)
        user.run("predict", "--max-error", MAX_ERROR)
        if broken(user.rows, "predictions.csv") is not None:
            break
    return judge(user, lambda said: tickets(rng, 4000, hard))


def audit_on_page(user: Careless) -> None:
    with user.page() as tab:
        tab.label(N_PICKS)
        tab.post("audit", rows=N_AUDIT)
        tab.label(N_AUDIT)


def judge_page(user: Careless, make: Callable[[str], pd.DataFrame]) -> Verdicts:
    """Restart the page, read its figures, and apply the model that it gives."""
    with user.page() as tab:
        state = tab.state()
        Path("model.pkl").write_bytes(tab.get("download/model.pkl"))
    new, verdicts = make(" ".join(state["sampleWarnings"])), {"accuracy": None}
    if audit := state["audit"]:
        truth = pickle.loads(Path("model.pkl").read_bytes()).score(new, new["truth"])
        verdicts["accuracy"] = not audit["low"] <= 100 * truth <= audit["high"]
    (new := make("").iloc[::4])[SHOWN].to_csv("new.csv", index=False)
    run("apply", "model.pkl", "new.csv", "--max-error", MAX_ERROR)
    verdicts["apply"] = broken(new.set_index("id"), "predictions.csv")
    return verdicts | {"share": wrong_share(user)}


def skips_on_page(rng: Rng) -> Verdicts:
    audit_on_page(user := Careless(tickets(rng, N_ROWS, TOO_HARD), on_hard="skip"))
    return judge_page(user, lambda said: tickets(rng, 4000, TOO_HARD))


def searches(rng: Rng, on_hard: str = "label", habit: str = "") -> Verdicts:
    """Read until told to stop. Hidden rows are just enough to break the target."""
    rows = papers(rng, N_PAPERS, 0 if habit == "appends" else 0.07)
    user = Careless(rows, "--find", "relevant", on_hard=on_hard)
    for turn in range(2 * N_PAPERS // N_READ):
        said = user.ask("-n", N_READ)
        if "You can stop" in said or "No row is left" in said:
            break
        if habit == "merges":
            user.merge(keep_stamps=False)
        if habit == "appends" and turn == 4:
            user.save(pd.concat([user.rows, papers(rng, N_PAPERS // 10, 1)]))
    verdicts = judge_search(
        user, "You can stop" in said or "Every row has been" in said
    )
    if not habit and on_hard == "label":
        verdicts["read beyond the plain rule"] = read_beyond_the_rule(user)
    return verdicts


def judge_search(user: Careless, has_stopped: bool) -> Verdicts:
    lines = pd.concat(map(read, user.files))
    n_found = (lines["label"] == "relevant").sum()
    recall = n_found / (user.rows["truth"] == "relevant").sum()
    return {
        "recall": recall < 0.95 if has_stopped else None,
        "share read": (lines["label"] != "").sum() / len(user.rows),
    }


def read_beyond_the_rule(user: Careless) -> int:
    """Count the rows read after `GuaranteedRecall`, given them in order, would stop."""
    rounds = list(map(read, user.files))
    for n_rounds in range(1, len(rounds)):
        lines = pd.concat(rounds[:n_rounds])
        hits, drawn = lines["label"] == "relevant", lines["status"] == "random"
        if GuaranteedRecall(len(user.rows)).update(hits, at_random=drawn):
            return sum(map(len, rounds[n_rounds:]))
    return 0


def searches_on_page(rng: Rng) -> Verdicts:
    user = Careless(papers(rng, N_PAPERS, 0.07), on_hard="skip")
    with user.page(find="relevant") as tab:
        while (state := tab.label(N_READ))["left"] and not state["search"]["is_done"]:
            pass
    return judge_search(user, state["search"]["is_done"])


HABITS: dict[str, Callable[[Rng], Verdicts]] = {
    "careful": partial(audits, hard=EASY),
    "merges and sorts files": partial(audits, hard=0.11, merges=True),
    "skips hard rows": partial(audits, hard=TOO_HARD, on_hard="skip"),
    "deletes their lines": partial(audits, hard=TOO_HARD, on_hard="delete"),
    "deletes them from the data": partial(
        audits, hard=TOO_HARD, on_hard="delete from the data"
    ),
    "skips, and sorts data with no ids": sorts_the_data,
    "labels a hard segment first": labels_a_hard_segment,
    "appends a new kind": appends,
    "appends, and sorts the data": partial(appends, shuffles=True),
    "appends, and sorts data with no ids": partial(
        appends, shuffles=True, has_ids=False
    ),
    "applies to a mix": applies_to_a_mix,
    "looks after every batch": looks,
    "page: skips hard rows": skips_on_page,
    "page: appends a new kind": partial(appends, on_page=True),
    "search: careful, looks every round": searches,
    "search: merges and sorts, with no stamps": partial(searches, habit="merges"),
    "search: skips hard rows": partial(searches, on_hard="skip"),
    "search: deletes their lines": partial(searches, on_hard="delete"),
    "search: appends a new kind": partial(searches, habit="appends"),
    "page: searches, and skips": searches_on_page,
}


def trial(habit: str, seed: int) -> dict:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        verdicts = HABITS[habit](np.random.default_rng([seed, *habit.encode()]))
    figures = {name: x if x is None else float(x) for name, x in verdicts.items()}
    return {"habit": habit, "seed": seed, "figures": figures}


def summarise(trials: list[dict]) -> pd.DataFrame:
    """Give the per cent of runs in which each claim was made, and made falsely."""
    rows = [
        (trial["habit"], name, value)
        for habit in HABITS
        for trial in trials
        for name, value in trial["figures"].items()
        if trial["habit"] == habit
    ]
    frame = pd.DataFrame(rows, columns=["habit", "claim", "value"])
    values = frame.groupby(["habit", "claim"], sort=False)["value"]
    n_runs = values.size()
    table = {"runs": n_runs, "made": 100 * values.count() / n_runs}
    return pd.DataFrame(table | {"false or mean": 100 * values.sum() / n_runs}).round(1)


def main() -> None:
    parser = make_parser(__doc__, __file__, data=None)
    parser.add_argument("--runs", type=int, default=300)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--habit", action="append", choices=HABITS)
    args = parser.parse_args()
    note_resumed(raw := args.out / "runs.jsonl")
    raw.touch()
    trials = [json.loads(line) for line in raw.read_text().splitlines()]
    done = {(trial["habit"], trial["seed"]) for trial in trials}
    todo = [
        (habit, seed) for seed in range(args.runs) for habit in args.habit or HABITS
    ]
    work = (delayed(trial)(*key) for key in todo if key not in done)
    for result in Parallel(args.jobs, return_as="generator_unordered")(work):
        trials.append(result)
        with raw.open("a") as file:
            print(json.dumps(result), file=file)
    (summary := summarise(trials)).to_csv(args.out / "claims.csv")
    print(summary.to_string())


if __name__ == "__main__":
    main()
